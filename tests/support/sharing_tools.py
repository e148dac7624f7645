"""Datasets with more rows, and odder text, than a quick curation gives."""

import shutil
from pathlib import Path

from glowkit.manifests.manifest import manifest_batches, read_shard_index, write_manifest

MARKUP = '</script><img src=x onerror="window.ran=1"> `|` {{ 7*7 }} é😀'
FORMULA = "=1+1"
OTHER_ROWS = 1300


def copy_of(dataset_folder, target):
    """The dataset alone, without what a report adds."""
    added = shutil.ignore_patterns("report*", "previews", "README.md", "credits.csv", "work")
    return Path(shutil.copytree(dataset_folder, target, ignore=added))


def edit_manifest(folder, edit):
    rows = [row for batch in manifest_batches(str(folder)) for row in batch.to_pylist()]
    write_manifest(str(folder), edit(rows), read_shard_index(str(folder)))


def varied_rows(rows):
    rows = sorted(rows, key=lambda row: row["asset_id"])
    for row, split in zip(rows, ["train", "train", "train", "test"], strict=True):
        row.update(split=split, tags=["neon"], categories=["furniture-home"])
    rows[0].update(title=MARKUP, author=MARKUP, license=MARKUP, url="javascript:window.ran=1")
    rows[0].update(tags=["neon", "neon", MARKUP, "__proto__"], categories=[MARKUP])
    rows[1].update(title=FORMULA, url="https://example.org/lamp")
    return [*map(other_row, range(OTHER_ROWS)), *rows]


def other_row(number):
    verdicts = [
        ("rejected", "emission", "no_emission"),
        ("rejected", "coarse", "too_few_vertices"),
        ("failed", "coarse", "unreadable"),
    ]
    status, stage, reason = verdicts[number % 3]
    return {
        "asset_id": f"other{number}",
        "source_uri": f"/assets/{number:04}.glb",
        "origin": "file",
        "status": status,
        "stage": stage,
        "reason": reason,
        "detail": MARKUP,
        "license": ["by", "cc0", None, "by"][number % 4],
        "tags": [f"tag{number % 7}", "neon"][: number % 5],
        "categories": [],
        "valid_strengths": [],
        "vertex_count": 8 if reason == "too_few_vertices" else 500,
        "worker_seconds": 0.01,
    }
