"""What became of a dataset's inputs, by stage and reason, and what a pilot projects from it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import pyarrow as pa
from pydantic import BaseModel

from glowkit.curation_stages.candidate import AssetRow
from glowkit.curation_stages.stage import Explanation
from glowkit.curation_stages.standard import StandardSettings
from glowkit.manifests.manifest import manifest_batches
from glowkit.manifests.migrations import Description
from glowkit.manifests.reader import read_description


class Ending(NamedTuple):
    """The assets with one stage, status and reason, and the workers' total time on them."""

    stage: str
    status: str
    reason: str | None
    assets: int
    seconds: float


@dataclass(frozen=True)
class StageCounts:
    stage: Explanation
    reached: int
    passed: int
    losses: list[Ending]


class Funnel:
    def __init__(self, folder: str) -> None:
        description, self.endings = read_description(folder), _endings(folder)
        standard = StandardSettings.from_stored(description["settings"]).standard_stages()
        self.stages = [stage.explain() for stage in standard] + own_stages(description)
        # A run that was killed while publishing may not have described its stages.
        unknown = {it.stage for it in self.endings} - {stage.name for stage in self.stages}
        self.stages += [Explanation(name=name) for name in sorted(unknown)]
        self.inputs = sum(ending.assets for ending in self.endings)
        self.statuses: Counter[str] = Counter(accepted=0, rejected=0, failed=0)
        self.steps: list[StageCounts] = []
        reached = self.inputs
        for stage in self.stages:
            if not reached:
                break
            here = [ending for ending in self.endings if ending.stage == stage.name]
            for ending in here:
                self.statuses[ending.status] += ending.assets
            losses = [ending for ending in here if ending.reason]
            passed = reached - sum(loss.assets for loss in losses)
            self.steps.append(StageCounts(stage, reached, passed, losses))
            # An asset that was accepted here has not met the stages that a later run added.
            reached -= sum(ending.assets for ending in here)

    def __str__(self) -> str:
        lines = [f"{'inputs':<44}{self.inputs:>11,}"]
        for step in self.steps:
            lines.append(step.stage.name)
            lines += [f"  {it.status:<10}{it.reason:<32}{it.assets:>11,}" for it in step.losses]
            lines.append(f"  {'passed':<42}{step.passed:>11,}")
        lines.append(", ".join(f"{count:,} {status}" for status, count in self.statuses.items()))
        return "\n".join(lines)


class Projection(BaseModel, frozen=True):
    """What a pilot's sample found and cost, scaled up to the whole source."""

    sample: int
    population: int
    passing: float
    passing_range: tuple[float, float]  # Wilson's 95% interval
    worker_hours: float
    workers: int
    disk_gb: float
    download_gb: float
    vlm_calls: float

    @classmethod
    def of(cls, rows: Iterable[AssetRow], sample: int, population: int, workers: int) -> Self:
        from scipy.stats import binomtest  # It is slow to import, and only pilots need it.

        passing = disk = downloaded = screened = 0
        seconds = 0.0
        for row in rows:
            seconds += row.worker_seconds
            screened += "screened_by" in row.stage_columns or row.reason == "vlm_error"
            if row.status in ("accepted", "pending"):
                passing += 1
                disk += (row.stored_bytes or 0) + (row.mesh_bytes or 0)
            if row.sha256 and row.origin != "file":
                downloaded += row.file_bytes or 0
        scale = population / sample
        low, high = binomtest(passing, sample).proportion_ci(method="wilson")
        return cls(
            sample=sample,
            population=population,
            passing=passing * scale,
            passing_range=(low * population, high * population) if scale > 1 else (passing,) * 2,
            worker_hours=seconds * scale / 3600,
            workers=workers,
            disk_gb=disk * scale / 1e9,
            download_gb=downloaded * scale / 1e9,
            vlm_calls=screened * scale,
        )

    def __str__(self) -> str:
        low, high = self.passing_range
        hours = self.worker_hours / self.workers
        return (
            f"Projected from {self.sample:,} assets to all {self.population:,}:\n"
            f"  yield      {self.passing:,.0f} assets (95%: {low:,.0f} to {high:,.0f})\n"
            f"  hours      {hours:,.2f} on {self.workers:,} workers"
            f" ({self.worker_hours:,.2f} worker-hours)\n"
            f"  disk       {self.disk_gb:,.2f} GB, and as much again while publishing\n"
            f"  downloads  {self.download_gb:,.2f} GB, and headers\n"
            f"  VLM calls  {self.vlm_calls:,.0f}, if a model screens"
        )


def own_stages(description: Description) -> list[Explanation]:
    """The users' stages of a dataset. Their code is never imported, since it may be anyone's."""
    return [Explanation.model_validate(stage) for stage in description.get("stages", ())]


def summarise(folder: str) -> str:
    projection = read_description(folder)["projection"]
    return str(Funnel(folder)) + (f"\n\n{Projection(**projection)}" if projection else "")


def _endings(folder: str) -> list[Ending]:
    """Returns the commonest first."""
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
