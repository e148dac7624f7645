"""Locate, read and write one asset's rows of the `views` and `assets` tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.manifests.migrations import read_rows
from glowkit.manifests.schemas import SHARD_TABLES

# For each shard's file name, the render hash of each of its row groups.
ShardIndex = dict[str, list[str]]


@dataclass(frozen=True)
class StoredRender:
    """One row group of `views/FILE_NAME` and `assets/FILE_NAME`, under a path or URL."""

    folder: str | Path
    file_name: str
    row_group: int = 0

    def location(self, table: str) -> str:
        return f"{self.folder}/{table}/{self.file_name}"

    def exists(self) -> bool:
        return all(files.exists(self.location(table)) for table in SHARD_TABLES)

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        with files.parquet(self.location(table)) as file:
            return read_rows(file, table, [self.row_group], columns)

    def image_bytes(self) -> int:
        """The size of the encoded images, which Parquet cannot compress further."""
        views = self.read("views")
        images = (column for column in views.columns if column.type == pa.binary())
        return sum(pc.sum(pc.binary_length(column)).as_py() or 0 for column in images)

    def mesh_bytes(self) -> int:
        """The mesh's size before compression, which is the same in a loose file and a shard."""
        row = self.read("assets", ["vertices", "normals", "uv", "faces", "face_materials"])
        return sum(4 * len(pc.list_flatten(column)) for column in row.columns)


def locate_renders(folder: str, shards: ShardIndex) -> dict[str, StoredRender]:
    return {
        render_hash: StoredRender(folder, name, row_group)
        for name, hashes in shards.items()
        for row_group, render_hash in enumerate(hashes)
    }


@contextmanager
def damage_named(what: str) -> Iterator[None]:
    """Names `what` in errors from Arrow and the codecs, which never name the damaged file."""
    try:
        yield
    except (pa.ArrowException, RuntimeError, OSError) as error:
        if getattr(error, "errno", None):
            raise  # The system's errors, such as a full disk, are clear as they are.
        raise GlowkitError(f"cannot read {what}: {' '.join(str(error).split())}") from error


def write_render(target: StoredRender, tables: dict[str, pa.Table]) -> None:
    for name, table in tables.items():
        with files.writing(target.location(name)) as file:
            pq.write_table(table, file, compression="zstd", write_statistics=False)
