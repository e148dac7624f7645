"""The manifest. Its footer lists each shard's assets, so that one rename publishes both."""

import itertools
import json
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glowkit.core import files
from glowkit.manifests.schemas import MANIFEST, MANIFEST_FILE, Row, storable

ROWS_PER_GROUP = 20_000
SHARDS_KEY = b"glowkit_shards"

# Each shard's file name, and the render hash of each of its row groups.
ShardIndex = dict[str, list[str]]


class AcceptedRows:
    """The manifest's accepted rows, as they were when this was made.

    Most rows are rejections, and Parquet cannot skip them, so a group is decoded only on demand.
    """

    def __init__(self, folder: str) -> None:
        location = f"{folder}/{MANIFEST_FILE}"
        # A rerun puts a new file in its place, and leaves a mapping of the old one as it is.
        if files.is_url(location):
            self._content = pa.py_buffer(files.read_bytes(location))
        else:
            with pa.memory_map(location) as mapped:
                self._content = mapped.read_buffer()
        file = self._open()
        self.shards = _shard_index(file)
        self._groups: list[pa.Table | None] = [None] * file.num_row_groups
        # By `asset_id`: the group, and the place among that group's accepted rows.
        self.places = {
            asset_id: (group, place)
            for group in range(file.num_row_groups)
            for place, asset_id in enumerate(
                _accepted(file, group, ["status", "asset_id"])["asset_id"].to_pylist()
            )
        }

    def record(self, asset_id: str) -> Row:
        group, place = self.places[asset_id]
        return self._group(group).slice(place, 1).to_pylist()[0]

    def table(self) -> pa.Table:
        groups = map(self._group, range(len(self._groups)))
        return pa.Table.from_batches(
            (batch for group in groups for batch in group.to_batches()), MANIFEST
        )

    def _group(self, group: int) -> pa.Table:
        if self._groups[group] is None:
            self._groups[group] = _accepted(self._open(), group)
            if all(each is not None for each in self._groups):
                # Or it would be copied to every process that this is sent to.
                self._content = None
        return self._groups[group]

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self._content))


def write_manifest(folder: str, rows: Iterable[Row], shards: ShardIndex) -> None:
    rows = iter(rows)
    with (
        files.writing(f"{folder}/{MANIFEST_FILE}") as file,
        pq.ParquetWriter(file, MANIFEST, compression="zstd") as writer,
    ):
        while batch := list(itertools.islice(rows, ROWS_PER_GROUP)):
            try:
                table = pa.Table.from_pylist(batch, MANIFEST)
            except UnicodeEncodeError:
                table = pa.Table.from_pylist(storable(batch), MANIFEST)
            writer.write_table(table)
        writer.add_key_value_metadata({SHARDS_KEY: json.dumps(shards)})


def manifest_batches(folder: str, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Nothing, where no run has finished yet."""
    if files.exists(location := f"{folder}/{MANIFEST_FILE}"):
        with files.parquet(location) as file:
            for group in range(file.num_row_groups):
                # An Arrow thread that outlives its read aborts a Python that is already exiting.
                yield from file.read_row_group(group, columns, use_threads=False).to_batches()


def read_shard_index(folder: str) -> ShardIndex:
    if not files.exists(location := f"{folder}/{MANIFEST_FILE}"):
        return {}
    with files.parquet(location) as file:
        return _shard_index(file)


def _shard_index(file: pq.ParquetFile) -> ShardIndex:
    return json.loads(file.metadata.metadata[SHARDS_KEY])


def _accepted(file: pq.ParquetFile, group: int, columns: list[str] | None = None) -> pa.Table:
    rows = file.read_row_group(group, columns)
    # `pc.equal` would import pandas, which takes longer than this does.
    return rows.filter(pc.starts_with(rows["status"], "accepted"))
