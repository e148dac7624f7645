"""Run triage over every input, and the later stages over its survivors, both at once."""

import asyncio
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from glowkit.curation_stages.candidate import METADATA, AssetRow, Candidate, Source
from glowkit.pipeline.executor.pools import Executor
from glowkit.pipeline.flow import AssetFlow
from glowkit.pipeline.index import RunIndex
from glowkit.pipeline.sources.licenses import is_allowed

TRIAGE_BATCH = 128
Job = Coroutine[Any, Any, None]


class Scheduler:
    """Triage may run far ahead of the later steps, since only each survivor's number is queued."""

    def __init__(
        self,
        index: RunIndex,
        flow: AssetFlow,
        executor: Executor,
        licenses: tuple[str, ...],
        progress: bool,
    ) -> None:
        self._index, self._flow, self._executor = index, flow, executor
        self._licenses, self._progress = licenses, progress
        self._survivors: asyncio.Queue[int | None] = asyncio.Queue()
        self._survivor_count = self._completed_count = self._unjudged_count = 0
        self._statuses: Counter[str] = Counter()
        self._stage_seconds: dict[str, float] = defaultdict(float)
        self._bar = self._new_bar("triage", index.input_count(), 0)
        self._is_triaging = True

    async def run(self) -> dict[str, float]:
        """Returns the workers' seconds in each stage, whichever run spent them."""
        try:
            await asyncio.gather(
                self._triage_all(),
                _run_bounded(self._survivor_jobs(), lambda: self._executor.asset_capacity),
            )
        finally:
            self._bar.close()
        self._flow.refuse_broken_stages()
        if self._unjudged_count:
            logging.getLogger(__name__).warning(
                "Accepted assets that could not be read again: %d. They stay accepted, but this "
                "run's settings and stages have not judged them.",
                self._unjudged_count,
            )
        return self._stage_seconds

    async def _triage_all(self) -> None:
        async def batches() -> AsyncIterator[Job]:
            inputs = self._index.inputs()
            while batch := list(itertools.islice(inputs, TRIAGE_BATCH)):
                yield self._triage(batch)

        await _run_bounded(batches(), lambda: self._executor.batch_capacity)
        self._survivors.put_nowait(None)
        # Survivors cost thousands of times more, so their time left needs a bar of its own.
        self._is_triaging = False
        if self._survivor_count:
            self._bar.close()
            self._bar = self._new_bar("stages", self._survivor_count, self._completed_count)

    async def _survivor_jobs(self) -> AsyncIterator[Job]:
        while (number := await self._survivors.get()) is not None:
            yield self._complete(self._index.input(number))

    async def _triage(self, batch: Sequence[tuple[int, Source]]) -> None:
        assets = await self._flow.triage([source for _, source in batch])
        for (number, _), asset in zip(batch, assets, strict=True):
            if asset.row.status or not self._is_allowed(asset.row):
                self._finish(asset)
            else:
                self._survivor_count += 1
                self._survivors.put_nowait(number)
        self._advance(len(batch))

    async def _complete(self, source: Source) -> None:
        (asset,) = await self._flow.triage([source])  # This time it comes from the cache.
        await self._flow.complete(asset)
        self._finish(asset)
        self._completed_count += 1
        self._advance(0 if self._is_triaging else 1)

    def _finish(self, asset: Candidate) -> None:
        row = asset.row
        if earlier := self._index.earlier(row.source_uri):
            row = _row_to_keep(row, *earlier)
            self._unjudged_count += (asset.row.status, row.status) == ("failed", "accepted")
            # Credits from an earlier run's list stay, even if only a folder names the asset now.
            if not asset.source.metadata and row.content_hash == earlier[0].content_hash:
                row = replace(row, **{key: getattr(earlier[0], key) for key in METADATA})
        if self._is_allowed(row):
            self._index.put_row(row)
            self._statuses[str(row.status)] += 1
            for stage, seconds in asset.stage_seconds.items():
                self._stage_seconds[stage] += seconds
        else:
            self._statuses["other licence"] += 1

    def _advance(self, steps: int) -> None:
        counts = (f"{count:,} {status}" for status, count in self._statuses.items())
        self._bar.set_postfix_str(", ".join(counts), refresh=False)
        self._bar.update(steps)

    def _is_allowed(self, row: AssetRow) -> bool:
        is_unknown = row.status == "failed" and not row.license
        return is_unknown or is_allowed(row.license, self._licenses)

    def _new_bar(self, name: str, total: int, done: int) -> "tqdm[Any]":
        return tqdm(
            desc=name,
            total=total,
            initial=done,
            unit=" assets",
            smoothing=0,
            mininterval=0.5,
            miniters=0,
            disable=not self._progress,
        )


def _row_to_keep(row: AssetRow, earlier: AssetRow, is_named: bool) -> AssetRow:
    """The earlier row stays if this run stopped short of it, or could not reach its file."""
    stopped_early = row.status == "pending" and earlier.status == "accepted"
    if stopped_early and row.content_hash == earlier.content_hash:
        return earlier
    # For example, the file has since been deleted, or its URL was signed.
    is_out_of_reach = row.status == "failed" and not is_named and row.reason != "stage_error"
    return earlier if is_out_of_reach and earlier.reason != "duplicate" else row


async def _run_bounded(jobs: AsyncIterator[Job], capacity: Callable[[], int]) -> None:
    """`capacity` is asked each time, because it is known only once Ray has started."""
    running: set[asyncio.Task[None]] = set()

    async def wait_until_fewer_than(count: Callable[[], int]) -> None:
        while len(running) >= count():
            done, _ = await asyncio.wait(running, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            running.difference_update(done)
            for task in done:
                task.result()

    async for job in jobs:
        running.add(asyncio.create_task(job))
        await wait_until_fewer_than(capacity)
    await wait_until_fewer_than(lambda: 1)
