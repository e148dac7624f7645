"""Keep renders as loose files while a run goes on, and publish the accepted ones as shards."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from glowkit.manifests.folder import PARTIAL_SUFFIX, StoredRender, writing
from glowkit.manifests.rows import Row
from glowkit.manifests.schemas import MANIFEST, MANIFEST_FILE, SHARD_TABLES, storable

WORK_FOLDER = "work"
SHARD_BYTES = 512 * 2**20


def write_render(target: StoredRender, tables: dict[str, pa.Table]) -> None:
    for name, table in tables.items():
        with writing(target.path(name)) as file:
            pq.write_table(table, file, compression="zstd", write_statistics=False)


class RenderStore:
    """Finds a render by its hash, whether it is loose or in a shard."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        manifest = folder / MANIFEST_FILE
        self.published_rows: list[Row] = (
            pq.read_table(manifest).to_pylist() if manifest.exists() else []
        )
        self._sharded = {row["render_hash"]: row for row in self.published_rows if row["shard"]}

    def locate(self, render_hash: str) -> StoredRender:
        """Where the render is, or else where to write it."""
        if row := self._sharded.get(render_hash):
            stored = StoredRender(self._folder, row["shard"], row["shard_row_group"])
            if stored.exists():
                return stored
        return self._loose(render_hash)

    def publish(self, rows: Sequence[Row]) -> None:
        """Writes the manifest, and makes the shards hold exactly its accepted assets.

        Nothing is deleted until the new manifest is in place, so a crash loses nothing.
        """
        accepted = {row["render_hash"]: row for row in rows if row["status"] == "accepted"}
        for row in rows:
            row.update(shard=None, shard_row_group=None)
        self._keep_unchanged_shards(accepted)
        for batch in self._batches([row for row in accepted.values() if not row["shard"]]):
            self._write_shard(batch)
        for render_hash in self._sharded.keys() - accepted.keys():
            self._unshard(render_hash)

        manifest = pa.Table.from_pylist([_storable_row(row) for row in rows], MANIFEST)
        with writing(self._folder / MANIFEST_FILE) as file:
            pq.write_table(manifest, file, compression="zstd")

        shards = {row["shard"] for row in accepted.values()}
        for table in SHARD_TABLES:
            (self._folder / table).mkdir(exist_ok=True)
            for path in (self._folder / table).glob("shard-*.parquet"):
                if path.name not in shards:
                    path.unlink()
            for render_hash in accepted:
                self._loose(render_hash).path(table).unlink(missing_ok=True)
        for partial in self._folder.rglob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()

    def _loose(self, render_hash: str) -> StoredRender:
        return StoredRender(self._folder / WORK_FOLDER, f"{render_hash}.parquet")

    def _keep_unchanged_shards(self, accepted: dict[str, Row]) -> None:
        by_shard = defaultdict(list)
        for old in self._sharded.values():
            by_shard[old["shard"]].append(old)
        for shard, members in by_shard.items():
            if StoredRender(self._folder, shard).exists() and all(
                accepted.get(old["render_hash"], {}).get("asset_id") == old["asset_id"]
                for old in members
            ):
                for old in members:
                    row = accepted[old["render_hash"]]
                    row.update(shard=shard, shard_row_group=old["shard_row_group"])

    def _batches(self, rows: Sequence[Row]) -> Iterator[list[Row]]:
        batch: list[Row] = []
        size = 0
        for row in rows:
            stored = self.locate(row["render_hash"])
            size += (
                pq.read_metadata(stored.path("views")).row_group(stored.row_group).total_byte_size
            )
            batch.append(row)
            if size >= SHARD_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _write_shard(self, rows: Sequence[Row]) -> None:
        # Named by content, so a new shard never replaces one that the old manifest points to.
        members = " ".join(row["asset_id"] + row["render_hash"] for row in rows)
        shard = f"shard-{hashlib.sha256(members.encode()).hexdigest()[:16]}.parquet"
        sources = [self.locate(row["render_hash"]) for row in rows]
        for table, schema in SHARD_TABLES.items():
            with (
                writing(self._folder / table / shard) as file,
                pq.ParquetWriter(
                    file,
                    schema,
                    compression="zstd",
                    use_dictionary=False,
                    write_statistics=["asset_id"],
                ) as writer,
            ):
                for row, source in zip(rows, sources, strict=True):
                    stored = source.read(table)
                    ids = pa.repeat(row["asset_id"], len(stored))
                    writer.write_table(stored.set_column(0, "asset_id", ids))
        for row_group, row in enumerate(rows):
            row.update(shard=shard, shard_row_group=row_group)

    def _unshard(self, render_hash: str) -> None:
        """An asset that is no longer accepted keeps its render, in case it is accepted again."""
        stored = self.locate(render_hash)
        if stored.exists():
            tables = {table: stored.read(table) for table in SHARD_TABLES}
            write_render(self._loose(render_hash), tables)


def _storable_row(row: Row) -> Row:
    return {key: storable(value) if isinstance(value, str) else value for key, value in row.items()}
