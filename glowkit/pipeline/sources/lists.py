"""Lists of uids, paths or URLs, as text, CSV, JSON or Parquet."""

import csv
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.parquet as pq

from glowkit.core.errors import GlowkitError

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".json", ".parquet")
# Best first: a table can have both the file and the web page that it came from.
ENTRY_COLUMNS = ("sourceuri", "fileidentifier", "uid", "uri", "file", "path", "filename", "url")
DELIMITERS = ",;\t|"
_ENTRY = re.compile(
    r"[0-9a-f]{32}|[a-z][a-z0-9+]*://\S.*|.*\.[a-z0-9]?[a-z][a-z0-9]+", re.IGNORECASE
)
REMARKS = ("#", "```")
_TRAILING_COMMENT = re.compile(r"\s+#\s.*")
# One with a digit lost, or that a spreadsheet took for a number.
_DAMAGED_UID = re.compile(r"[0-9a-f.,+]{8,}", re.IGNORECASE)

# "entry", and whatever else a table gives, under lower-case names without punctuation.
Listed = dict[str, Any]


def read_list(path: Path, name: str) -> Iterator[Listed]:
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            yield from _read_parquet(path, name)
        elif suffix == ".json":
            entries = json.loads(path.read_bytes())
            if not (isinstance(entries, list) and all(isinstance(e, str) for e in entries)):
                raise GlowkitError(f"{name} must hold a JSON array of uids, paths or URLs")
            yield from ({"entry": entry.strip()} for entry in entries)
        else:
            yield from _read_text(path, name, is_table=suffix in (".csv", ".tsv"))
    except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
        raise GlowkitError(f"cannot read the list {name}: {error}") from error


def _column_names(header: list[str]) -> list[str] | None:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    names = [name.removesuffix("s") if name[:-1] in ENTRY_COLUMNS else name for name in names]
    best = next((name for name in ENTRY_COLUMNS if name in names), None)
    return ["entry" if name == best else name for name in names] if best else None


def _read_parquet(path: Path, name: str) -> Iterator[Listed]:
    with pq.ParquetFile(path) as file:
        header = file.schema_arrow.names
        columns = _column_names(header) or (["entry"] if len(header) == 1 else None)
        if not columns:
            raise GlowkitError(f"{name} needs a column named uid, uri, file, path or url")
        for batch in file.iter_batches(10_000):
            rows = batch.rename_columns(columns).to_pylist()
            yield from (row | {"entry": str(row["entry"]).strip()} for row in rows if row["entry"])


def _read_text(path: Path, name: str, is_table: bool) -> Iterator[Listed]:
    with path.open("rb") as raw:
        start = raw.read(2**20)
    # Cut at a line end, and to an even length, so that no character is split.
    start = start[: start.rfind(b"\n") // 2 * 2] if len(start) == 2**20 else start
    match = charset_normalizer.from_bytes(
        start, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    with path.open(encoding=match.encoding if match else "utf-8", newline="") as file:
        lines: Iterator[str] = (line.lstrip("\ufeff") for line in file)
        opening = list(itertools.islice(lines, 20))
        lines = itertools.chain(opening, lines)
        for number, line in enumerate(opening):
            delimiter = max(DELIMITERS, key=line.count)
            header = next(csv.reader([_TRAILING_COMMENT.sub("", line)], delimiter=delimiter), [])
            if any(map(_is_entry, header)) and not line.startswith(REMARKS):
                break
            if columns := _column_names(header):
                body = itertools.islice(lines, number + 1, None)
                if len(columns) == 1:
                    yield from _read_bare(body, name, number + 2, is_table=False)
                else:
                    yield from _read_table(body, columns, delimiter)
                return
        yield from _read_bare(lines, name, 1, is_table)


def _read_table(lines: Iterator[str], columns: list[str], delimiter: str) -> Iterator[Listed]:
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        row = dict(zip(columns, map(str.strip, cells), strict=False))
        is_remark = bool(cells) and cells[0].startswith(REMARKS)
        if row.get("entry") and not is_remark and _column_names(cells) != columns:
            yield row


def _read_bare(lines: Iterator[str], name: str, first: int, is_table: bool) -> Iterator[Listed]:
    """Without a header, an entry is known by its looks. Lines above the first are a title."""
    started = False
    for number, text in enumerate(lines, first):
        line = _TRAILING_COMMENT.sub("", text).strip().strip(DELIMITERS + " ")
        if not line.strip('"') or line.startswith(REMARKS):
            continue
        delimiter = max(DELIMITERS, key=line.count)
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        entries = [cell.strip() for cell in cells if _is_entry(cell)]
        # A comma in a text file's line is more likely part of a name than the end of a cell.
        is_one = len(entries) < len(cells) or (line.count("://") == 1 and "://" in cells[0])
        if not is_table and is_one and _is_entry(line):
            entries = [line]
        if not entries and (started or _DAMAGED_UID.fullmatch(line)):
            raise GlowkitError(f"{name}, line {number}: {line[:40]!r} is no uid, file or URL")
        started = started or bool(entries)
        yield from ({"entry": entry} for entry in entries)


def _is_entry(text: str) -> bool:
    return bool(_ENTRY.fullmatch(text.strip()))
