"""Lists of uids, paths or URLs, as text, CSV, JSON or Parquet."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import chardet
import pyarrow as pa
import pyarrow.parquet as pq

from glowkit.assets.asset_file import SUFFIXES
from glowkit.core.errors import GlowkitError

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".json", ".parquet")
# Best first: a table can have both the file and the web page that it came from.
ENTRY_COLUMNS = ("sourceuri", "fileidentifier", "uid", "uri", "file", "path", "filename", "url")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_SPELLINGS = {f"{name}s": name for name in ENTRY_COLUMNS} | {"licence": "license"}
_SNIFFER = csv.Sniffer()
_SNIFFER.preferred = list("\t;|,")  # Commas last: cells of the other tables hold them unquoted.
_NEEDS_HEADER = "needs a header that calls the entries' column uid, uri, file, path or url"

_UID, _SUFFIX = "[0-9a-fA-F]{32}", "|".join(map(re.escape, SUFFIXES))
_EXTENSION = r"\.\d?[a-zA-Z]\w+(\?\S*)?"
# A file of an unknown type is an entry too, so that it gets a row which says so.
_ENTRY = re.compile(rf"{_UID}|(?=[^#\0-\x1f][^\0-\x1f]*\Z)([\w+]+://.+|/\w.+|.*{_EXTENSION})")
# A line that has a uid (even a damaged one), a URL or a file name is no title.
_NO_TITLE = re.compile(
    rf'(?i)\b[\da-f]{{28,34}}\b|^[\de.,+]{{8,}}$|(^|[,;|\t])[" ]*\w+://|\S({_SUFFIX})\b'
    rf"|^[^ ,;|\t]+{_EXTENSION}$"
)
# A separator ends an entry here. Any other comma in a line of text is part of a name.
_END_OF_ENTRY = re.compile(rf'(?i)(?:\b{_UID}|{_SUFFIX})[" ]*[,;|]|\t|[,;|][" ]*\w+://')
_SEPARATOR, _COMMENT = re.compile("[,;|\t]"), re.compile(r"^\s*(#|```).*|\s#\s.*")

# "entry", and whatever else a table gives, under lower-case names without punctuation.
Listed = dict[str, Any]
Rows = Iterable[tuple[int, Sequence[Any]]]


def read_list(path: Path, name: str) -> Iterator[Listed]:
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            with pq.ParquetFile(path) as file:
                header = file.schema_arrow.names if len(file.schema_arrow) > 1 else ["uri"]
                batches = ([c.to_pylist() for c in b.columns] for b in file.iter_batches(10_000))
                rows = chain.from_iterable(zip(*batch, strict=True) for batch in batches)
                yield from _read_rows(header, enumerate(rows, 1), "row")
        elif suffix == ".json":
            if not isinstance(entries := json.loads("".join(_decode(path))), list):
                raise ValueError("it must hold a JSON array of uids, paths or URLs")
            yield from _read_rows(["uri"], enumerate(zip(entries), 1), "item")
        else:
            yield from _read_rows(*_find_rows(_decode(path), suffix in (".csv", ".tsv")), "line")
    except json.JSONDecodeError as error:
        raise GlowkitError(f"the list {name} is not valid JSON: {error}") from error
    except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
        raise GlowkitError(f"cannot read the list {name}: {error}") from error


def _read_rows(header: Sequence[str], rows: Rows, unit: str) -> Iterator[Listed]:
    columns = _column_names(header)
    if not (entry_columns := [column for column in ENTRY_COLUMNS if column in columns]):
        raise ValueError(f"it {_NEEDS_HEADER}")
    for number, cells in rows:
        if len(cells) > len(columns) and any(cells):
            raise ValueError(f"line {number} has too many cells: quote any that hold a separator")
        row, entry = dict(zip(columns, cells, strict=False)), ""
        for column in entry_columns:
            entry = entry or str(row.pop(column, None) or "").strip()
        if _ENTRY.fullmatch(entry):
            row.pop("", None)
            row["entry"] = entry
            yield row
        elif any(cells) and _column_names(cells) != columns:  # Joined tables repeat the header.
            raise ValueError(f"{unit} {number}: {entry[:40]!r} is no uid, file or URL")


def _column_names(header: Sequence[Any]) -> list[str]:
    names = (re.sub(r"[\W_]", "", str(cell).lower()) for cell in header)
    return [_SPELLINGS.get(name, name) for name in names]


def _decode(path: Path) -> Iterator[str]:
    with path.open("rb") as raw:
        # ASCII says nothing about the encoding, and may fill the first million lines.
        sample = next((b for b in iter(lambda: raw.read(2**20), b"") if not b.isascii()), b"")
    encoding = chardet.detect(sample, max_bytes=2**20, include_encodings=ENCODINGS)["encoding"]
    if not encoding:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise ValueError(f"line {number} is not in {encoding}: save the list as UTF-8")
            yield line.lstrip("\ufeff")  # Joined files repeat the byte-order mark.


def _find_rows(lines: Iterator[str], is_table: bool) -> tuple[list[str], Rows]:
    """Skips title lines down to the header or the first entry. Returns a header and the rows."""
    for number, line in enumerate(lines, 1):
        text = line.partition(" # ")[0].strip(" \n")
        # The added comma gives a line of one cell a separator too.
        delimiter = _SNIFFER.sniff(f"{text},", "\t;|,").delimiter
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        is_title = not _NO_TITLE.search(text)
        if is_title and set(_column_names(cells)) & set(ENTRY_COLUMNS):
            if len(cells) == 1:
                return cells, _text_rows(lines, number + 1)
            return cells, _table_rows(lines, number + 1, delimiter)
        if (not is_title or number > 1000) and not text.startswith("# "):
            if not is_table or not any(cells[1:]):
                return ["uri"], _text_rows(chain([line], lines), number)
            header = ["uri" if _ENTRY.fullmatch(cell.strip()) else "" for cell in cells]
            # A line above may be a header of other names, whose credits would be lost.
            if number > 1 or header.count("uri") != 1:
                raise ValueError(f"the table at line {number} {_NEEDS_HEADER}")
            return header, _table_rows(chain([line], lines), number, delimiter)
    return ["uri"], []


def _text_rows(lines: Iterator[str], first: int) -> Rows:
    for number, line in enumerate(lines, first):
        text = _COMMENT.sub("", line) if "#" in line or "`" in line else line
        text = text.strip(' \xa0\t\n",;|')
        if _SEPARATOR.search(text) and _END_OF_ENTRY.search(text):
            raise ValueError(f"line {number} holds more than one entry or cell")
        yield number, [text]


def _table_rows(lines: Iterator[str], first: int, delimiter: str) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first
    try:
        for cells in reader:
            if not (cells and cells[0].startswith(("# ", "```"))):
                yield number, [cell.strip() for cell in cells]
            elif any(map(_ENTRY.fullmatch, cells[1:])):
                raise ValueError(f"line {number} may be a comment or a row: remove it, or its '# '")
            number = first + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {number} has an unclosed or stray quote ({error})") from error
