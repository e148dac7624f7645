"""The numbers behind the page's charts. The template draws them, so they need no script."""

import math
from collections import Counter, defaultdict, deque
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glowkit.curation_stages.luminous import STRENGTHS
from glowkit.manifests.manifest import manifest_batches
from glowkit.report.funnel import Funnel

# Values beyond the ends are counted in the outer bins.
AREA_EDGES = np.logspace(-4, 0, 33)
PEAK_EDGES = np.logspace(-2, 2, 17) * 1.0001  # A peak of exactly 1 is not above 1.


class Bin(NamedTuple):
    low: float
    high: float
    accepted: int
    others: int

    @property
    def assets(self) -> int:
        return self.accepted + self.others


class Word(NamedTuple):
    text: str
    assets: int
    weight: float  # from 0 for the rarest to 1 for the commonest


def histogram(folder: str, column: str, edges: np.ndarray, zeros: bool) -> list[Bin]:
    """Of all the assets that have this measurement."""
    counts = np.zeros((2, len(edges) - 1), int)
    for batch in manifest_batches(folder, ["status", column]):
        values = batch[column].to_numpy(zero_copy_only=False)
        is_counted = values >= 0 if zeros else values > 0
        is_accepted = pc.equal(batch["status"], "accepted").to_numpy(zero_copy_only=False)
        for total, chosen in zip(counts, (is_accepted, ~is_accepted), strict=True):
            total += np.histogram(values[chosen & is_counted].clip(edges[0], edges[-1]), edges)[0]
    return [*map(Bin, edges[:-1].tolist(), edges[1:].tolist(), *counts.tolist())]


def place_of_area(ratio: float) -> float:
    """From 0 at the left of the histogram to 1 at its right."""
    return float(np.interp(math.log(ratio or 1e-12), np.log(AREA_EDGES[[0, -1]]), [0, 1]))


def strengths(accepted: pa.Table) -> list[tuple[float, int]]:
    counts = Counter(pc.list_flatten(accepted["valid_strengths"]).to_pylist())
    return [(strength, counts[strength]) for strength in STRENGTHS]


def cloud(commonest: list[tuple[str, int]]) -> list[Word]:
    """With the commonest in the middle."""
    words: deque[Word] = deque()
    for rank, (text, count) in enumerate(commonest):
        most, least = math.sqrt(commonest[0][1]), math.sqrt(commonest[-1][1])
        weight = (math.sqrt(count) - least) / (most - least) if most > least else 0.3
        (words.append if rank % 2 else words.appendleft)(Word(text, count, weight))
    return list(words)


def time_by_stage(funnel: Funnel, description: dict[str, Any]) -> list[tuple[str, float]]:
    """A pilot, or a run with `--until`, may time only a part of what its dataset holds."""
    seconds = dict(description.get("stage_seconds") or {})
    total = sum(ending.seconds for ending in funnel.endings)
    if (rest := total - sum(seconds.values())) > 0.01 * total + 0.01:
        seconds["not recorded by stage"] = rest
    return list(seconds.items())


def time_by_ending(funnel: Funnel) -> list[tuple[str, float]]:
    seconds: dict[str, float] = defaultdict(float)
    for ending in funnel.endings:
        name = f"{ending.status} at {ending.stage}" if ending.reason else ending.status
        seconds[name] += ending.seconds
    return sorted(seconds.items(), key=lambda item: -item[1])
