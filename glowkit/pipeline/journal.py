"""Every measurement taken so far, under a hash of all that it depends on. This is what resumes."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from glowkit.core import files
from glowkit.manifests.schemas import WORK_FOLDER
from glowkit.pipeline.outcomes import Outcome
from glowkit.rendering.jobs import RenderPlan

# Raise it when a measurement changes meaning or shape, and old ones are taken again.
MEASUREMENT_VERSION = 1
FLUSH_SECONDS = 5
MOST_SEGMENTS = 32
_SCHEMA = pa.schema(
    {"key": pa.string(), "text": pa.string(), "failure": pa.string(), "seconds": pa.float64()}
)
_Entry = tuple[str, str, str | None, float]


def hash_of(*inputs: object) -> str:
    return hashlib.sha256(to_json(inputs)).hexdigest()[:32]


def render_hash_of(content: str, plan: RenderPlan) -> str:
    """Names a render's files, in `work/` and in the manifest."""
    return hash_of(content, plan)


def key_of(step: str, *inputs: object) -> str:
    return hash_of(MEASUREMENT_VERSION, step, *inputs)


class Journal:
    """Stored as whole segment files, since object stores cannot append; indexed on local disk."""

    def __init__(self, dataset_folder: str) -> None:
        self._folder = f"{dataset_folder}/{WORK_FOLDER}/journal"
        self._index = sqlite3.connect("")
        self._index.execute("CREATE TABLE entries (key PRIMARY KEY, text, failure, seconds)")
        self._unsaved: list[_Entry] = []
        self._saved_at = time.monotonic()
        files.remove_partials(self._folder)
        self._segments = files.names_in(self._folder)
        for name in self._segments:
            with files.parquet(f"{self._folder}/{name}") as file:
                for batch in file.iter_batches():
                    self._remember(zip(*batch.to_pydict().values(), strict=True))
        self.compact()

    def get(self, key: str) -> Outcome | None:
        query = "SELECT text, failure, seconds FROM entries WHERE key = ?"
        found = self._index.execute(query, (key,)).fetchone()
        return found and Outcome(*found)

    def put(self, key: str, outcome: Outcome) -> None:
        if outcome.worth_keeping:
            self._unsaved.append((key, outcome.text, outcome.failure, outcome.seconds))
            self._remember(self._unsaved[-1:])
        if time.monotonic() - self._saved_at > FLUSH_SECONDS:
            self.save()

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

    def _remember(self, entries: Iterable[tuple[object, ...]]) -> None:
        self._index.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", entries)

    def _all_entries(self) -> Iterator[list[_Entry]]:
        cursor = self._index.execute("SELECT * FROM entries")
        return iter(lambda: cursor.fetchmany(50_000), [])

    def _write_segment(self, batches: Iterable[Sequence[_Entry]]) -> None:
        # Numbered, because a later entry replaces an earlier one.
        number = int(self._segments[-1].partition(".")[0]) + 1 if self._segments else 0
        name = f"{number:010}.parquet"
        with (
            files.writing(f"{self._folder}/{name}") as file,
            pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer,
        ):
            for batch in batches:
                writer.write_table(pa.table([*map(list, zip(*batch, strict=True))], _SCHEMA))
        self._segments.append(name)
