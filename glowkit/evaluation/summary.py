"""From a row for each asset to means with intervals, and tables of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glowkit.core.arrays import Floats

RESAMPLES = 2000
# Columns that end so hold an error, which is summed up as a root mean square.
_ROOTED = "_rmse"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join([f"## {self.title}\n", *(f"| {' | '.join(line)} |" for line in lines)])


def estimate(values: Floats, metric: str = "") -> dict[str, float]:
    """The mean over assets that have a value, and its 95% percentile-bootstrap interval."""
    values = np.asarray(values, float)
    values, power = values[~np.isnan(values)], 2 if metric.endswith(_ROOTED) else 1
    if not len(values):
        return {"value": np.nan, "low": np.nan, "high": np.nan, "assets": 0}
    random, powers = np.random.default_rng(0), values**power
    means = [random.choice(powers, len(powers)).mean() for _ in range(RESAMPLES)]
    value, low, high = np.array([powers.mean(), *np.percentile(means, [2.5, 97.5])]) ** (1 / power)
    return {"value": value, "low": low, "high": high, "assets": len(values)}


def summarised(scores: Mapping[str, pd.DataFrame], metrics: Sequence[str]) -> list[dict]:
    """A row for each method and each of the metrics that it has."""
    return [
        {"method": method, "metric": metric} | estimate(table[metric].to_numpy(), metric)
        for method, table in scores.items()
        for metric in metrics
        if metric in table and table[metric].notna().any()
    ]


def figure(row: Mapping[str, Any], metric: str) -> str:
    """As in "21.3 (20.1 to 22.6)"."""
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
            return figure(known[method, metric], metric)
        return "unavailable" if metric in unavailable else "-"

    rows = [[label, *(cell(each, metric) for each in methods)] for metric, label in labels.items()]
    return Table(title, ["", *methods], rows)
