"""Every manifest row, in pieces that the page loads as needed, with an index for each filter."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glowkit.core.arrays import Integers
from glowkit.core.threads import in_threads
from glowkit.manifests.manifest import manifest_batches
from glowkit.manifests.schemas import Row
from glowkit.report.attachments import Attachments

ROWS_PER_FILE = 500
ENTRIES_PER_FILE = 100_000  # of a facet
FACETS = ("status", "reason", "license", "tags", "categories")
DECIMALS = 6
_LEFT_OUT = {
    *("source_root", "source_version", "file_type", "sha256", "listed_sha256", "content_hash"),
    *("shape_descriptor", "geometry_fingerprint", "render_hash", "reference_views"),
    *("render_device", "render_cpu_seconds", "stored_bytes", "mesh_bytes"),
}


class Gallery:
    """The accepted assets are its first rows. The rest stream through, a row group at a time."""

    def __init__(
        self, folder: str, accepted: pa.Table, stages: Sequence[str], attachments: Attachments
    ) -> None:
        self.facets = {name: Facet() for name in FACETS}
        self._attachments = attachments
        self._names: list[str] = []
        self._starts: list[int] = []
        self._count = 0
        for batch in accepted.select(_shown(accepted.schema)).to_batches():
            self._add(batch)
        for batch in _other_rows(folder, _shown(accepted.schema), stages):
            self._add(batch)

    def write_index(self) -> Row:
        """Returns what the page needs to find any row."""
        return {
            "count": self._count,
            "files": self._names,
            "starts": self._starts,
            "facets": {name: facet.write(self._attachments) for name, facet in self.facets.items()},
        }

    def _add(self, batch: pa.RecordBatch) -> None:
        for name, facet in self.facets.items():
            facet.add(batch[name], self._count)
        starts = range(0, len(batch), ROWS_PER_FILE)
        pieces = [batch.slice(start, ROWS_PER_FILE) for start in starts]
        self._names += in_threads(lambda piece: self._attachments.add(_columns(piece)), pieces)
        self._starts += [self._count + start for start in starts]
        self._count += len(batch)


def _shown(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if name not in _LEFT_OUT]


def _other_rows(folder: str, columns: list[str], stages: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Yields first the rows that passed the most stages, which also puts like rows in one file."""
    for batch in manifest_batches(folder, columns):
        rows = batch.filter(pc.not_equal(batch["status"], "accepted"))
        stages_left = pc.index_in(rows["stage"], pa.array(stages[::-1]))
        keys = pa.table({"stages_left": stages_left, "reason": rows["reason"]})
        yield rows.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))


def _columns(rows: pa.RecordBatch) -> Row:
    return {
        name: _rounded(column).to_pylist()
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
        if column.null_count < len(column)
    }


def _rounded(column: pa.Array) -> pa.Array:
    """At full precision, the seventy luminous ratios of each row would be most of a file."""
    if pa.types.is_list(column.type):
        offsets = pc.subtract(column.offsets, column.offsets[0])
        return pa.ListArray.from_arrays(offsets, _rounded(column.flatten()), mask=column.is_null())
    return pc.round(column, DECIMALS) if pa.types.is_floating(column.type) else column


class Facet:
    """An index from each value of a column to the gallery's rows that have it.

    An entry takes eight bytes: the value's code, and then the row's number.
    """

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._parts: list[Integers] = [np.empty(0, np.int64)]

    def add(self, column: pa.Array, first_row: int) -> None:
        """Adds a column of texts, or of lists of texts. A null counts as the empty text."""
        rows = np.arange(len(column))
        if pa.types.is_list(column.type):
            rows, column = pc.list_parent_indices(column).to_numpy(), column.flatten()
        encoded = column.fill_null("").dictionary_encode()
        values = encoded.dictionary.to_pylist()
        codes = np.array([self._codes.setdefault(it, len(self._codes)) for it in values], np.int64)
        self._parts.append(np.unique(codes[encoded.indices.to_numpy()] << 32 | (first_row + rows)))

    def most_common(self, count: int, rows: int = 2**32 - 1) -> list[tuple[str, int]]:
        """Counts only the first `rows` rows."""
        totals = self._starts(rows) - self._starts(0)
        values = list(self._codes)
        order = np.argsort(-totals, kind="stable")[:count]
        return [(values[code], int(totals[code])) for code in order if totals[code]]

    def write(self, attachments: Attachments) -> list[str]:
        """Writes files of [value, gaps between its rows]. The sum of a value's bytes picks one."""
        groups: list[list[str]] = [[] for _ in range(len(self._entries) // ENTRIES_PER_FILE + 1)]
        for value in self._codes:
            groups[sum(value.encode()) % len(groups)].append(value)
        starts, ends = self._starts(0), self._starts(2**32 - 1)
        gaps = self._entries.astype(np.int32)
        first_rows = gaps[starts]
        gaps[1:] = np.diff(gaps)
        gaps[starts] = first_rows

        def entry(value: str) -> tuple[str, list[int]]:
            code = self._codes[value]
            return value, gaps[starts[code] : ends[code]].tolist()

        return [attachments.add([*map(entry, group)]) for group in groups]

    @cached_property
    def _entries(self) -> Integers:
        """The sorted entries. Nothing can be added once they have been read."""
        entries = np.concatenate(self._parts)
        del self._parts
        entries.sort()
        return entries

    def _starts(self, row: int) -> Integers:
        """For each value, where its entries from this row on begin."""
        return self._entries.searchsorted(np.arange(len(self._codes), dtype=np.int64) << 32 | row)
