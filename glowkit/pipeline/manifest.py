"""Settle what depends on the whole set of assets: duplicates, fingerprints and splits."""

import itertools
from collections.abc import Iterator

from glowkit.curation_stages.coarse import duplicate_of
from glowkit.geometry.fingerprint import fingerprints, plain_fingerprint
from glowkit.manifests.schemas import Row
from glowkit.manifests.writer import Member
from glowkit.pipeline import columns
from glowkit.pipeline.ledger import Ledger
from glowkit.pipeline.settings import SplitSettings


class Manifest:
    def __init__(self, ledger: Ledger, split: SplitSettings) -> None:
        self._ledger, self._split = ledger, split
        self.members: list[Member] = []
        self._original_of: dict[str, str] = {}
        descriptors = {}
        for content, group in itertools.groupby(
            ledger.rows_by_content(), lambda row: row["content_hash"]
        ):
            # The lowest URI, unless it is a copy that has moved away or could not be had.
            kept, *copies = sorted(group, key=_lacks_a_verdict)
            self._original_of |= {copy["source_uri"]: kept["source_uri"] for copy in copies}
            if kept["status"] == "accepted":
                size = kept["stored_bytes"] + kept["mesh_bytes"]
                self.members.append(Member(kept["asset_id"], kept["render_hash"], size))
            # Millions of rejected shapes would chain unlike accepted ones together.
            if kept["status"] in ("accepted", "pending"):
                descriptors[content] = kept["shape_descriptor"]
        shapes = fingerprints([*descriptors.values()])
        self._fingerprints = dict(zip(descriptors, shapes, strict=True))

    def rows(self) -> Iterator[Row]:
        for row in self._ledger.rows():
            if original := self._original_of.get(row["source_uri"]):
                row.update(columns.of_rejection(duplicate_of(original)))
            if descriptor := row.get("shape_descriptor"):
                shape = self._fingerprints.get(row["content_hash"]) or plain_fingerprint(descriptor)
                row.update(geometry_fingerprint=shape, split=self._split.of(shape))
            yield row


def _lacks_a_verdict(row: Row) -> tuple[bool, bool]:
    is_void = row["status"] == "failed" or row.get("reason") == "duplicate"
    return is_void, row["status"] == "pending"
