"""What an evaluation found, and the files that it is saved as."""

import json
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.evaluation.summary import RESAMPLES, Table
from glowkit.imaging.pictures import encode_jpeg, to_image
from glowkit.report import templating

METHOD = "this method"
SCORES_FILE, SUMMARY_FILE, TABLES_FILE = "scores.parquet", "summary.parquet", "results.md"
INTERVALS = f"Brackets hold 95% intervals, from {RESAMPLES:,} bootstrap draws of the assets."
_SHOWN_CASES = 6
_TILE_SIDE = 128


@dataclass(frozen=True)
class Example:
    asset_id: str
    rank: tuple[float, ...]  # higher is better
    caption: str
    sheet: str  # a JPEG, in base 64


@dataclass(frozen=True)
class Evaluation:
    title: str
    scores: pd.DataFrame = field(repr=False)  # a row for each asset
    baselines: pd.DataFrame = field(repr=False)  # for each trivial `method` and asset
    summary: pd.DataFrame = field(repr=False)  # for each `method` and `metric`
    tables: list[Table] = field(repr=False)
    notes: list[str]
    examples: list[Example] = field(repr=False)
    legend: str = field(repr=False)  # of the examples' sheets

    def value(self, metric: str, method: str = METHOD) -> float:
        return float(self.summary.set_index(["method", "metric"]).loc[(method, metric), "value"])

    def markdown(self) -> str:
        notes = "\n".join(f"- {note}" for note in self.notes)
        return "\n\n".join([f"# {self.title}", notes, *map(Table.markdown, self.tables)]) + "\n"

    def save(self, out: Path, record: dict[str, Any]) -> None:
        """`record` says what was scored, and how. The table appears last."""
        contents = {
            SCORES_FILE: self.scores.to_parquet(),
            "baselines.parquet": self.baselines.to_parquet(),
            SUMMARY_FILE: self.summary.to_parquet(),
            "evaluation.json": json.dumps(record, indent=2).encode(),
            "results.html": self._page().encode(errors="backslashreplace"),
            TABLES_FILE: self.markdown().encode(errors="backslashreplace"),
        }
        for name, content in contents.items():
            files.write_bytes(str(out / name), content)

    def _page(self) -> str:
        ranked = sorted(self.examples, key=lambda example: example.rank, reverse=True)
        count = min(_SHOWN_CASES, -(-len(ranked) // 2))
        sides = {"Best": ranked[:count], "Worst": ranked[count:][::-1][:count]}
        return templating.render("glowkit.evaluation", "results.html", evaluation=self, sides=sides)


def sheet(rows: list[list[Floats]]) -> str:
    """Of square (side, side, 3) pictures."""
    size = _TILE_SIDE, _TILE_SIDE
    tiles = [[np.asarray(to_image(each).resize(size)) for each in row] for row in rows]
    whole = to_image(np.vstack([np.hstack(row) for row in tiles]) / 255)
    return b64encode(encode_jpeg(whole)).decode()
