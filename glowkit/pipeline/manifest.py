"""Settle what depends on the whole set of assets: duplicates, fingerprints and splits."""

import itertools
from array import array
from collections.abc import Iterator

import numpy as np

from glowkit.curation_stages.coarse import duplicate_of
from glowkit.geometry.fingerprint import fingerprints
from glowkit.manifests.schemas import Row
from glowkit.manifests.store import Member
from glowkit.pipeline import columns
from glowkit.pipeline.ledger import Ledger
from glowkit.pipeline.settings import SplitSettings


class Manifest:
    def __init__(self, ledger: Ledger, split: SplitSettings) -> None:
        self._ledger, self._split = ledger, split
        self.members: list[Member] = []
        self._original_of: dict[str, str] = {}
        shaped, descriptors = [], array("d")
        for content, group in itertools.groupby(
            ledger.rows_by_content(), lambda row: row["content_hash"]
        ):
            kept, *copies = group
            self._original_of |= {copy["source_uri"]: kept["source_uri"] for copy in copies}
            if kept["status"] == "accepted":
                size = kept["stored_bytes"] + kept["mesh_bytes"]
                self.members.append(Member(kept["asset_id"], kept["render_hash"], size))
            if kept.get("shape_descriptor"):
                shaped.append(content)
                descriptors.extend(kept["shape_descriptor"])
        shapes = fingerprints(np.reshape(descriptors, (len(shaped), -1)).tolist()) if shaped else []
        self._fingerprints = dict(zip(shaped, shapes, strict=True))

    def rows(self) -> Iterator[Row]:
        for row in self._ledger.rows():
            if original := self._original_of.get(row["source_uri"]):
                row.update(columns.of_rejection(duplicate_of(original)))
            if fingerprint := self._fingerprints.get(row.get("content_hash", "")):
                row.update(geometry_fingerprint=fingerprint, split=self._split.of(fingerprint))
            yield row
