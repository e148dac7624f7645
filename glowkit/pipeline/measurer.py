"""Get each measurement from the journal, or else from the stage's actors."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from glowkit.core.errors import AssetError
from glowkit.curation_stages import luminous, screen
from glowkit.curation_stages.verdicts import Stage
from glowkit.manifests.schemas import Row
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.writer import RenderStore
from glowkit.pipeline import columns
from glowkit.pipeline.actors.emission import Inspected
from glowkit.pipeline.executor.workers import Workers
from glowkit.pipeline.journal import Journal, key_of, render_hash_of
from glowkit.pipeline.outcomes import Identity, Measurement, Outcome, Rendered
from glowkit.pipeline.settings import CurationSettings
from glowkit.pipeline.sources.source import Source
from glowkit.rendering.jobs import Inspection, RenderPlan


class Measurer:
    """A key holds all that its measurement depends on, and no threshold that only judges it.

    Each method adds what the measurement cost, whenever that was, to the row's time.
    """

    def __init__(
        self, settings: CurationSettings, workers: Workers, journal: Journal, store: RenderStore
    ) -> None:
        self._settings, self._workers = settings, workers
        self._journal, self._store = journal, store

    async def headers(self, sources: Sequence[Source]) -> list[Outcome]:
        keys = [key_of("header", source.uri, source.stamp) for source in sources]
        known = {key: self._journal.get(key) for key in keys}
        unknown = {key: source for key, source in zip(keys, sources, strict=True) if not known[key]}
        fresh = dict(zip(unknown, await self._read_headers([*unknown.values()]), strict=True))
        for key, outcome in fresh.items():
            self._journal.put(key, outcome)
        return [known[key] or fresh[key] for key in keys]

    async def identity(self, source: Source, row: Row) -> Identity:
        return await self._get(
            Identity,
            key_of("identity", source.uri, source.stamp),
            lambda: self._workers.coarse.call("identify", source),
            row,
            "coarse",
            is_current=lambda found: (
                (source.sha256 or found.sha256).lower() == found.sha256
                and (source.is_remote or found.side_files.are_unchanged())
            ),
        )

    async def inspection(self, source: Source, content: str | None, row: Row) -> Inspection:
        """Without a content hash, it holds only for this source and its present side files."""
        about = content or (source.uri, source.sha256)
        inspected = await self._get(
            Inspected,
            key_of("inspection", about, self._settings.limits.texture_pixels),
            lambda: self._workers.emission.call("inspect", source),
            row,
            "emission",
            is_current=lambda found: (
                bool(content) or source.is_remote or found.side_files.are_unchanged()
            ),
        )
        return inspected.inspection

    async def render(self, source: Source, content: str, plan: RenderPlan, row: Row) -> Rendered:
        render_hash = render_hash_of(content, plan)
        stored = self._store.locate(render_hash)
        key = key_of("render", render_hash)
        # Only a late copy of an asset, or a deleted render, costs a look at the files.
        is_stored = self._store.had(render_hash) or (
            self._journal.get(key) is not None and await asyncio.to_thread(stored.exists)
        )
        return await self._get(
            Rendered,
            key,
            lambda: self._workers.render.call(
                "render",
                source,
                plan,
                int(content, 16),
                self._settings.render.device,
                self._workers.render_threads,
                stored,
            ),
            row,
            "screen" if plan is screen.PREVIEW_PLAN else "render",
            is_current=lambda _: is_stored,
        )

    async def luminous_area(
        self, content: str, plan: RenderPlan, row: Row
    ) -> luminous.LuminousArea:
        threshold = self._settings.luminous.threshold
        return await self._get(
            luminous.LuminousArea,
            key_of("luminous", content, plan, threshold),
            lambda: self._workers.luminous.call("measure", self._stored(content, plan), threshold),
            row,
            "luminous",
        )

    async def vlm_answer(self, source: Source, content: str, row: Row) -> screen.VlmAnswer:
        await self.render(source, content, screen.PREVIEW_PLAN, row)
        answer = await self._get(
            screen.VlmAnswer,
            key_of("vlm", content, self._settings.screen.model, screen.QUESTION),
            lambda: self._workers.screen.call("ask", self._stored(content, screen.PREVIEW_PLAN)),
            columns.of_no_time(),  # Waiting for an answer holds no core.
            "screen",
        )
        self._journal.save()  # It was paid for.
        return answer

    def _stored(self, content: str, plan: RenderPlan) -> StoredRender:
        return self._store.locate(render_hash_of(content, plan))

    async def _get(
        self,
        kind: type[Measurement],
        key: str,
        measure: Callable[[], Awaitable[Outcome]],
        row: Row,
        stage: Stage,
        is_current: Callable[[Measurement], bool] = lambda _: True,
    ) -> Measurement:
        outcome = self._journal.get(key)
        if outcome and not outcome.failure and is_current(found := outcome.unwrap(kind)):
            columns.add_time(row, stage, outcome.seconds)
            return found
        if not (outcome and outcome.failure):
            outcome = await measure()
            self._journal.put(key, outcome)
        columns.add_time(row, stage, outcome.seconds)
        return outcome.unwrap(kind)

    async def _read_headers(self, sources: Sequence[Source]) -> list[Outcome]:
        if not sources:
            return []
        try:
            return await self._workers.coarse.call("read_headers", sources)
        except AssetError as error:
            if len(sources) == 1:
                return [Outcome(error.detail, error.reason, 0, worth_keeping=False)]
        # One file brought the whole batch down: find it, in turn so that it harms no other.
        middle = len(sources) // 2
        return await self._read_headers(sources[:middle]) + await self._read_headers(
            sources[middle:]
        )
