"""Every manifest row, in pieces that the page loads as needed, with an index for each filter."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from glowkit.core.threads import in_threads
from glowkit.curation_stages.verdicts import STAGES
from glowkit.manifests.manifest import manifest_batches
from glowkit.manifests.schemas import MANIFEST_SCHEMA, Row
from glowkit.report.attachments import Attachments
from glowkit.report.facets import Facet

ROWS_PER_FILE = 500
FACETS = ("status", "reason", "license", "tags", "categories")
DECIMALS = 6
_LEFT_OUT = {
    *("source_root", "source_version", "file_type", "sha256", "listed_sha256", "content_hash"),
    *("shape_descriptor", "geometry_fingerprint", "render_hash", "reference_views"),
    *("render_device", "render_cpu_seconds", "stored_bytes", "mesh_bytes"),
}


class Gallery:
    """The accepted assets are its first rows. The rest stream through, a row group at a time."""

    def __init__(self, folder: str, accepted: pa.Table, attachments: Attachments) -> None:
        self.facets = {name: Facet() for name in FACETS}
        self._attachments = attachments
        self._names: list[str] = []
        self._starts: list[int] = []
        self._count = 0
        for batch in accepted.select(_shown(accepted.schema)).to_batches():
            self._add(batch)
        for batch in _other_rows(folder):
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


def _other_rows(folder: str) -> Iterator[pa.RecordBatch]:
    """Those that came furthest first, which also puts like rows in one file."""
    for batch in manifest_batches(folder, _shown(MANIFEST_SCHEMA)):
        rows = batch.filter(pc.not_equal(batch["status"], "accepted"))
        stages_left = pc.index_in(rows["stage"], pa.array(STAGES[::-1]))
        keys = pa.table({"stages_left": stages_left, "reason": rows["reason"]})
        yield rows.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))


def _columns(rows: pa.RecordBatch) -> Row:
    return {
        name: _rounded(column).to_pylist()
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
        if column.null_count < len(column)
    }


def _rounded(column: pa.Array) -> pa.Array:
    """Seventeen digits of seventy ratios would be most of a file."""
    if pa.types.is_list(column.type):
        offsets = pc.subtract(column.offsets, column.offsets[0])
        return pa.ListArray.from_arrays(offsets, _rounded(column.flatten()), mask=column.is_null())
    return pc.round(column, DECIMALS) if pa.types.is_floating(column.type) else column
