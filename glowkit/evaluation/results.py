"""An evaluation's results: means with bootstrap intervals, their tables, and the saved files."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.imaging.pictures import encode_jpeg
from glowkit.imaging.sheets import contact_sheet
from glowkit.report import templating

RESAMPLES = 2000
# A column with this suffix holds errors. Its summary is their root mean square.
_RMSE_SUFFIX = "_rmse"
METHOD = "this method"
SCORES_FILE, SUMMARY_FILE, TABLES_FILE = "scores.parquet", "summary.parquet", "results.md"
INTERVALS = f"Brackets hold 95% intervals, from {RESAMPLES:,} bootstrap draws of the assets."
_SHOWN_CASES = 6
_TILE_SIDE = 128

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join([f"## {self.title}\n", *(f"| {' | '.join(line)} |" for line in lines)])


@dataclass(frozen=True)
class Example:
    """One asset on the results page."""

    asset_id: str
    rank: tuple[float, ...]  # Higher is better.
    caption: str
    sheet: str  # A JPEG, in base 64.

    @classmethod
    def of(
        cls, asset_id: str, rank: tuple[float, ...], caption: str, rows: list[list[Floats]]
    ) -> Self:
        jpeg = encode_jpeg(contact_sheet(rows, _TILE_SIDE))
        return cls(asset_id, rank, caption, b64encode(jpeg).decode())


@dataclass(frozen=True)
class Evaluation:
    """The result of `glowkit evaluate`."""

    title: str
    scores: pd.DataFrame = field(repr=False)  # A row for each asset.
    baselines: pd.DataFrame = field(repr=False)  # A row for each trivial `method` and asset.
    summary: pd.DataFrame = field(repr=False)  # A row for each `method` and `metric`.
    tables: list[Table] = field(repr=False)
    notes: list[str]
    examples: list[Example] = field(repr=False)
    legend: str = field(repr=False)  # What the examples' sheets show.

    def value(self, metric: str, method: str = METHOD) -> float:
        """The summary's value of a metric, for the scored method or for a trivial one."""
        return float(self.summary.set_index(["method", "metric"]).loc[(method, metric), "value"])

    def markdown(self) -> str:
        notes = "\n".join(f"- {note}" for note in self.notes)
        return "\n\n".join([f"# {self.title}", notes, *map(Table.markdown, self.tables)]) + "\n"

    def save(self, out: Path, record: dict[str, Any]) -> None:
        """`record` says what was scored and how. The Markdown file is written last."""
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


def estimate(values: Floats, metric: str = "") -> dict[str, float]:
    """The mean over assets that have a value, and its 95% percentile-bootstrap interval."""
    values = np.asarray(values, float)
    values, power = values[~np.isnan(values)], 2 if metric.endswith(_RMSE_SUFFIX) else 1
    if not len(values):
        return {"value": np.nan, "low": np.nan, "high": np.nan, "assets": 0}
    random, powers = np.random.default_rng(0), values**power
    means = [random.choice(powers, len(powers)).mean() for _ in range(RESAMPLES)]
    value, low, high = np.array([powers.mean(), *np.percentile(means, [2.5, 97.5])]) ** (1 / power)
    return {"value": value, "low": low, "high": high, "assets": len(values)}


def summarised(scores: Mapping[str, pd.DataFrame], metrics: Sequence[str]) -> list[Row]:
    """A summary row for each method and each of the metrics that it has."""
    return [
        {"method": method, "metric": metric} | estimate(table[metric].to_numpy(), metric)
        for method, table in scores.items()
        for metric in metrics
        if metric in table and table[metric].notna().any()
    ]


def format_estimate(row: Mapping[str, Any], metric: str) -> str:
    """Formats a summary row, as in "21.3 (20.1 to 22.6)"."""
    digits = 1 if metric.endswith(("psnr", "fid")) else 3
    value, low, high = (f"{row[name]:z.{digits}f}" for name in ("value", "low", "high"))
    return value if np.isnan(row["low"]) else f"{value} ({low} to {high})"


def table_of(
    title: str, summary: pd.DataFrame, labels: Mapping[str, str], unavailable: Sequence[str] = ()
) -> Table:
    """A line for each metric, and a column for each method that has any of them."""
    known = {(row["method"], row["metric"]): row for row in summary.to_dict("records")}
    methods = list(dict.fromkeys(method for method, metric in known if metric in labels))

    def cell(method: str, metric: str) -> str:
        if (method, metric) in known:
            return format_estimate(known[method, metric], metric)
        return "unavailable" if metric in unavailable else "-"

    rows = [[label, *(cell(each, metric) for each in methods)] for metric, label in labels.items()]
    return Table(title, ["", *methods], rows)
