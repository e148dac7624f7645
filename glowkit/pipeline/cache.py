"""The measurement cache, which is how a run resumes: nothing in it is measured twice."""

import asyncio
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from glowkit.core import files
from glowkit.curation_stages.candidate import hash_of
from glowkit.curation_stages.stage import Measurement
from glowkit.manifests.schemas import WORK_FOLDER
from glowkit.pipeline.executor.actor import Outcome
from glowkit.pipeline.executor.pools import Executor

# Raise it when the measurements change meaning or shape, and all are taken again.
MEASUREMENT_VERSION = 1
SAVE_SECONDS = 5
MOST_SEGMENTS = 32

_SCHEMA = pa.schema(
    {"key": pa.string(), "text": pa.string(), "failure": pa.string(), "seconds": pa.float64()}
)
_Entry = tuple[str, str, str | None, float]


class MeasurementCache:
    """Answers from what earlier runs stored, and sends the rest to the actors.

    Entries are stored as whole segment files, because object stores cannot append. A temporary
    SQLite file indexes them during a run.
    """

    def __init__(self, dataset_folder: str, executor: Executor) -> None:
        self._folder, self._executor = f"{dataset_folder}/{WORK_FOLDER}/journal", executor
        self._index = sqlite3.connect("")
        self._index.execute(
            "CREATE TABLE entries (key PRIMARY KEY, text, failure, seconds, is_from_this_run)"
        )
        self._under_way: dict[str, asyncio.Task[dict[str, Outcome]]] = {}
        self._unsaved: list[_Entry] = []
        self._saved_at = time.monotonic()
        files.remove_partials(self._folder)
        self._segments = files.names_in(self._folder)
        for name in self._segments:
            with files.parquet(f"{self._folder}/{name}") as file:
                for batch in file.iter_batches():
                    self._add(zip(*batch.to_pydict().values(), strict=True), is_from_this_run=False)
        self.compact()

    async def outcomes(self, stage: str, measurements: Sequence[Measurement]) -> list[Outcome]:
        """Copies of an asset ask for the same keys, so they share the work that is under way."""
        keys = [hash_of(MEASUREMENT_VERSION, *each.key) for each in measurements]
        asked = dict(zip(keys, measurements, strict=True))
        found = {key: hit for key in asked if (hit := self._look_up(key, asked[key]))}
        missing = [key for key in asked if key not in found]
        if new := {key: asked[key] for key in missing if key not in self._under_way}:
            self._under_way |= dict.fromkeys(new, asyncio.create_task(self._measure(stage, new)))
        for task in {self._under_way[key] for key in missing}:
            found |= await task
        return [found[key] for key in keys]

    def save(self) -> None:
        if self._unsaved:
            self._write_segment([self._unsaved])
        self._unsaved, self._saved_at = [], time.monotonic()

    def compact(self) -> None:
        if len(old := [*self._segments]) > MOST_SEGMENTS:
            self._write_segment(self._all_entries())
            for name in old:
                files.remove(f"{self._folder}/{name}")

    def close(self) -> None:
        try:
            self.save()
        finally:
            self._index.close()

    def _look_up(self, key: str, measurement: Measurement) -> Outcome | None:
        query = "SELECT text, failure, seconds, is_from_this_run FROM entries WHERE key = ?"
        if not (entry := self._index.execute(query, (key,)).fetchone()):
            return None
        outcome, is_current = Outcome(*entry[:3]), measurement.is_current
        if entry[3] or outcome.failure or not is_current:
            return outcome
        return outcome if is_current(outcome.unwrap(measurement.result)) else None

    async def _measure(self, stage: str, asked: Mapping[str, Measurement]) -> dict[str, Outcome]:
        try:
            taken = await self._executor.measure(stage, [*asked.values()])
        finally:
            for key in asked:
                del self._under_way[key]
        outcomes = dict(zip(asked, taken, strict=True))
        entries = [(key, *each[:3]) for key, each in outcomes.items() if each.is_cacheable]
        self._add(entries, is_from_this_run=True)
        self._unsaved += entries
        is_due = time.monotonic() - self._saved_at > SAVE_SECONDS
        if is_due or any(each.is_paid_for for each in asked.values()):
            self.save()
        return outcomes

    def _add(self, entries: Iterable[tuple[object, ...]], is_from_this_run: bool) -> None:
        query = f"INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, {is_from_this_run})"
        self._index.executemany(query, entries)

    def _all_entries(self) -> Iterator[list[_Entry]]:
        cursor = self._index.execute("SELECT key, text, failure, seconds FROM entries")
        return iter(lambda: cursor.fetchmany(50_000), [])

    def _write_segment(self, batches: Iterable[Sequence[_Entry]]) -> None:
        # Segments are numbered, because a later entry replaces an earlier one.
        number = int(self._segments[-1].partition(".")[0]) + 1 if self._segments else 0
        name = f"{number:010}.parquet"
        with (
            files.writing(f"{self._folder}/{name}") as file,
            pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer,
        ):
            for batch in batches:
                writer.write_table(pa.table([*map(list, zip(*batch, strict=True))], _SCHEMA))
        self._segments.append(name)
