"""Counts by stage and reason, and the text that closes a run."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from glowkit.curation_stages.verdicts import STAGES
from glowkit.manifests.manifest import manifest_batches
from glowkit.manifests.reader import read_description
from glowkit.report.pilot import Projection


class Ending(NamedTuple):
    """The assets that ended alike, and the workers' time on them in all stages."""

    stage: str
    status: str
    reason: str | None
    assets: int
    seconds: float


@dataclass(frozen=True)
class Step:
    stage: str
    reached: int
    passed: int
    losses: list[Ending]


class Funnel:
    def __init__(self, folder: str) -> None:
        self.endings = _endings(folder)
        self.inputs = sum(ending.assets for ending in self.endings)
        self.statuses: Counter[str] = Counter(accepted=0, rejected=0, failed=0)
        self.steps: list[Step] = []
        reached = self.inputs
        for stage in STAGES:
            if not reached:
                break
            here = [ending for ending in self.endings if ending.stage == stage]
            for ending in here:
                self.statuses[ending.status] += ending.assets
            losses = [ending for ending in here if ending.reason]
            passed = reached - sum(loss.assets for loss in losses)
            self.steps.append(Step(stage, reached, passed, losses))
            reached = passed - sum(ending.assets for ending in here if ending.status == "pending")

    def __str__(self) -> str:
        lines = [f"{'inputs':<44}{self.inputs:>11,}"]
        for step in self.steps:
            lines.append(step.stage)
            lines += [f"  {it.status:<10}{it.reason:<32}{it.assets:>11,}" for it in step.losses]
            lines.append(f"  {'passed':<42}{step.passed:>11,}")
        lines.append(", ".join(f"{count:,} {status}" for status, count in self.statuses.items()))
        return "\n".join(lines)


def summarise(folder: str) -> str:
    projection = read_description(folder)["projection"]
    return str(Funnel(folder)) + (f"\n\n{Projection(**projection)}" if projection else "")


def _endings(folder: str) -> list[Ending]:
    """The commonest first."""
    keys = ["stage", "status", "reason"]
    counts: Counter[tuple[str, str, str | None]] = Counter()
    seconds: dict[tuple[str, str, str | None], float] = {}
    for batch in manifest_batches(folder, [*keys, "worker_seconds"]):
        groups = pa.table(batch).group_by(keys, use_threads=False)
        for row in groups.aggregate([([], "count_all"), ("worker_seconds", "sum")]).to_pylist():
            key = (row["stage"], row["status"], row["reason"])
            counts[key] += row["count_all"]
            seconds[key] = seconds.get(key, 0) + (row["worker_seconds_sum"] or 0)
    return [Ending(*key, count, seconds[key]) for key, count in counts.most_common()]
