"""Stage 2: keep assets with a real emission map, and with metallic and roughness maps."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import BaseModel

from glowkit.assets.asset_file import GLTF_SUFFIXES, content_hash
from glowkit.assets.summary import SAME_IMAGE_DIFFERENCE, AssetSummary
from glowkit.core.limits import Limits
from glowkit.curation_stages.candidate import Candidate, SideFiles, Source
from glowkit.curation_stages.stage import (
    Check,
    ClusterSize,
    Histogram,
    Measurement,
    Rejection,
    Resources,
    Stage,
    Step,
    Task,
    Worker,
)
from glowkit.rendering.jobs import Inspection, InspectJob

# Raise a format's number when its reader changes, and its files are imported again.
READER_VERSIONS = {".obj": 2, ".ply": 2, ".stl": 2}


class Imported(BaseModel, frozen=True):
    """The one import of an asset in Blender. The coarse and screening stages read it too."""

    inspection: Inspection
    side_files: SideFiles


class EmissionStage(Stage):
    """Keeps assets whose materials have the maps that training needs."""

    name = "emission"
    columns: ClassVar = {
        "emission_peak": float,
        "has_emission_map": bool,
        "has_metallic_roughness_map": bool,
        "emission_base_color_difference": float,
    }
    reasons: ClassVar = {
        "no_emission": "No material emits light.",
        "no_emission_map": "Emission is a constant, with no texture.",
        "emission_equals_base_color": "Every emission map is a copy of the base colour.",
        "no_metallic_roughness_map": "No material takes metallic and roughness from a texture.",
        "missing_texture": "A texture that a visible material uses is absent or damaged.",
    }

    needs_glow: bool
    limits: Limits
    actors: int | None

    def tasks(self) -> list[Task]:
        return [
            Task(Step.HEADER, record=self._record_summary, judge=self._judge_summary),
            Task(Step.IMPORT, self._import, self._record_import, self._judge_import),
        ]

    def resources(self, cluster: ClusterSize) -> Resources:
        return Resources(self.actors or cluster.heavy_actors)

    def checks(self) -> list[Check]:
        unlike = "emission_base_color_difference", "Emission unlike base colour"
        glow = [
            Check("emission_peak", "Emission peak", least=math.ulp(0), rule="above 0"),
            Check("has_emission_map", "Emission map", "flag", least=1),
            Check(*unlike, "share", least=SAME_IMAGE_DIFFERENCE),
        ]
        metal = Check("has_metallic_roughness_map", "Metallic-roughness map", "flag", least=1)
        return [*glow, metal] if self.needs_glow else [metal]

    def histograms(self) -> list[Histogram]:
        note = "The brightest value that each glowing file emits, before it is scaled to 1."
        title = "Strength as authored"
        return [Histogram("emission_peak", title, note, decades=(-2, 2), counts_zeros=False)]

    def shared_settings(self) -> dict[str, Any]:
        return {}

    def _import(self, asset: Candidate) -> Measurement:
        source, content = asset.source, asset.row.content_hash
        # Only a glTF's content hash is known yet. Other results hold for one source's side files.
        key = ["inspection", content or (source.uri, source.sha256), self.limits.texture_pixels]
        if source.file_type in READER_VERSIONS:
            key.append(READER_VERSIONS[source.file_type])
        is_fixed = source.is_remote or source.file_type in GLTF_SUFFIXES
        return Measurement(
            tuple(key),
            Imported,
            EmissionStage._inspect,
            (source,),
            is_current=lambda found: is_fixed or found.side_files.are_unchanged(),
            caches_failures=is_fixed,  # A local side file that is at fault may yet be mended.
        )

    def _inspect(self, worker: Worker, source: Source) -> Imported:
        with worker.open(source) as file:
            inspection = worker.blender.run(InspectJob(file))
        return Imported(inspection=inspection, side_files=SideFiles.of(inspection.side_files))

    def _record_import(self, asset: Candidate) -> None:
        row, found = asset.row, asset.result(Imported).inspection
        if not row.content_hash:
            assert row.sha256
            row.content_hash = content_hash(row.sha256, found.side_file_hashes)
            row.add_credit(found.credit)
        row.shape_descriptor, asset.summary = found.shape_descriptor, found.summary
        row.stage_columns["emission_base_color_difference"] = found.emission_base_color_difference
        self._record_summary(asset)

    def _record_summary(self, asset: Candidate) -> None:
        if summary := asset.summary:
            materials = summary.materials
            asset.row.stage_columns.update(
                emission_peak=summary.emission_peak,
                has_emission_map=any(m.has_emission_map and m.emission_peak > 0 for m in materials),
                has_metallic_roughness_map=any(m.has_metallic_roughness_map for m in materials),
            )

    def _judge_summary(self, asset: Candidate) -> None:
        if asset.summary:
            check_materials(asset.summary, self.needs_glow)

    def _judge_import(self, asset: Candidate) -> None:
        self._judge_summary(asset)
        check_textures(asset.result(Imported).inspection.missing_textures)


def check_materials(summary: AssetSummary, needs_glow: bool = True) -> None:
    if needs_glow:
        emitting = [material for material in summary.materials if material.emission_peak > 0]
        if not emitting:
            raise Rejection("no_emission", "texture x factor x strength is zero in every material")
        mapped = [material for material in emitting if material.has_emission_map]
        if not mapped:
            raise Rejection("no_emission_map", "emission is a constant, with no texture")
        if all(material.emission_is_base_colour for material in mapped):
            detail = "every emission map repeats its material's base colour"
            raise Rejection("emission_equals_base_color", detail)
    if not any(material.has_metallic_roughness_map for material in summary.materials):
        detail = "no material has both metallic and roughness from a texture"
        raise Rejection("no_metallic_roughness_map", detail)


def check_textures(missing: Sequence[str]) -> None:
    if missing:
        detail = f"not in the source folder, or damaged: {', '.join(missing)}"
        raise Rejection("missing_texture", detail)
