"""For each value of a column, the gallery's rows that have it."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glowkit.core.arrays import Integers
from glowkit.report.attachments import Attachments

ENTRIES_PER_FILE = 100_000


class Facet:
    """Holds eight bytes an entry: the value's code, and then the row's number."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._parts: list[Integers] = [np.empty(0, np.int64)]

    def add(self, column: pa.Array, first_row: int) -> None:
        """Of texts or of lists of them. A missing text counts as the empty one."""
        rows = np.arange(len(column))
        if pa.types.is_list(column.type):
            rows, column = pc.list_parent_indices(column).to_numpy(), column.flatten()
        encoded = column.fill_null("").dictionary_encode()
        values = encoded.dictionary.to_pylist()
        codes = np.array([self._codes.setdefault(it, len(self._codes)) for it in values], np.int64)
        self._parts.append(np.unique(codes[encoded.indices.to_numpy()] << 32 | (first_row + rows)))

    def most_common(self, count: int, rows: int = 2**32 - 1) -> list[tuple[str, int]]:
        """Among the first `rows` rows."""
        totals = self._starts(rows) - self._starts(0)
        values = list(self._codes)
        order = np.argsort(-totals, kind="stable")[:count]
        return [(values[code], int(totals[code])) for code in order if totals[code]]

    def write(self, attachments: Attachments) -> list[str]:
        """Files of [value, gaps between its rows]. The sum of a value's bytes picks its file."""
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
        """Sorted. Nothing can be added after this."""
        entries = np.concatenate(self._parts)
        del self._parts
        entries.sort()
        return entries

    def _starts(self, row: int) -> Integers:
        """For each value, where its entries from this row on begin."""
        return self._entries.searchsorted(np.arange(len(self._codes), dtype=np.int64) << 32 | row)
