"""This run's inputs and rows. They are kept on local disk, since there may be ten million."""

import hashlib
import pickle
import sqlite3
from collections.abc import Iterable, Iterator

from glowkit.manifests.schemas import Row
from glowkit.pipeline.sources.source import Source


class Ledger:
    def __init__(self, seed: int) -> None:
        self._seed = seed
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
        """Numbered, and shuffled, so that the assets done so far foretell the rest."""
        return self._sources("ORDER BY rank")

    def objaverse_inputs(self) -> Iterator[tuple[str, list[Source]]]:
        """By the folder that holds them."""
        self._database.execute("CREATE INDEX IF NOT EXISTS by_root ON inputs (objaverse_root)")
        query = "SELECT DISTINCT objaverse_root FROM inputs WHERE objaverse_root IS NOT NULL"
        for (root,) in self._database.execute(query).fetchall():
            yield root, [source for _, source in self._sources("WHERE objaverse_root = ?", root)]

    def add_earlier(self, row: Row, is_named: bool) -> None:
        values = (row["source_uri"], is_named, pickle.dumps(row))
        self._database.execute("INSERT INTO earlier VALUES (?, ?, ?)", values)

    def earlier(self, uri: str) -> tuple[Row, bool] | None:
        """The last manifest's row, if it was noted, and whether this run's sources name it too."""
        query = "SELECT row, is_named FROM earlier WHERE uri = ?"
        found = self._database.execute(query, (uri,)).fetchone()
        return found and (pickle.loads(found[0]), bool(found[1]))

    def is_named(self, uri: str) -> bool:
        earlier = self.earlier(uri)
        return not earlier or earlier[1]

    def put_row(self, row: Row) -> None:
        values = (row["source_uri"], row.get("content_hash"), pickle.dumps(row))
        self._database.execute("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", values)

    def rows(self) -> Iterator[Row]:
        return self._rows("SELECT row FROM rows ORDER BY uri")

    def rows_by_content(self) -> Iterator[Row]:
        """Those that were read whole: equal contents together, the lowest URI first."""
        return self._rows(
            "SELECT row FROM rows WHERE content_hash IS NOT NULL ORDER BY content_hash, uri"
        )

    def _rows(self, query: str) -> Iterator[Row]:
        return (pickle.loads(row) for (row,) in self._database.execute(query))

    def _sources(self, clause: str, *values: object) -> Iterator[tuple[int, Source]]:
        found = self._database.execute(f"SELECT rowid, source FROM inputs {clause}", values)
        return ((number, Source(*pickle.loads(source))) for number, source in found)
