"""Keep renders as loose files during a run, and publish the accepted ones as shards."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glowkit.core import files
from glowkit.manifests.manifest import manifest_batches, read_shard_index, write_manifest
from glowkit.manifests.schemas import SHARD_TABLES, WORK_FOLDER, Row
from glowkit.manifests.stored_render import ShardIndex, StoredRender, locate_renders, write_render

SHARD_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Member:
    """An accepted asset that belongs in a shard."""

    asset_id: str
    render_hash: str
    stored_bytes: int


class RenderStore:
    """Finds a render by its hash, whether it is loose or in a shard."""

    def __init__(self, folder: str) -> None:
        self._folder, self._work = folder, f"{folder}/{WORK_FOLDER}"
        complete = _complete_pairs(folder)
        self._shards = {
            name: hashes for name, hashes in read_shard_index(folder).items() if name in complete
        }
        self._sharded = locate_renders(folder, self._shards)
        self._loose_at_start = _complete_pairs(self._work)

    def locate(self, render_hash: str) -> StoredRender:
        """Returns where the render is, or where to write it if it does not exist."""
        return self._sharded.get(render_hash) or self._loose(render_hash)

    def had(self, render_hash: str) -> bool:
        """Whether the render existed when this run began."""
        loose = self._loose(render_hash).file_name in self._loose_at_start
        return loose or render_hash in self._sharded

    def publish(
        self,
        rows: Iterable[Row],
        members: Sequence[Member],
        run_all: Callable[[list[Callable[[], None]]], None],
        extra_columns: Mapping[str, pa.DataType] | None = None,
    ) -> None:
        """Writes the manifest, and makes the shards hold exactly `members`.

        `run_all` runs the copying jobs, on any machines. Nothing is deleted until the new
        manifest is in place, so a crash loses nothing. `extra_columns` are those of users' stages.
        """
        accepted = {member.render_hash: member for member in members}
        shards = self._shards_to_keep(accepted)
        kept = {render_hash for hashes in shards.values() for render_hash in hashes}
        copies: list[Callable[[], None]] = []
        for batch in _batches(member for member in members if member.render_hash not in kept):
            name = _shard_name(batch)
            shards[name] = [member.render_hash for member in batch]
            sources = {member.asset_id: self.locate(member.render_hash) for member in batch}
            copies.append(partial(_write_shard, StoredRender(self._folder, name), sources))
        # An asset that is no longer accepted keeps its render, in case it is accepted again.
        for render_hash in self._sharded.keys() - accepted.keys():
            copies.append(partial(_copy, self._sharded[render_hash], self._loose(render_hash)))
        run_all(copies)
        write_manifest(self._folder, rows, shards, extra_columns)

        now_sharded = {self._loose(render_hash).file_name for render_hash in accepted}
        for table in SHARD_TABLES:
            files.make_folder(f"{self._folder}/{table}")  # A table with no shards opens as empty.
            for name in files.names_in(f"{self._folder}/{table}"):
                if name.startswith("shard-") and name not in shards:
                    files.remove(f"{self._folder}/{table}/{name}")
            for name in now_sharded.intersection(files.names_in(f"{self._work}/{table}")):
                files.remove(f"{self._work}/{table}/{name}")
            files.remove_partials(f"{self._folder}/{table}")
            files.remove_partials(f"{self._work}/{table}")
        files.remove_partials(f"{self._folder}/manifest")

    def _loose(self, render_hash: str) -> StoredRender:
        return StoredRender(self._work, f"{render_hash}.parquet")

    def _shards_to_keep(self, accepted: Mapping[str, Member]) -> ShardIndex:
        """The shards whose assets are all still accepted. Small ones are merged with new assets."""
        ids_inside: dict[str, str] = {}
        for batch in manifest_batches(self._folder, ["status", "render_hash", "asset_id"]):
            rows = batch.filter(pc.field("status") == "accepted").to_pylist()
            ids_inside |= {row["render_hash"]: row["asset_id"] for row in rows}
        unchanged = {
            name: hashes
            for name, hashes in self._shards.items()
            if all(key in accepted and accepted[key].asset_id == ids_inside[key] for key in hashes)
        }
        if sum(map(len, unchanged.values())) == len(accepted):
            return unchanged
        return {
            name: hashes
            for name, hashes in unchanged.items()
            if sum(accepted[key].stored_bytes for key in hashes) >= SHARD_BYTES / 2
        }


def _complete_pairs(folder: str) -> set[str]:
    return set.intersection(*(set(files.names_in(f"{folder}/{table}")) for table in SHARD_TABLES))


def _batches(members: Iterable[Member]) -> Iterator[list[Member]]:
    batch: list[Member] = []
    size = 0
    # An id is a hash, so sorting by id makes every shard a random sample of the dataset.
    for member in sorted(members, key=lambda member: member.asset_id):
        batch.append(member)
        size += member.stored_bytes
        if size >= SHARD_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _shard_name(members: Sequence[Member]) -> str:
    """The name is a hash of the content, so a new shard never overwrites a different one."""
    content = " ".join(member.asset_id + member.render_hash for member in members)
    return f"shard-{hashlib.sha256(content.encode()).hexdigest()[:16]}.parquet"


def _write_shard(target: StoredRender, sources: Mapping[str, StoredRender]) -> None:
    if target.exists():
        return  # An earlier run wrote it, and was stopped while publishing.
    for table, schema in SHARD_TABLES.items():
        with (
            files.writing(target.location(table)) as file,
            pq.ParquetWriter(
                file,
                schema,
                compression="zstd",
                use_dictionary=False,
                write_statistics=["asset_id"],
            ) as writer,
        ):
            for asset_id, source in sources.items():
                rows = source.read(table, schema.names)
                writer.write_table(rows.set_column(0, "asset_id", pa.repeat(asset_id, len(rows))))


def _copy(source: StoredRender, target: StoredRender) -> None:
    write_render(target, {table: source.read(table) for table in SHARD_TABLES})
