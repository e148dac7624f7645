"""The order of work and of checks for one asset: cheapest first."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from glowkit.curation_stages import coarse, emission, luminous, render, screen
from glowkit.curation_stages.verdicts import STAGES, Rejection, Stage
from glowkit.errors import AssetError
from glowkit.formats.asset_file import AssetFile, content_hash
from glowkit.formats.outline import Outline
from glowkit.manifests.folder import StoredRender
from glowkit.manifests.rows import Row
from glowkit.manifests.store import RenderStore
from glowkit.pipeline.cache import MeasurementCache, hash_of
from glowkit.pipeline.settings import CurationSettings
from glowkit.pipeline.sources import Source
from glowkit.pipeline.workers import Workers
from glowkit.rendering.jobs import Inspection, RenderJob, RenderPlan


class Examiner:
    """Actors measure, and the checks here judge, so a new threshold repeats no measurement."""

    def __init__(
        self,
        settings: CurationSettings,
        until: Stage | None,
        workers: Workers,
        store: RenderStore,
        cache: MeasurementCache,
    ) -> None:
        self._settings, self._workers, self._store, self._cache = settings, workers, store, cache
        self._stages = STAGES[: STAGES.index(until or STAGES[-1]) + 1]
        self._full_plan = render.full_plan(settings.render)
        self._by_content: dict[str, asyncio.Task[Row]] = {}

    async def examine(self, source: Source) -> Row:
        """The asset's manifest row, but for what depends on other assets."""
        row: Row = {
            "asset_id": source.asset_id,
            "source_uri": source.uri,
            "source_root": str(source.file.root),
            "tags": [],
            "categories": [],
        }
        with _recording_verdict(row):
            header: coarse.Header = await self._workers.coarse.call("read_header", source.file)
            row.update(header.credit.model_dump(), file_bytes=header.file_bytes)
            if header.outline:
                row.update(_outline_columns(header.outline))
                self._check_outline(header.outline)
                self._settings.limits.enforce("triangles", header.outline.triangle_count)

            row["sha256"], content = await self._workers.coarse.call("hash_asset", source.file)
            inspection = None
            if content is None:
                inspection = await self._inspect(source.file)
                content = content_hash(row["sha256"], inspection.side_file_hashes)
                row.update(inspection.credit.model_dump())
            row["content_hash"] = content
            # Copies share one examination. Which of them is the duplicate is settled at the end.
            if content not in self._by_content:
                examination = self._examine_content(source.file, content, inspection)
                self._by_content[content] = asyncio.create_task(examination)
            row.update(await self._by_content[content])
        return row

    async def _examine_content(
        self, asset: AssetFile, content: str, inspection: Inspection | None
    ) -> Row:
        row: Row = {}
        with _recording_verdict(row):
            inspection = inspection or await self._cache.get(
                Inspection, (content,), lambda: self._inspect(asset)
            )
            row.update(_inspection_columns(inspection))
            self._check_outline(inspection.outline, inspection)

            if "render" in self._stages:
                row["stage"] = "render"
                probe_plan = render.probe_plan(self._settings.render)
                area = await self._luminous_area(asset, content, probe_plan, row)
                render.check_visible(area.coverage)
                if "luminous" in self._stages:
                    settings = self._settings.luminous
                    luminous.check_probe(area.ratios(settings), settings)
                if "screen" in self._stages:
                    row["stage"] = "screen"
                    await self._screen(asset, content, inspection, row)
                row["stage"] = "render"
                await self._render_in_full(asset, content, row)
            status = "accepted" if "screen" in self._stages else "pending"
            row.update(status=status, stage=self._stages[-1])
        return row

    def _check_outline(self, outline: Outline, inspection: Inspection | None = None) -> None:
        coarse.check_outline(outline, self._settings.coarse)
        if inspection:
            coarse.check_entropy(inspection.texture_entropy, self._settings.coarse)
        if "emission" in self._stages:
            emission.check_outline(outline)
            if inspection:
                emission.check_textures(inspection.missing_textures)

    async def _screen(
        self, asset: AssetFile, content: str, inspection: Inspection, row: Row
    ) -> None:
        settings = self._settings.screen
        if not settings.model:
            assert inspection.clusters, "an asset without a surface fails the coarse stage"
            row["screened_by"] = "geometry"
            screen.check_clusters(inspection.clusters, settings)
            return

        async def ask() -> screen.VlmAnswer:
            previews = await self._render(asset, content, screen.PREVIEW_PLAN)
            return await self._workers.screen.call("ask", previews)

        answer = await self._cache.get(
            screen.VlmAnswer, (content, settings.model, screen.QUESTION), ask
        )
        row.update(screened_by=settings.model, vlm_answer=answer.verdict)
        screen.check_answer(answer)

    async def _render_in_full(self, asset: AssetFile, content: str, row: Row) -> None:
        stored = await self._render(asset, content, self._full_plan)
        row["render_hash"] = hash_of(content, self._full_plan)
        row.update(stored.read("assets", ["render_device", "render_cpu_seconds"]).to_pylist()[0])
        # The ratios on record are those of the stored images, and not the probe's.
        area = await self._luminous_area(asset, content, self._full_plan, row)
        if "luminous" in self._stages:
            valid = luminous.select(area.ratios(self._settings.luminous), self._settings.luminous)
            row.update(valid_strengths=list(valid), reference_views=list(valid.values()))

    async def _luminous_area(
        self, asset: AssetFile, content: str, plan: RenderPlan, row: Row
    ) -> luminous.LuminousArea:
        settings = self._settings.luminous

        async def measure() -> luminous.LuminousArea:
            stored = await self._render(asset, content, plan)
            return await self._workers.luminous.call("measure", stored, settings.threshold)

        inputs = (content, plan, settings.threshold)
        area = await self._cache.get(luminous.LuminousArea, inputs, measure)
        ratios = area.ratios(settings)
        row.update(
            coverage=area.coverage,
            luminous_ratios=ratios.tolist(),
            peak_luminous_ratio=float(ratios[0].max()),
            luminous_resolution=area.resolution,
        )
        return area

    async def _inspect(self, asset: AssetFile) -> Inspection:
        async with self._workers.cpu_turns:
            return await self._workers.emission.call("inspect", asset)

    async def _render(self, asset: AssetFile, content: str, plan: RenderPlan) -> StoredRender:
        target = self._store.locate(hash_of(content, plan))
        if not target.exists():
            device, threads = self._settings.render.device, self._workers.threads
            job = RenderJob(asset, plan, int(content, 16), device, threads, target)
            async with self._workers.render_turns:
                await self._workers.render.call("render", job)
        return target


