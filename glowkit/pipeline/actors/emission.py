"""Inspect assets in Blender."""

from pydantic import BaseModel

from glowkit.assets.asset_file import GLTF_SUFFIXES
from glowkit.pipeline.outcomes import Outcome, SideFiles
from glowkit.pipeline.sources.fetcher import Fetcher
from glowkit.pipeline.sources.source import Source
from glowkit.rendering.jobs import Inspection, InspectJob
from glowkit.rendering.supervisor import Blender


class Inspected(BaseModel, frozen=True):
    inspection: Inspection
    side_files: SideFiles


class EmissionActor:
    """Its one import of an asset also measures what the coarse and geometric checks need."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher, self._blender = fetcher, Blender(fetcher.transfer.limits)

    def inspect(self, source: Source) -> Outcome:
        def measure() -> Inspected:
            with self._fetcher.whole(source) as asset:
                inspection = self._blender.run(InspectJob(asset))
            return Inspected(inspection=inspection, side_files=SideFiles.of(inspection.side_files))

        # Only a glTF's key covers its side files, and a local one at fault may yet be mended.
        return Outcome.of(
            measure, failures_last=source.is_remote or source.file_type in GLTF_SUFFIXES
        )
