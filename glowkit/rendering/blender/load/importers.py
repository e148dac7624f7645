"""Open a file of any supported format in an empty Blender session."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree import ElementTree

import bpy

from glowkit.assets.asset_file import GLTF_SUFFIXES, USD_SUFFIXES, Staging
from glowkit.assets.gltf.staging import stage_gltf
from glowkit.assets.obj import stage_obj
from glowkit.assets.summary import Credit
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.rendering.blender.load.blend import linked_libraries, relink_files
from glowkit.rendering.blender.load.nodes import Port, add_node, consumers, redirect
from glowkit.rendering.blender.load.textures import name_of


@dataclass
class Imported:
    credit: Credit = field(default_factory=Credit)
    staged_material_names: list[str] | None = None

    def material_name(self, material: bpy.types.Material) -> str:
        name = name_of(material)
        index = name.partition(".")[0]
        if self.staged_material_names is not None and index.isdigit():
            return self.staged_material_names[int(index)]
        return name


def import_file(staging: Staging, limits: Limits, animated: bool = False) -> Imported:
    asset = staging.asset
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    try:
        if asset.suffix == ".fbx":  # Only its importer can skip animation, which saves time.
            imported = _import_fbx(staging, animated)
        else:
            imported = _IMPORTERS[asset.suffix](staging, limits)
    except RuntimeError as error:
        # A Python importer's message is a whole traceback, ending with the cause.
        lines = [line for line in str(error).splitlines() if not line.startswith("Location:")]
        cause = "".join(filter(None, lines[-1:])).strip().replace(f"{staging.folder}/", "")
        raise AssetError("unreadable", cause.removeprefix("Error: ")) from error
    if not bpy.data.objects:
        raise AssetError("unreadable", f"Blender found no objects in this {asset.suffix} file")
    relink_files(staging)
    return imported


def _import_gltf(staging: Staging, limits: Limits) -> Imported:
    staged, names = stage_gltf(staging)
    bpy.ops.import_scene.gltf(
        filepath=str(staged), import_pack_images=False, disable_bone_shape=True
    )
    return Imported(staged_material_names=names)


def _import_obj(staging: Staging, limits: Limits) -> Imported:
    staged, channels = stage_obj(staging)
    bpy.ops.wm.obj_import(filepath=str(staged))
    _mark_data_textures()
    _pick_channels(channels)
    return Imported()


def _import_fbx(staging: Staging, animated: bool) -> Imported:
    # Unlike `import_scene.fbx`, this importer reads text FBX and PBR materials.
    bpy.ops.wm.fbx_import(filepath=str(staging.asset.path), use_anim=animated)
    _mark_data_textures()
    return Imported(credit_fbx(staging.asset.path))


def _import_usd(staging: Staging, limits: Limits) -> Imported:
    from glowkit.rendering.blender.load.usd import stage_usd  # USD is slow to import.

    staged, credit = stage_usd(staging, limits)
    bpy.ops.wm.usd_import(
        filepath=str(staged),
        import_cameras=False,
        import_lights=False,
        import_textures_mode="IMPORT_NONE",
    )
    return Imported(credit)


def _import_collada(staging: Staging, limits: Limits) -> Imported:
    staged, credit = stage_collada(staging)
    bpy.ops.wm.collada_import(filepath=str(staged))
    for shader in _nodes("BSDF_PRINCIPLED"):
        # The importer leaves the strength at 0, and the colour white where the file gives none.
        colour = shader.inputs["Emission Color"]
        if colour.is_linked or min(colour.default_value[:3]) < 1:
            shader.inputs["Emission Strength"].default_value = 1
    return Imported(credit)


def _import_blend(staging: Staging, limits: Limits) -> Imported:
    staging.side_files += linked_libraries(staging.asset)

    # Opening a file runs its modifiers, which read files. This is the only hook before that.
    @bpy.app.handlers.persistent
    def relink(*_: object) -> None:
        relink_files(staging)

    bpy.app.handlers.version_update.append(relink)
    try:
        bpy.ops.wm.open_mainfile(filepath=str(staging.asset.path), load_ui=False, use_scripts=False)
    finally:
        bpy.app.handlers.version_update.remove(relink)
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    bpy.ops.object.make_local(type="ALL")
    return Imported()


def _import_ply(staging: Staging, limits: Limits) -> Imported:
    bpy.ops.wm.ply_import(filepath=str(staging.asset.path), forward_axis="NEGATIVE_Z", up_axis="Y")
    return Imported()


def _import_stl(staging: Staging, limits: Limits) -> Imported:
    check_stl(staging.asset.path)
    bpy.ops.wm.stl_import(filepath=str(staging.asset.path), forward_axis="NEGATIVE_Z", up_axis="Y")
    return Imported()


def _nodes(kind: str) -> list[bpy.types.Node]:
    trees = (material.node_tree for material in bpy.data.materials if material.node_tree)
    return [node for tree in trees for node in tree.nodes if node.type == kind]


def _mark_data_textures() -> None:
    """OBJ and FBX name no colour spaces, and Blender would read roughness as sRGB."""
    shaders = [Port(node.outputs[0]) for node in _nodes("BSDF_PRINCIPLED")]

    def images(*inputs: str) -> set[bpy.types.Image]:
        ports = (shader.input(name) for shader in shaders for name in inputs)
        return {lookup.node.image for port in ports for lookup in port.image_lookups()}

    for image in images("Metallic", "Roughness", "Normal") - images("Base Color", "Emission Color"):
        image.colorspace_settings.is_data = True


def _pick_channels(channels: Mapping[Path, int]) -> None:
    """Blender ignores an MTL's choice of channel, and would take a packed map's brightness."""
    for node in _nodes("TEX_IMAGE"):
        channel = channels.get(Path(node.image.filepath)) if node.image else None
        if channel is not None:
            colour, alpha = node.outputs
            targets = [
                each for each in consumers(colour) + consumers(alpha) if each.type == "VALUE"
            ]
            separated = add_node(node.id_data, "SeparateColor", {0: colour}).node.outputs
            redirect(targets, [*separated, alpha][channel])


_IMPORTERS = {
    **dict.fromkeys(GLTF_SUFFIXES, _import_gltf),
    **dict.fromkeys(USD_SUFFIXES, _import_usd),
    ".obj": _import_obj,
    ".dae": _import_collada,
    ".blend": _import_blend,
    ".ply": _import_ply,
    ".stl": _import_stl,
}


CREDIT_TAGS = {"title": "title", "author": "author", "license": "copyright"}


def stage_collada(staging: Staging) -> tuple[Path, Credit]:
    root = _parse(staging.asset.path.read_bytes())
    namespace, _, tag = root.tag.removeprefix("{").rpartition("}")
    if tag != "COLLADA":
        raise AssetError("unreadable", f"not Collada: the XML is a <{tag}>")
    for source in root.iterfind(".//{*}image/{*}init_from"):
        # Collada 1.5 puts the path one level deeper.
        holder = next(source.iterfind("{*}ref"), source)
        if written := (holder.text or "").strip():
            holder.text = quote(str(staging.link(unquote(written).removeprefix("file://"))))
    staged = staging.folder / "asset.dae"
    # Blender's parser does not understand namespace prefixes.
    ElementTree.register_namespace("", namespace)
    ElementTree.ElementTree(root).write(staged, "utf-8", xml_declaration=True)
    credit = {key: root.findtext(f"{{*}}asset//{{*}}{tag}") for key, tag in CREDIT_TAGS.items()}
    return staged, Credit(**{key: text for key, text in credit.items() if text})


def _parse(content: bytes) -> ElementTree.Element:
    # Exporters write names in the system's code page, whatever encoding they declare.
    for text in (content, content.decode(errors="replace")):
        try:
            return ElementTree.fromstring(text)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            cause = error
    raise AssetError("unreadable", f"not XML, or cut off: {cause}")


FBX_HEADER_BYTES = 2**16


def credit_fbx(path: Path) -> Credit:
    with path.open("rb") as file:
        header = file.read(FBX_HEADER_BYTES).partition(b"MetaData")[2]
    return Credit(title=_field(header, b"Title"), author=_field(header, b"Author"))


def _field(header: bytes, name: bytes) -> str | None:
    text = b""
    if binary := re.search(name + rb"S(.{4})", header, re.DOTALL):
        text = header[binary.end() :][: int.from_bytes(binary[1], "little")]
    elif quoted := re.search(name + rb': *"(.*)"', header):
        text = quoted[1]
    return text.decode(errors="replace") or None


HEADER_BYTES, TRIANGLE_BYTES = 84, 50


def check_stl(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
        file.seek(max(size - 1024, 0))
        is_whole_text = b"endsolid" in file.read().lower()
    is_whole_binary = size == HEADER_BYTES + TRIANGLE_BYTES * int.from_bytes(header[80:], "little")
    if not (is_whole_text or is_whole_binary):
        detail = "not an STL, or cut off: it has no endsolid, and its size fits no triangle count"
        raise AssetError("unreadable", detail)
