"""What an asset is made of, and who made it.

A glTF's JSON gives both, so most assets are judged without Blender. A loaded Blender scene gives a
summary too.
"""

from typing import Annotated

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat

from glowkit.assets.gltf.document import (
    TRIANGLE_FAN,
    TRIANGLE_STRIP,
    TRIANGLES,
    GltfDocument,
    Json,
    extension,
    is_unlit,
)

# JSON escapes and file names can hold lone surrogates, which no UTF-8 file can store.
Text = Annotated[str, BeforeValidator(lambda text: text.encode(errors="backslashreplace"))]
Count = Annotated[int, Field(ge=0, lt=2**63)]
# A share of the two images' mean level. JPEG or resizing moves a thumbnail by about 0.01.
SAME_IMAGE_DIFFERENCE = 0.05
# The measurement caches of released datasets store a summary as "outline".
STORED_SUMMARY = AliasChoices("summary", "outline")


class MaterialSummary(BaseModel, frozen=True):
    name: Text
    # The largest channel of texture x factor x strength. A header takes the texture to be white.
    emission_peak: FiniteFloat = 0.0
    has_emission_map: bool = False
    emission_is_base_colour: bool = False
    has_metallic_roughness_map: bool = False


class AssetSummary(BaseModel, frozen=True):
    """Covers the default scene alone, with every instance counted."""

    vertex_count: Count
    triangle_count: Count
    materials: tuple[MaterialSummary, ...]

    @property
    def emission_peak(self) -> float:
        return max((material.emission_peak for material in self.materials), default=0.0)


class Credit(BaseModel, frozen=True):
    """The attribution, in the file's own words."""

    title: Text | None = None
    author: Text | None = None
    license: Text | None = None
    url: Text | None = None


def summarise_gltf(document: GltfDocument) -> AssetSummary:
    accessors = document.items("accessors")
    vertex_count = triangle_count = 0
    used_materials = set()
    for index in document.shown_nodes():
        node = document.items("nodes")[index]
        if node.get("mesh") is None:
            continue
        instancing = extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})
        copies = max((int(accessors[item]["count"]) for item in instancing.values()), default=1)
        for primitive in document.items("meshes")[node["mesh"]]["primitives"]:
            positions = primitive["attributes"].get("POSITION")
            if positions is None:
                continue
            corners = int(accessors[primitive.get("indices", positions)]["count"])
            mode = primitive.get("mode", TRIANGLES)
            by_mode = {TRIANGLES: corners // 3, TRIANGLE_STRIP: corners - 2}
            triangles = by_mode.get(TRIANGLE_STRIP if mode == TRIANGLE_FAN else mode, 0)
            vertex_count += copies * int(accessors[positions]["count"])
            triangle_count += copies * max(triangles, 0)
            if triangles > 0 and primitive.get("material") is not None:
                used_materials.add(primitive["material"])
    return AssetSummary(
        vertex_count=vertex_count,
        triangle_count=triangle_count,
        materials=tuple(_summarise_material(document, index) for index in sorted(used_materials)),
    )


def material_name(document: GltfDocument, index: int) -> str:
    return str(document.items("materials")[index].get("name") or f"material_{index}")


def credit_gltf(document: GltfDocument) -> Credit:
    """From `asset.extras`, where Sketchfab puts it, an XMP packet or `asset.copyright`."""
    asset = document.json["asset"]
    extras = asset["extras"] if isinstance(asset.get("extras"), dict) else {}
    packet = extension(asset, "KHR_xmp_json_ld").get("packet")
    packets = extension(document.json, "KHR_xmp_json_ld").get("packets", [])
    xmp = packets[packet] if packet in range(len(packets)) else {}
    return Credit(
        title=_text(extras.get("title") or xmp.get("dc:title")),
        author=_text(extras.get("author") or xmp.get("dc:creator")),
        license=_text(extras.get("license") or xmp.get("dc:rights") or asset.get("copyright")),
        url=_text(extras.get("source") or xmp.get("dc:source")),
    )


def _text(value: object) -> str | None:
    """The strings within a JSON value. XMP wraps them in lists and language tables."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("@type", "@language")]
    if isinstance(value, list):
        return ", ".join(filter(None, map(_text, value))) or None
    return None if value in (None, "") else str(value)


def _summarise_material(document: GltfDocument, index: int) -> MaterialSummary:
    material = document.items("materials")[index]
    name = material_name(document, index)
    if is_unlit(material):
        return MaterialSummary(name=name)
    glossiness = extension(material, "KHR_materials_pbrSpecularGlossiness")
    metallic = {} if glossiness else material.get("pbrMetallicRoughness") or {}
    base_colour = _sampling(
        document, glossiness.get("diffuseTexture") or metallic.get("baseColorTexture")
    )
    emission = _sampling(document, material.get("emissiveTexture"))
    strength = extension(material, "KHR_materials_emissive_strength").get("emissiveStrength", 1)
    return MaterialSummary(
        name=name,
        emission_peak=float(max(material.get("emissiveFactor") or [0])) * float(strength),
        has_emission_map=emission is not None,
        emission_is_base_colour=emission is not None and emission == base_colour,
        has_metallic_roughness_map=metallic.get("metallicRoughnessTexture") is not None,
    )


def _sampling(document: GltfDocument, slot: Json | None) -> tuple[object, ...] | None:
    """Equal for two slots that read the same image at the same coordinates."""
    if slot is None:
        return None
    texture = document.items("textures")[slot["index"]]
    return (
        texture.get("source"),
        texture.get("extensions"),
        slot.get("texCoord", 0),
        extension(slot, "KHR_texture_transform"),
    )
