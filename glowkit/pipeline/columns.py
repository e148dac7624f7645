"""Sources, measurements and verdicts, as columns of the manifest."""

from glowkit.assets.summary import AssetSummary, Credit
from glowkit.curation_stages.luminous import LuminousArea, LuminousSettings
from glowkit.curation_stages.verdicts import STAGES, Rejection, Stage
from glowkit.manifests.schemas import Row
from glowkit.pipeline.sources.source import Source
from glowkit.rendering.jobs import Inspection


def of_source(source: Source) -> Row:
    return {
        "asset_id": source.asset_id,
        "source_uri": source.uri,
        "source_root": source.root,
        "source_version": source.stamp if source.is_remote and source.stamp else None,
        "origin": source.origin,
        "file_type": source.file_type,
        "listed_sha256": source.sha256,
        "stage": STAGES[0],
        **of_no_time(),
        "valid_strengths": [],
        "reference_views": [],
        "tags": [],
        "categories": [],
    } | {key: value for key, value in (source.metadata or {}).items() if value}


def of_no_time() -> Row:
    """`stage_seconds` is no column: only its sum over all rows is stored."""
    return {"worker_seconds": 0.0, "stage_seconds": {}}


def add_time(row: Row, stage: Stage, seconds: float) -> None:
    row["worker_seconds"] += seconds
    row["stage_seconds"][stage] = row["stage_seconds"].get(stage, 0) + seconds


def add_findings(row: Row, found: Row) -> None:
    """Times add up; everything else is replaced."""
    row.update(found | {key: row[key] for key in of_no_time()})
    for stage, seconds in found["stage_seconds"].items():
        add_time(row, stage, seconds)


def add_credit(row: Row, credit: Credit) -> None:
    """An index knows better than the file does."""
    for key, value in vars(credit).items():
        row[key] = row.get(key) or value


def of_rejection(rejection: Rejection) -> Row:
    return {
        "status": "rejected",
        "stage": rejection.stage,
        "reason": rejection.reason,
        "detail": rejection.detail,
        "valid_strengths": [],
        "reference_views": [],
    }


def of_outline(summary: AssetSummary) -> Row:
    materials = summary.materials
    return {
        "vertex_count": summary.vertex_count,
        "triangle_count": summary.triangle_count,
        "material_count": len(materials),
        "emission_peak": summary.emission_peak,
        "has_emission_map": any(m.has_emission_map and m.emission_peak > 0 for m in materials),
        "has_metallic_roughness_map": any(m.has_metallic_roughness_map for m in materials),
    }


def of_inspection(inspection: Inspection) -> Row:
    row = of_outline(inspection.summary) | {
        "dropped_triangle_count": inspection.dropped_triangle_count,
        "texture_entropy": inspection.texture_entropy,
        "emission_base_color_difference": inspection.emission_base_color_difference,
        "shape_descriptor": inspection.shape_descriptor,
    }
    if clusters := inspection.clusters:
        row.update(cluster_gap=clusters.gap, largest_piece_share=clusters.largest_piece_share)
    return row


def of_luminous_area(area: LuminousArea, settings: LuminousSettings) -> Row:
    ratios = area.ratios(settings)
    return {
        "coverage": area.coverage,
        "luminous_ratios": ratios.tolist(),
        "peak_luminous_ratio": float(ratios[0].max()),
        "luminous_resolution": area.resolution,
    }
