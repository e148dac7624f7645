"""Settle what depends on the whole set of assets: earlier rows, duplicates and splits."""

from collections.abc import Sequence

from glowkit.curation_stages.coarse import find_duplicates
from glowkit.geometry.fingerprint import fingerprints
from glowkit.manifests.rows import Row
from glowkit.pipeline.examiner import rejected
from glowkit.pipeline.settings import SplitSettings


def complete_manifest(
    examined: Sequence[Row], earlier: Sequence[Row], split: SplitSettings
) -> list[Row]:
    rows = {row["source_uri"]: dict(row) for row in earlier}
    for row in examined:
        old = rows.get(row["source_uri"], {})
        # Stopping early with `until` must not undo what a longer run found.
        if not (
            row["status"] == "pending"
            and old.get("status") == "accepted"
            and old["content_hash"] == row["content_hash"]
        ):
            rows[row["source_uri"]] = row

    hashed = [(uri, row["content_hash"]) for uri, row in rows.items() if row.get("content_hash")]
    for uri, rejection in find_duplicates(hashed).items():
        rows[uri].update(rejected(rejection), valid_strengths=None, reference_views=None)

    shaped = [row for row in rows.values() if row.get("shape_descriptor")]
    shapes = fingerprints([row["shape_descriptor"] for row in shaped])
    for row, fingerprint in zip(shaped, shapes, strict=True):
        row.update(geometry_fingerprint=fingerprint, split=split.of(fingerprint))
    for row in rows.values():
        for column in ("valid_strengths", "reference_views"):
            row[column] = row.get(column) or []
    return [rows[uri] for uri in sorted(rows)]
