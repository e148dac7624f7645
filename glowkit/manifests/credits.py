"""The attribution list: who made each accepted asset, and under what licence."""

import csv
import io

import pyarrow as pa

from glowkit.manifests.schemas import CREDIT_COLUMNS


def credits_csv(records: pa.Table) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(CREDIT_COLUMNS)
    for row in records.select(CREDIT_COLUMNS).to_pylist():
        writer.writerow(map(_as_text, row.values()))
    # A spreadsheet misreads a file with no byte-order mark.
    return text.getvalue().encode("utf-8-sig")


def _as_text(cell: str | None) -> str | None:
    """A spreadsheet would run a title that starts like a formula."""
    return f"'{cell}" if cell and cell[0] in "=+-@\t\r" else cell
