"""Settle what depends on the whole set of assets: duplicates, fingerprints and splits."""

import itertools
from collections.abc import Iterator

from glowkit.curation_stages.candidate import AssetRow
from glowkit.geometry.fingerprint import fingerprints, plain_fingerprint
from glowkit.manifests.writer import Member
from glowkit.pipeline.index import RunIndex
from glowkit.pipeline.settings import SplitSettings


class FinalRows:
    """The rows of the manifest, and the accepted assets that its shards must hold."""

    def __init__(self, index: RunIndex, split: SplitSettings, first_stage: str) -> None:
        self._index, self._split, self._first_stage = index, split, first_stage
        self.members: list[Member] = []
        self._original_of: dict[str, str] = {}
        descriptors = {}
        for content, rows in itertools.groupby(index.rows_by_content(), lambda it: it.content_hash):
            # The lowest URI is the original, unless that copy has moved away or has failed.
            kept, *copies = sorted(rows, key=_lacks_a_verdict)
            self._original_of |= {copy.source_uri: kept.source_uri for copy in copies}
            if kept.status == "accepted":
                assert kept.render_hash and kept.stored_bytes and kept.mesh_bytes
                size = kept.stored_bytes + kept.mesh_bytes
                self.members.append(Member(kept.asset_id, kept.render_hash, size))
            # Millions of rejected shapes would chain unlike accepted ones together.
            if kept.status in ("accepted", "pending") and kept.shape_descriptor:
                descriptors[content] = kept.shape_descriptor
        shapes = fingerprints([*descriptors.values()])
        self._fingerprints = dict(zip(descriptors, shapes, strict=True))

    def __iter__(self) -> Iterator[AssetRow]:
        for row in self._index.rows():
            if original := self._original_of.get(row.source_uri):
                row.end("rejected", self._first_stage, "duplicate", f"same content as {original}")
            if descriptor := row.shape_descriptor:
                shape = self._fingerprints.get(row.content_hash) or plain_fingerprint(descriptor)
                row.geometry_fingerprint, row.split = shape, self._split.of(shape)
            yield row


def _lacks_a_verdict(row: AssetRow) -> tuple[bool, bool]:
    return row.status == "failed" or row.reason == "duplicate", row.status == "pending"
