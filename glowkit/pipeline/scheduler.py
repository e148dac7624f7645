"""Run triage over every input, and the later stages over its survivors, both at once."""

import asyncio
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any

from tqdm import tqdm

from glowkit.curation_stages.verdicts import STAGES
from glowkit.manifests.schemas import Row
from glowkit.pipeline.examiner import Examiner
from glowkit.pipeline.executor.workers import Workers
from glowkit.pipeline.ledger import Ledger
from glowkit.pipeline.sources.licenses import is_allowed
from glowkit.pipeline.sources.source import METADATA, Source

TRIAGE_BATCH = 128
Job = Coroutine[Any, Any, None]


class Scheduler:
    """Triage may run far ahead: all that waits behind it is each survivor's number."""

    def __init__(
        self,
        ledger: Ledger,
        examiner: Examiner,
        workers: Workers,
        licenses: tuple[str, ...],
        progress: bool,
    ) -> None:
        self._ledger, self._examiner, self._workers = ledger, examiner, workers
        self._licenses, self._progress = licenses, progress
        self._survivors: asyncio.Queue[int | None] = asyncio.Queue()
        self._survivor_count = self._examined_count = 0
        self._statuses: Counter[str] = Counter()
        self._stage_seconds: dict[str, float] = dict.fromkeys(STAGES, 0.0)
        self._bar = self._new_bar("triage", ledger.input_count(), 0)
        self._is_triaging = True

    async def run(self) -> dict[str, float]:
        """Returns the workers' seconds in each stage, whichever run spent them."""
        try:
            await asyncio.gather(
                self._triage_all(),
                _run_bounded(self._examinations(), lambda: self._workers.asset_capacity),
            )
        finally:
            self._bar.close()
        return {stage: round(self._stage_seconds[stage], 3) for stage in STAGES}

    async def _triage_all(self) -> None:
        async def batches() -> AsyncIterator[Job]:
            inputs = self._ledger.inputs()
            while batch := list(itertools.islice(inputs, TRIAGE_BATCH)):
                yield self._triage(batch)

        await _run_bounded(batches(), lambda: self._workers.triage_capacity)
        self._survivors.put_nowait(None)
        # Survivors cost thousands of times more, so their time left needs a bar of its own.
        self._is_triaging = False
        if self._survivor_count:
            self._bar.close()
            self._bar = self._new_bar("stages", self._survivor_count, self._examined_count)

    async def _examinations(self) -> AsyncIterator[Job]:
        while (number := await self._survivors.get()) is not None:
            yield self._examine(self._ledger.input(number))

    async def _triage(self, batch: Sequence[tuple[int, Source]]) -> None:
        rows = await self._examiner.triage([source for _, source in batch])
        for (number, source), row in zip(batch, rows, strict=True):
            if "status" in row or not self._is_allowed(row):
                self._finish(source, row)
            else:
                self._survivor_count += 1
                self._survivors.put_nowait(number)
        self._advance(len(batch))

    async def _examine(self, source: Source) -> None:
        (row,) = await self._examiner.triage([source])  # From the journal, this time.
        if "status" not in row:
            await self._examiner.examine(source, row)
        self._finish(source, row)
        self._examined_count += 1
        self._advance(0 if self._is_triaging else 1)

    def _finish(self, source: Source, row: Row) -> None:
        stage_seconds = row.pop("stage_seconds")
        if earlier := self._ledger.earlier(row["source_uri"]):
            row = _better_of(row, *earlier)
            # What a list once said of it holds, though a bare folder names it now.
            if not source.metadata and row.get("content_hash") == earlier[0]["content_hash"]:
                row.update({key: earlier[0][key] for key in METADATA})
        if self._is_allowed(row):
            self._ledger.put_row(row)
            self._statuses[row["status"]] += 1
            for stage, seconds in stage_seconds.items():
                self._stage_seconds[stage] += seconds
        else:
            self._statuses["other licence"] += 1

    def _advance(self, steps: int) -> None:
        counts = (f"{count:,} {status}" for status, count in self._statuses.items())
        self._bar.set_postfix_str(", ".join(counts), refresh=False)
        self._bar.update(steps)

    def _is_allowed(self, row: Row) -> bool:
        is_unknown = row.get("status") == "failed" and not row.get("license")
        return is_unknown or is_allowed(row.get("license"), self._licenses)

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


def _better_of(row: Row, earlier: Row, is_named: bool) -> Row:
    """The earlier row stands where this run has learnt nothing against it."""
    stopped_early = row.get("status") == "pending" and earlier["status"] == "accepted"
    if stopped_early and row["content_hash"] == earlier["content_hash"]:
        return earlier
    # Such as a file that has since been deleted, or a signed URL.
    out_of_reach = row.get("status") == "failed" and not is_named
    return earlier if out_of_reach and earlier["reason"] != "duplicate" else row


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
