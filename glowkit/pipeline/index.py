"""The run's index: its inputs and their rows, on local disk, since there may be ten million."""

import hashlib
import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pyarrow as pa
from tqdm import tqdm

from glowkit.core.errors import GlowkitError
from glowkit.curation_stages.candidate import AssetRow, Source
from glowkit.manifests.manifest import manifest_batches
from glowkit.pipeline.sources.catalogue import Catalogue
from glowkit.pipeline.sources.licenses import is_allowed


class RunIndex:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        # The stages and the stages' columns that any row has. Old rows may bring their own.
        self.stages: set[str | None] = set()
        self.stage_columns: set[str] = set()
        # With no name, SQLite uses a private temporary file that vanishes even on kill -9.
        self._database = sqlite3.connect("")
        self._database.executescript("""
            CREATE TABLE inputs (uri PRIMARY KEY, rank, objaverse_root, source);
            CREATE TABLE rows (uri PRIMARY KEY, content_hash, row);
            CREATE TABLE earlier (uri PRIMARY KEY, is_named, row);
        """)

    def close(self) -> None:
        self._database.close()

    def add_inputs(self, sources: Iterable[Source]) -> None:
        """A URI is taken once, however many sources name it."""
        self._database.executemany(
            "INSERT OR IGNORE INTO inputs VALUES (?, ?, ?, ?)",
            (
                (
                    source.uri,
                    hashlib.sha256(f"{self._seed} {source.asset_id}".encode()).digest()[:8],
                    source.root if source.origin == "objaverse" and source.root else None,
                    pickle.dumps(tuple(source)),
                )
                for source in sources
            ),
        )

    def remove_inputs(self, uris: Iterable[str]) -> None:
        self._database.executemany("DELETE FROM inputs WHERE uri = ?", zip(uris))

    def keep_sample(self, count: int) -> None:
        """A larger `count` keeps a smaller one's choices, so their work is not repeated."""
        self._database.execute(
            "DELETE FROM inputs WHERE uri NOT IN (SELECT uri FROM inputs ORDER BY rank LIMIT ?)",
            (count,),
        )

    def input_count(self) -> int:
        return self._database.execute("SELECT count(*) FROM inputs").fetchone()[0]

    def has_input(self, uri: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM inputs WHERE uri = ?", (uri,)).fetchone())

    def input(self, number: int) -> Source:
        return next(self._sources("WHERE rowid = ?", number))[1]

    def inputs(self) -> Iterator[tuple[int, Source]]:
        """Yields them numbered and shuffled, so that the time left can be estimated."""
        return self._sources("ORDER BY rank")

    def objaverse_inputs(self) -> Iterator[tuple[str, list[Source]]]:
        """Yields Objaverse's inputs by folder, since each folder has its own metadata file."""
        self._database.execute("CREATE INDEX IF NOT EXISTS by_root ON inputs (objaverse_root)")
        query = "SELECT DISTINCT objaverse_root FROM inputs WHERE objaverse_root IS NOT NULL"
        for (root,) in self._database.execute(query).fetchall():
            yield root, [source for _, source in self._sources("WHERE objaverse_root = ?", root)]

    def add_earlier(self, row: AssetRow, is_named: bool) -> None:
        values = (row.source_uri, is_named, _packed(row))
        self._database.execute("INSERT INTO earlier VALUES (?, ?, ?)", values)

    def earlier(self, uri: str) -> tuple[AssetRow, bool] | None:
        """The row that `add_earlier` was given, and whether this run's sources name its URI."""
        query = "SELECT row, is_named FROM earlier WHERE uri = ?"
        found = self._database.execute(query, (uri,)).fetchone()
        return found and (AssetRow(*pickle.loads(found[0])), bool(found[1]))

    def is_named(self, uri: str) -> bool:
        earlier = self.earlier(uri)
        return not earlier or earlier[1]

    def put_row(self, row: AssetRow) -> None:
        self.stages.add(row.stage)
        self.stage_columns.update(row.stage_columns)
        values = (row.source_uri, row.content_hash, _packed(row))
        self._database.execute("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", values)

    def rows(self) -> Iterator[AssetRow]:
        return self._rows("SELECT row FROM rows ORDER BY uri")

    def rows_by_content(self) -> Iterator[AssetRow]:
        """Yields the rows that have a content hash, sorted by it and then by URI."""
        return self._rows(
            "SELECT row FROM rows WHERE content_hash IS NOT NULL ORDER BY content_hash, uri"
        )

    def _rows(self, query: str) -> Iterator[AssetRow]:
        return (AssetRow(*pickle.loads(row)) for (row,) in self._database.execute(query))

    def _sources(self, clause: str, *values: object) -> Iterator[tuple[int, Source]]:
        found = self._database.execute(f"SELECT rowid, source FROM inputs {clause}", values)
        return ((number, Source(*pickle.loads(source))) for number, source in found)


def take_sources(
    index: RunIndex,
    catalogue: Catalogue,
    names: Iterable[str | Path],
    licenses: tuple[str, ...],
    limit: int | None,
    progress: bool,
) -> int:
    """Adds the sources, filtered and sampled. Returns their number before sampling."""
    sources = (source for name in names for source in catalogue.expand(name))
    with tqdm(sources, "listing", unit=" assets", delay=2, disable=not progress) as listed:
        index.add_inputs(source for source in listed if _may_be_allowed(source, licenses))
    # Objaverse's metadata is large, so a sample reads only its own share unless it has to.
    if licenses:
        _add_objaverse_metadata(index, catalogue, licenses, progress)
    if not (population := index.input_count()):
        raise GlowkitError("no asset has one of those licenses" if licenses else "no source given")
    if limit:
        index.keep_sample(limit)
    if not licenses:
        _add_objaverse_metadata(index, catalogue, licenses, progress)
    return population


def take_earlier_rows(
    index: RunIndex,
    catalogue: Catalogue,
    folder: str,
    is_pilot: bool,
    column_types: Mapping[str, pa.DataType],
) -> dict[str, pa.DataType]:
    """Adds the dataset's rows as inputs, so that one set of settings holds for all of it.

    A pilot leaves the rows outside its sample as they are, since judging them may take work.
    Returns the types of the columns that those rows have.
    """
    kept: dict[str, pa.DataType] = {}
    for stored in manifest_batches(folder):
        # A stage may have changed the type of its column, and the old values would not fit.
        kept = {
            name: kind
            for name, kind in zip(stored.schema.names, stored.schema.types, strict=True)
            if column_types.get(name, kind) == kind
        }
        batch = stored.select(list(kept))
        named = [index.has_input(uri) for uri in batch["source_uri"].to_pylist()]
        statuses = batch["status"].to_pylist()
        for place, (is_named, status) in enumerate(zip(named, statuses, strict=True)):
            if status == "accepted" or not is_named:
                row = AssetRow.from_dict(batch.slice(place, 1).to_pylist()[0])
                index.add_earlier(row, is_named)
                if is_pilot and not is_named:
                    index.put_row(row)
                else:
                    index.add_inputs([catalogue.source_of(row)])
    return kept


def _packed(row: AssetRow) -> bytes:
    return pickle.dumps(tuple(vars(row).values()))


def _may_be_allowed(source: Source, licenses: tuple[str, ...]) -> bool:
    """A source with no listed licence stays for now, because its file may state one."""
    listed = (source.metadata or {}).get("license")
    return not listed or is_allowed(listed, licenses)


def _add_objaverse_metadata(
    index: RunIndex, catalogue: Catalogue, licenses: tuple[str, ...], progress: bool
) -> None:
    folders = index.objaverse_inputs()
    for root, sources in tqdm(folders, "metadata", unit=" files", delay=2, disable=not progress):
        records = catalogue.objaverse.metadata(root)
        described = (
            source._replace(metadata=(source.metadata or {}) | records.get(source.asset_id, {}))
            for source in sources
        )
        index.remove_inputs(source.uri for source in sources)
        index.add_inputs(source for source in described if _may_be_allowed(source, licenses))
