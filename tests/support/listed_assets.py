"""Curate a folder whose assets are listed in a table, with their expected verdicts."""

import csv
from pathlib import Path

import glowkit

CASES = Path(__file__).resolve().parents[1] / "data" / "cases"


def curate_listed(folder, table, out, resolution, samples, only=None):
    """The dataset, and each row of `table` with its manifest row."""
    with (folder / table).open(encoding="utf-8") as file:
        listed = {
            row["name"]: row for row in csv.DictReader(file) if not only or row["name"] in only
        }
    sources = [folder / name for name in only] if only else folder
    settings = {"render": {"resolution": resolution, "samples": samples}, "workers": {"inspect": 1}}
    dataset = glowkit.curate(sources, out, settings, progress=False)
    rows = dataset.manifest.fillna({"reason": ""}).set_index("source_uri")
    assert len(rows) == len(listed)
    return dataset, {n: (row, rows.loc[str(folder / row["file"])]) for n, row in listed.items()}
