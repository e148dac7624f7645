"""Open a file of any supported format in an empty Blender session."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree import ElementTree

import bpy

from glowkit.assets.asset_file import GLTF_SUFFIXES, PLAIN_MESH_SUFFIXES, USD_SUFFIXES, Staging
from glowkit.assets.gltf.staging import stage_gltf, stage_tree
from glowkit.assets.load import read_mesh_file
from glowkit.assets.summary import Credit
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.rendering.blender.load.blend import linked_libraries, relink_files
from glowkit.rendering.blender.load.nodes import Port, feed
from glowkit.rendering.blender.load.textures import name_of

_FACTOR_INPUTS = {
    "baseColorFactor": "Base Color",
    "metallicFactor": "Metallic",
    "roughnessFactor": "Roughness",
}
_COLLADA_CREDIT_TAGS = {"title": "title", "author": "author", "license": "copyright"}
_FBX_HEADER_BYTES = 2**16


@dataclass
class Imported:
    """What an importer knows that the Blender session does not hold."""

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
    return _import_staged(*stage_gltf(staging))


def _import_mesh_file(staging: Staging, limits: Limits) -> Imported:
    """OBJ, PLY and STL files go through the reader that the model commands use."""
    file = read_mesh_file(staging.asset, limits, "rendering")
    imported = _import_staged(*stage_tree(file.tree, file.libraries, staging))
    # A constant that shares a packed texture with a map must not count as a map.
    for index, factor in file.unmapped:
        value = file.tree["materials"][index]["pbrMetallicRoughness"][factor]
        nodes = bpy.data.materials[str(index)].node_tree.nodes
        shader = next(node for node in nodes if node.type == "BSDF_PRINCIPLED")
        feed(shader.inputs[_FACTOR_INPUTS[factor]], value)
    return imported


def _import_staged(path: Path, material_names: list[str]) -> Imported:
    bpy.ops.import_scene.gltf(filepath=str(path), import_pack_images=False, disable_bone_shape=True)
    return Imported(staged_material_names=material_names)


def _import_fbx(staging: Staging, animated: bool) -> Imported:
    # Unlike `import_scene.fbx`, this importer reads text FBX and PBR materials.
    bpy.ops.wm.fbx_import(filepath=str(staging.asset.path), use_anim=animated)
    _mark_data_textures()
    return Imported(_fbx_credit(staging.asset.path))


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
    staged, credit = _stage_collada(staging)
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


def _nodes(kind: str) -> list[bpy.types.Node]:
    trees = (material.node_tree for material in bpy.data.materials if material.node_tree)
    return [node for tree in trees for node in tree.nodes if node.type == kind]


def _mark_data_textures() -> None:
    """FBX names no colour spaces, and Blender would read roughness as sRGB."""
    shaders = [Port(node.outputs[0]) for node in _nodes("BSDF_PRINCIPLED")]

    def images(*inputs: str) -> set[bpy.types.Image]:
        ports = (shader.input(name) for shader in shaders for name in inputs)
        return {lookup.node.image for port in ports for lookup in port.image_lookups()}

    for image in images("Metallic", "Roughness", "Normal") - images("Base Color", "Emission Color"):
        image.colorspace_settings.is_data = True


def _stage_collada(staging: Staging) -> tuple[Path, Credit]:
    """Copies a Collada file so that its image paths lead to staged files."""
    root = _parse_xml(staging.asset.path.read_bytes())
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
    credit = {
        key: root.findtext(f"{{*}}asset//{{*}}{tag}") for key, tag in _COLLADA_CREDIT_TAGS.items()
    }
    return staged, Credit(**{key: text for key, text in credit.items() if text})


def _parse_xml(content: bytes) -> ElementTree.Element:
    # Exporters write names in the system's code page, whatever encoding they declare.
    for text in (content, content.decode(errors="replace")):
        try:
            return ElementTree.fromstring(text)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            cause = error
    raise AssetError("unreadable", f"not XML, or cut off: {cause}")


def _fbx_credit(path: Path) -> Credit:
    """The title and author in the file's header, which Blender does not import."""
    with path.open("rb") as file:
        header = file.read(_FBX_HEADER_BYTES).partition(b"MetaData")[2]
    return Credit(title=_fbx_field(header, b"Title"), author=_fbx_field(header, b"Author"))


def _fbx_field(header: bytes, name: bytes) -> str | None:
    text = b""
    if binary := re.search(name + rb"S(.{4})", header, re.DOTALL):
        text = header[binary.end() :][: int.from_bytes(binary[1], "little")]
    elif quoted := re.search(name + rb': *"(.*)"', header):
        text = quoted[1]
    return text.decode(errors="replace") or None


_IMPORTERS = {
    **dict.fromkeys(GLTF_SUFFIXES, _import_gltf),
    **dict.fromkeys(USD_SUFFIXES, _import_usd),
    **dict.fromkeys(PLAIN_MESH_SUFFIXES, _import_mesh_file),
    ".dae": _import_collada,
    ".blend": _import_blend,
}
