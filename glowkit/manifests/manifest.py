"""Read and write the manifest, which has one row for every input.

Its footer lists each shard's assets, so one rename publishes the rows and the shards together.
"""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.manifests.migrations import read_rows
from glowkit.manifests.schemas import MANIFEST_FILE, MANIFEST_SCHEMA, Row
from glowkit.manifests.stored_render import ShardIndex

ROWS_PER_GROUP = 20_000
SHARDS_KEY = b"glowkit_shards"


class AcceptedRows:
    """A snapshot of the manifest's accepted rows, of one split or of all.

    Most rows are rejections, and Parquet cannot skip them. So a row group is decoded only when
    one of its rows is needed.
    """

    def __init__(self, folder: str, split: str | None = None) -> None:
        location = f"{folder}/{MANIFEST_FILE}"
        if files.is_url(location):
            self._content = pa.py_buffer(files.read_bytes(location))
        else:
            # A rerun replaces the file by renaming, which leaves this memory map valid.
            with pa.memory_map(location) as mapped:
                self._content = mapped.read_buffer()
        self._wanted = {"status": "accepted"} | ({"split": split} if split else {})
        file = self._open()
        self.shards = _shard_index(file)
        self._empty = read_rows(file, "manifest", [])
        self._groups: list[pa.Table | None] = [None] * file.num_row_groups
        # For each `asset_id`, its row group and its index among that group's accepted rows.
        self.places = {
            asset_id: (group, place)
            for group in range(file.num_row_groups)
            for place, asset_id in enumerate(
                self._read(file, group, ["asset_id", *self._wanted])["asset_id"].to_pylist()
            )
        }

    def record(self, asset_id: str) -> Row:
        group, place = self.places[asset_id]
        return self._group(group).slice(place, 1).to_pylist()[0]

    def table(self) -> pa.Table:
        return pa.concat_tables([*map(self._group, range(len(self._groups)))] or [self._empty])

    def _group(self, group: int) -> pa.Table:
        if self._groups[group] is None:
            self._groups[group] = self._read(self._open(), group)
            if all(each is not None for each in self._groups):
                # Otherwise pickling would copy the whole file to every worker process.
                self._content = None
        return self._groups[group]

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self._content))

    def _read(self, file: pq.ParquetFile, group: int, columns: list[str] | None = None) -> pa.Table:
        rows = read_rows(file, "manifest", [group], columns)
        for column, value in self._wanted.items():
            # `pc.equal` would import pandas, which takes longer than the read itself.
            rows = rows.filter(pc.starts_with(rows[column], value))
        return rows


def write_manifest(
    folder: str,
    rows: Iterable[Row],
    shards: ShardIndex,
    extra_columns: Mapping[str, pa.DataType] | None = None,
) -> None:
    """Writes the standard columns and then `extra_columns`. A row's other keys are dropped."""
    schema, rows = MANIFEST_SCHEMA, iter(rows)
    for name, kind in (extra_columns or {}).items():
        if name in schema.names:
            raise GlowkitError(f"the manifest already has a column named {name}")
        schema = schema.append(pa.field(name, kind))
    with (
        files.writing(f"{folder}/{MANIFEST_FILE}") as file,
        pq.ParquetWriter(file, schema, compression="zstd") as writer,
    ):
        while batch := list(itertools.islice(rows, ROWS_PER_GROUP)):
            try:
                table = pa.Table.from_pylist(batch, schema)
            except UnicodeEncodeError:
                table = pa.Table.from_pylist(files.valid_utf8(batch), schema)
            writer.write_table(table)
        writer.add_key_value_metadata({SHARDS_KEY: json.dumps(shards)})


def read_manifest(folder: str) -> pa.Table:
    with files.parquet(f"{folder}/{MANIFEST_FILE}") as file:
        return read_rows(file, "manifest", range(file.num_row_groups))


def manifest_batches(folder: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Yields the standard and extra columns, or only `columns`. An absent column is null.

    Yields nothing if no run has finished yet.
    """
    if files.exists(location := f"{folder}/{MANIFEST_FILE}"):
        with files.parquet(location) as file:
            for group in range(file.num_row_groups):
                yield from read_rows(file, "manifest", [group], columns).to_batches()


def read_shard_index(folder: str) -> ShardIndex:
    if not files.exists(location := f"{folder}/{MANIFEST_FILE}"):
        return {}
    with files.parquet(location) as file:
        return _shard_index(file)


def _shard_index(file: pq.ParquetFile) -> ShardIndex:
    return json.loads(file.metadata.metadata[SHARDS_KEY])
