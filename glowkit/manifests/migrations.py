"""Bring stored data up to the current format. Every read of a dataset passes through here.

A new nullable column needs no step, because an absent column reads as null. For any other change,
raise `FORMAT_VERSION` and add a `Step` under the version that it converts from.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from glowkit.core.errors import GlowkitError
from glowkit.manifests.schemas import FORMAT_VERSION, REQUIRED_COLUMNS, TABLE_SCHEMAS, VERSION_KEY

Description = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """Converts one format version to the next. A table's function keeps its rows in order."""

    description: Callable[[Description], Description] = dict
    tables: Mapping[str, Callable[[pa.Table], pa.Table]] = field(default_factory=dict)


STEPS: dict[int, Step] = {}


def migrate_description(description: Description, folder: str) -> Description:
    for step in _steps_from(description["format_version"], folder):
        description = step.description(description)
    return description | {"format_version": FORMAT_VERSION}


def read_rows(
    file: pq.ParquetFile, table: str, groups: Sequence[int], columns: Sequence[str] | None = None
) -> pa.Table:
    """Reads row groups of a file of `table` in the current format. An absent column is null.

    By default the columns are the standard ones, followed by any others in the file.
    """
    # Each file has its own version, because a rerun keeps the shards that have not changed.
    version = int((file.metadata.metadata or {}).get(VERSION_KEY, 1))
    steps = _steps_from(version, f"a file in {table}/")
    converters = [step.tables[table] for step in steps if table in step.tables]
    # A converter may need any column. An Arrow thread that outlives its read aborts an exiting
    # Python, so none is used.
    rows = file.read_row_groups(groups, None if converters else columns, use_threads=False)
    for convert in converters:
        rows = convert(rows)

    schema, present = TABLE_SCHEMAS[table], rows.column_names
    names = list(dict.fromkeys([*schema.names, *present] if columns is None else columns))
    for name in sorted(set(names).difference(present)):
        if name in REQUIRED_COLUMNS.get(table, ()):
            raise GlowkitError(f"a file in {table}/ lacks the required column {name}")
        kind = schema.field(name).type if name in schema.names else pa.null()
        rows = rows.append_column(name, pa.nulls(len(rows), kind))
    return rows.select(names).replace_schema_metadata(schema.metadata)


def _steps_from(version: object, what: str) -> list[Step]:
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise GlowkitError(
            f"{what} is in format {version}, and this glowkit reads formats up to "
            f"{FORMAT_VERSION}: upgrade glowkit"
        )
    if not isinstance(version, int) or version not in (*STEPS, FORMAT_VERSION):
        raise GlowkitError(f"{what} has an unknown format version, {version!r}")
    return [STEPS[older] for older in range(version, FORMAT_VERSION)]
