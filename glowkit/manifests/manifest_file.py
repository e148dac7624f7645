"""The manifest. Its footer lists each shard's assets, so that one rename publishes both."""

import itertools
import json
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from glowkit.manifests import files
from glowkit.manifests.schemas import MANIFEST, MANIFEST_FILE, Row, storable

ROWS_PER_GROUP = 20_000
SHARDS_KEY = b"glowkit_shards"

# Each shard's file name, and the render hash of each of its row groups.
ShardIndex = dict[str, list[str]]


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
        return json.loads(file.metadata.metadata[SHARDS_KEY])
