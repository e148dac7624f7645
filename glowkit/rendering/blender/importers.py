"""Open a file of any supported format in an empty Blender session."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import bpy

from glowkit.errors import AssetError
from glowkit.formats.asset_file import GLTF_SUFFIXES, USD_SUFFIXES, AssetFile
from glowkit.formats.gltf_staging import stage_gltf
from glowkit.formats.obj_staging import stage_obj
from glowkit.formats.outline import Credit
from glowkit.rendering.blender.shader_graph import Port

bpy.utils.expose_bundled_modules()
from pxr import Sdf, UsdUtils  # noqa: E402


@dataclass
class Imported:
    side_files: list[Path | None] = field(default_factory=list)
    credit: Credit = field(default_factory=Credit)
    staged_material_names: list[str] | None = None

    def material_name(self, material: bpy.types.Material) -> str:
        index = material.name.partition(".")[0]
        if self.staged_material_names is not None and index.isdigit():
            return self.staged_material_names[int(index)]
        return material.name


def import_file(asset: AssetFile, scratch: Path) -> Imported:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    try:
        imported = _IMPORTERS[asset.suffix](asset, scratch)
    except (RuntimeError, ElementTree.ParseError) as error:
        # A Python importer's message is a whole traceback, ending with the cause.
        lines = [line for line in str(error).splitlines() if not line.startswith("Location:")]
        raise AssetError("unreadable", "".join(filter(None, lines[-1:])).strip()) from error
    if not bpy.data.objects:
        raise AssetError("unreadable", f"Blender found no objects in this {asset.suffix} file")
    return imported


def _import_gltf(asset: AssetFile, scratch: Path) -> Imported:
    staged, names = stage_gltf(asset, scratch)
    bpy.ops.import_scene.gltf(
        filepath=str(staged), import_pack_images=False, disable_bone_shape=True
    )
    return Imported(staged_material_names=names)


def _import_obj(asset: AssetFile, scratch: Path) -> Imported:
    staged, side_files = stage_obj(asset, scratch)
    bpy.ops.wm.obj_import(filepath=str(staged))
    _mark_data_textures()
    return Imported(side_files)


def _import_fbx(asset: AssetFile, scratch: Path) -> Imported:
    # Unlike `import_scene.fbx`, this importer reads text FBX and PBR materials.
    bpy.ops.wm.fbx_import(filepath=str(asset.path), use_anim=False)
    _mark_data_textures()
    return Imported()


def _import_usd(asset: AssetFile, scratch: Path) -> Imported:
    try:
        notes = Sdf.Layer.FindOrOpen(str(asset.path)).customLayerData
        layers, _, _ = UsdUtils.ComputeAllDependencies(str(asset.path))
    except (RuntimeError, AttributeError) as error:
        raise AssetError("unreadable", "not a valid USD file") from error
    # A layer inside a package is written "asset.usdz[layer.usdc]".
    paths = {Path(layer.realPath.partition(".usdz[")[0]) for layer in layers}
    side_files = _linked_files(asset, paths - {asset.path, asset.path.with_suffix("")})
    bpy.ops.wm.usd_import(filepath=str(asset.path), import_cameras=False, import_lights=False)
    credit = {key: str(notes[key]) for key in ("title", "author", "license") if key in notes}
    if "copyright" in notes:
        credit.setdefault("license", str(notes["copyright"]))
    return Imported(side_files, Credit(**credit))


def _import_collada(asset: AssetFile, scratch: Path) -> Imported:
    events = ElementTree.iterparse(asset.path)
    header = next((element for _, element in events if element.tag.endswith("asset")), None)
    bpy.ops.wm.collada_import(filepath=str(asset.path))
    if header is None:
        return Imported()
    tags = {"title": "title", "author": "author", "license": "copyright"}
    credit = {key: header.findtext(f".//{{*}}{tag}") or None for key, tag in tags.items()}
    return Imported(credit=Credit(**credit))


def _import_blend(asset: AssetFile, scratch: Path) -> Imported:
    bpy.ops.wm.open_mainfile(filepath=str(asset.path), load_ui=False, use_scripts=False)
    libraries = {Path(bpy.path.abspath(library.filepath)) for library in bpy.data.libraries}
    side_files = _linked_files(asset, {path for path in libraries if path.exists()})
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    bpy.ops.object.make_local(type="ALL")
    return Imported(side_files)


def _import_ply(asset: AssetFile, scratch: Path) -> Imported:
    bpy.ops.wm.ply_import(filepath=str(asset.path), forward_axis="NEGATIVE_Z", up_axis="Y")
    return Imported()


def _import_stl(asset: AssetFile, scratch: Path) -> Imported:
    bpy.ops.wm.stl_import(filepath=str(asset.path), forward_axis="NEGATIVE_Z", up_axis="Y")
    return Imported()


def _mark_data_textures() -> None:
    """OBJ and FBX name no colour spaces, and Blender would read roughness as sRGB."""
    shaders = [
        Port(node.outputs[0])
        for material in bpy.data.materials
        if material.node_tree
        for node in material.node_tree.nodes
        if node.type == "BSDF_PRINCIPLED"
    ]

    def images(*inputs: str) -> set[bpy.types.Image]:
        ports = (shader.input(name) for shader in shaders for name in inputs)
        return {lookup.node.image for port in ports for lookup in port.image_lookups()}

    for image in images("Metallic", "Roughness", "Normal") - images("Base Color", "Emission Color"):
        image.colorspace_settings.is_data = True


def _linked_files(asset: AssetFile, paths: set[Path]) -> list[Path | None]:
    for path in paths:
        if not asset.may_read(path):
            raise AssetError("unreadable", f"links to {path.name}, outside the source folder")
    return [*sorted(paths)]


_IMPORTERS = {
    **dict.fromkeys(GLTF_SUFFIXES, _import_gltf),
    **dict.fromkeys(USD_SUFFIXES, _import_usd),
    ".obj": _import_obj,
    ".fbx": _import_fbx,
    ".dae": _import_collada,
    ".blend": _import_blend,
    ".ply": _import_ply,
    ".stl": _import_stl,
}
