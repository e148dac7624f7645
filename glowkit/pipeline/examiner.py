"""The order of work and of checks for one asset: cheapest first."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from glowkit.assets.asset_file import content_hash
from glowkit.assets.summary import AssetSummary
from glowkit.core.errors import AssetError
from glowkit.curation_stages import coarse, emission, luminous, render, screen
from glowkit.curation_stages.verdicts import STAGES, Rejection, Stage
from glowkit.manifests.schemas import Row
from glowkit.pipeline import columns
from glowkit.pipeline.journal import render_hash_of
from glowkit.pipeline.measurer import Measurer
from glowkit.pipeline.settings import CurationSettings
from glowkit.pipeline.sources.source import Source
from glowkit.rendering.jobs import Inspection, RenderPlan

# Objaverse 1.0 is spared these two checks, as in the paper.
OBJAVERSE_THRESHOLDS = coarse.CoarseSettings(min_vertices=0, min_entropy=0)


class Examiner:
    """Actors measure, and the checks here judge, so a new threshold repeats no measurement."""

    def __init__(self, settings: CurationSettings, until: Stage | None, measurer: Measurer) -> None:
        self._settings, self._measurer = settings, measurer
        self._stages = STAGES[: STAGES.index(until or STAGES[-1]) + 1]
        self._wants_glow = settings.recipe == "emission"
        self._full_plan = render.full_plan(settings.render)
        self._under_way: dict[tuple[str, bool], asyncio.Task[Row]] = {}

    async def triage(self, sources: Sequence[Source]) -> list[Row]:
        """A row for each, from its name and header. Those with no `status` need `examine`."""
        rows = [columns.of_source(source) for source in sources]
        for source, row in zip(sources, rows, strict=True):
            with _recording_verdict(row):
                coarse.check_format(source.file_type)
                if source.is_remote:
                    coarse.check_format_has_materials(source.file_type)

        undecided = [pair for pair in zip(sources, rows, strict=True) if "status" not in pair[1]]
        outcomes = await self._measurer.headers([source for source, _ in undecided])
        for (source, row), outcome in zip(undecided, outcomes, strict=True):
            with _recording_verdict(row):
                columns.add_time(row, "coarse", outcome.seconds)
                header = outcome.unwrap(coarse.Header)
                row["file_bytes"] = header.file_bytes
                columns.add_credit(row, header.credit)
                self._settings.limits.enforce("file_bytes", header.file_bytes)
                if header.summary:
                    row.update(columns.of_outline(header.summary))
                    self._check_outline(source, header.summary)
        return rows

    async def examine(self, source: Source, row: Row) -> None:
        """Completes a row from `triage`, but for what depends on other assets."""
        with _recording_verdict(row):
            identity = await self._measurer.identity(source, row)
            row["sha256"] = identity.sha256
            # Any later download, on any machine, must be these same bytes.
            source = source._replace(sha256=identity.sha256)
            content, inspection = identity.content_hash, None
            if content is None:
                inspection = await self._measurer.inspection(source, None, row)
                content = content_hash(identity.sha256, inspection.side_file_hashes)
                columns.add_credit(row, inspection.credit)
            row["content_hash"] = content

            # Copies share one examination. Which of them is the duplicate is settled at the end.
            key = (content, source.origin == "objaverse")
            if key not in self._under_way:
                task = asyncio.create_task(self._examine_content(source, content, inspection))
                task.add_done_callback(lambda _: self._under_way.pop(key))
                self._under_way[key] = task
            columns.add_findings(row, await self._under_way[key])

    async def _examine_content(
        self, source: Source, content: str, inspection: Inspection | None
    ) -> Row:
        row: Row = {"stage": STAGES[0], **columns.of_no_time()}
        with _recording_verdict(row):
            inspection = inspection or await self._measurer.inspection(source, content, row)
            row.update(columns.of_inspection(inspection))
            self._check_outline(source, inspection.summary, inspection)
            if "render" in self._stages:
                row["stage"] = "render"
                await self._probe(source, content, row)
                if "screen" in self._stages:
                    row["stage"] = "screen"
                    await self._screen(source, content, inspection, row)
                row["stage"] = "render"
                await self._render_in_full(source, content, row)
            status = "accepted" if "screen" in self._stages else "pending"
            row.update(status=status, stage=self._stages[-1])
        return row

    def _check_outline(
        self, source: Source, summary: AssetSummary, inspection: Inspection | None = None
    ) -> None:
        thresholds = OBJAVERSE_THRESHOLDS if source.origin == "objaverse" else self._settings.coarse
        coarse.check_outline(summary, thresholds)
        if inspection:
            coarse.check_entropy(inspection.texture_entropy, thresholds)
        if "emission" in self._stages:
            check = (
                emission.check_outline if self._wants_glow else emission.check_metallic_roughness
            )
            check(summary)
            if inspection:
                emission.check_textures(inspection.missing_textures)
        self._settings.limits.enforce("triangles", summary.triangle_count)

    async def _probe(self, source: Source, content: str, row: Row) -> None:
        plan = render.probe_plan(self._settings.render)
        await self._measurer.render(source, content, plan, row)
        area = await self._luminous_area(content, plan, row)
        render.check_visible(area.coverage)
        if self._wants_glow and "luminous" in self._stages:
            luminous.check_probe(area.ratios(self._settings.luminous), self._settings.luminous)

    async def _screen(self, source: Source, content: str, inspection: Inspection, row: Row) -> None:
        settings = self._settings.screen
        if settings.model:
            answer = await self._measurer.vlm_answer(source, content, row)
            row.update(screened_by=settings.model, vlm_answer=answer.verdict)
            screen.check_answer(answer)
        else:
            assert inspection.clusters, "an asset without a surface fails the coarse stage"
            row["screened_by"] = "geometry"
            screen.check_clusters(inspection.clusters, settings)

    async def _render_in_full(self, source: Source, content: str, row: Row) -> None:
        rendered = await self._measurer.render(source, content, self._full_plan, row)
        row.update(rendered.model_dump(), render_hash=render_hash_of(content, self._full_plan))
        # The ratios on record are those of the stored images, and not the probe's.
        area = await self._luminous_area(content, self._full_plan, row)
        if "luminous" not in self._stages:
            return
        try:
            valid = luminous.select(area.ratios(self._settings.luminous), self._settings.luminous)
            row.update(valid_strengths=list(valid), reference_views=list(valid.values()))
        except Rejection:
            if self._wants_glow:
                raise

    async def _luminous_area(
        self, content: str, plan: RenderPlan, row: Row
    ) -> luminous.LuminousArea:
        area = await self._measurer.luminous_area(content, plan, row)
        row.update(columns.of_luminous_area(area, self._settings.luminous))
        return area


@contextmanager
def _recording_verdict(row: Row) -> Iterator[None]:
    """A failure is put down to the stage that `row` had reached."""
    try:
        yield
    except Rejection as rejection:
        row.update(columns.of_rejection(rejection))
    except AssetError as error:
        row.update(status="failed", reason=error.reason, detail=error.detail)
