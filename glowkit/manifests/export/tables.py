"""The two tables that are made for sharing: the attribution list and the previews."""

import csv
import io
import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glowkit.core import files
from glowkit.core.threads import in_threads
from glowkit.manifests.schemas import CREDIT_COLUMNS, PREVIEW_FOLDER, PREVIEWS_SCHEMA, SPLITS

ROWS_PER_GROUP = 100  # The Hub's viewer recommends this for images.
_FEATURES = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}


def credits_csv(records: pa.Table) -> bytes:
    """Lists who made each asset, and under what licence."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(CREDIT_COLUMNS)
    for row in records.select(CREDIT_COLUMNS).to_pylist():
        writer.writerow(map(_as_text, row.values()))
    # A spreadsheet misreads a file with no byte-order mark.
    return text.getvalue().encode("utf-8-sig")


def write_previews(folder: str, records: pa.Table, read: Callable[[str], bytes]) -> dict[str, str]:
    """Writes a file for each split and returns their names. `read` loads a record's `picture`."""
    schema = PREVIEWS_SCHEMA.with_metadata(PREVIEWS_SCHEMA.metadata | _FEATURES)
    written = {}
    for split in SPLITS:
        name = f"{PREVIEW_FOLDER}/glowkit-{split}.parquet"
        rows = records.select(["picture", *schema.names[1:]]).filter(
            (pc.field("split") == split) & pc.field("picture").is_valid()
        )
        if not rows:  # `datasets` refuses an empty split.
            files.remove(f"{folder}/{name}")
            continue
        with files.writing(f"{folder}/{name}") as file, pq.ParquetWriter(file, schema) as writer:
            for start in range(0, len(rows), ROWS_PER_GROUP):
                group = rows.slice(start, ROWS_PER_GROUP).to_pydict()
                group["image"] = [{"bytes": data} for data in in_threads(read, group["picture"])]
                writer.write_table(pa.table(group, schema))
        written[split] = name
    files.remove_partials(f"{folder}/{PREVIEW_FOLDER}")
    return written


def _as_text(cell: str | None) -> str | None:
    """Escapes text that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell and cell[0] in "=+-@\t\r" else cell
