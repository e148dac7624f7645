"""A dataset's folder. Files appear in it whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from glowkit.errors import GlowkitError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    # Parquet readers pass over names that start with a dot.
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise GlowkitError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class StoredRender:
    """One asset's rows: a row group in the like-named files of `views/` and `assets/`."""

    folder: Path
    file_name: str
    row_group: int = 0

    def path(self, table: str) -> Path:
        return self.folder / table / self.file_name

    def exists(self) -> bool:
        return self.path("views").exists() and self.path("assets").exists()

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        with pq.ParquetFile(self.path(table)) as file:
            return file.read_row_group(self.row_group, columns, use_threads=False)
