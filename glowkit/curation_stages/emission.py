"""Stage 2: keep assets with a real emission map, and with metallic and roughness maps."""

from collections.abc import Sequence

from glowkit.assets.summary import AssetSummary
from glowkit.curation_stages.verdicts import Rejection


def check_outline(summary: AssetSummary) -> None:
    emitting = [material for material in summary.materials if material.emission_peak > 0]
    if not emitting:
        detail = "texture x factor x strength is zero in every material"
        raise Rejection("emission", "no_emission", detail)
    mapped = [material for material in emitting if material.has_emission_map]
    if not mapped:
        raise Rejection("emission", "no_emission_map", "emission is a constant, with no texture")
    if all(material.emission_is_base_colour for material in mapped):
        detail = "every emission map repeats its material's base colour"
        raise Rejection("emission", "emission_equals_base_color", detail)
    check_metallic_roughness(summary)


def check_metallic_roughness(summary: AssetSummary) -> None:
    if not any(material.has_metallic_roughness_map for material in summary.materials):
        detail = "no material has both metallic and roughness from a texture"
        raise Rejection("emission", "no_metallic_roughness_map", detail)


def check_textures(missing: Sequence[str]) -> None:
    if missing:
        detail = f"not in the source folder, or damaged: {', '.join(missing)}"
        raise Rejection("emission", "missing_texture", detail)
