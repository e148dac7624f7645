"""The measurements that the page lists for an asset, each with the range that passes."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from glowkit.assets.summary import SAME_IMAGE_DIFFERENCE
from glowkit.curation_stages.luminous import STRENGTHS
from glowkit.curation_stages.render import LEAST_COVERAGE


@dataclass(frozen=True)
class Check:
    column: str  # of the manifest, or one that `details.js` derives
    label: str
    unit: Literal["number", "share", "bytes", "flag"] = "number"
    least: float | None = None
    most: float | None = None
    rule: str | None = None  # in the place of the range, where words say it better
    spares_objaverse: bool = False


def checks(settings: dict[str, Any]) -> list[Check]:
    """In the order of the stages, and only those that these settings apply."""
    coarse, limits = settings["coarse"], settings["limits"]
    luminous, screen = settings["luminous"], settings["screen"]
    emission = [
        Check("emission_peak", "Emission peak", least=math.ulp(0), rule="above 0"),
        Check("has_emission_map", "Emission map", "flag", least=1),
        Check(
            "emission_base_color_difference",
            "Emission unlike base colour",
            "share",
            least=SAME_IMAGE_DIFFERENCE,
        ),
    ]
    judged = "brightest" if luminous["visible_in"] == "any" else "dimmest"
    areas = [
        Check(
            f"{judged}_at_top_strength",
            f"Luminous area: {judged} view at {STRENGTHS[-1]:g}",
            "share",
            least=luminous["min_ratio"],
        ),
        Check(
            "peak_luminous_ratio",
            f"Luminous area: brightest view at {STRENGTHS[0]:g}",
            "share",
            most=luminous["max_ratio"],
        ),
    ]
    geometry = [
        Check("cluster_gap", "Gap between bodies", "share", most=screen["max_gap"]),
        Check("largest_piece_share", "Largest piece", "share", least=screen["min_piece_share"]),
    ]
    answer = [Check("vlm_saw_one_object", "The model saw one object", "flag", least=1)]
    wants_glow = settings["recipe"] == "emission"
    return [
        Check("file_bytes", "File size", "bytes", most=limits["file_bytes"]),
        Check("vertex_count", "Vertices", least=coarse["min_vertices"], spares_objaverse=True),
        Check("triangle_count", "Triangles", least=1, most=limits["triangles"]),
        Check("material_count", "Materials", least=1),
        Check(
            "texture_entropy", "Entropy, bits", least=coarse["min_entropy"], spares_objaverse=True
        ),
        *(emission if wants_glow else []),
        Check("has_metallic_roughness_map", "Metallic-roughness map", "flag", least=1),
        Check("largest_coverage", "Frame covered", "share", least=LEAST_COVERAGE),
        *(areas if wants_glow else []),
        *(answer if screen["model"] else geometry),
    ]