def rejected(rejection: Rejection) -> Row:
    return {
        "status": "rejected",
        "stage": rejection.stage,
        "reason": rejection.reason,
        "detail": rejection.detail,
    }


@contextmanager
def _recording_verdict(row: Row) -> Iterator[None]:
    """A failure is put down to the stage that `row` had reached."""
    row["stage"] = STAGES[0]
    try:
        yield
    except Rejection as rejection:
        row.update(rejected(rejection))
    except AssetError as error:
        row.update(status="failed", reason=error.reason, detail=error.detail)


def _outline_columns(outline: Outline) -> Row:
    materials = outline.materials
    return {
        "vertex_count": outline.vertex_count,
        "triangle_count": outline.triangle_count,
        "material_count": len(materials),
        "emission_peak": outline.emission_peak,
        "has_emission_map": any(m.has_emission_map and m.emission_peak > 0 for m in materials),
        "has_metallic_roughness_map": any(m.has_metallic_roughness_map for m in materials),
    }


def _inspection_columns(inspection: Inspection) -> Row:
    columns = _outline_columns(inspection.outline) | inspection.model_dump(
        include={
            "dropped_triangle_count",
            "texture_entropy",
            "emission_base_color_difference",
            "shape_descriptor",
        }
    )
    if inspection.clusters:
        columns["cluster_gap"], columns["largest_piece_share"] = inspection.clusters
    return columns
