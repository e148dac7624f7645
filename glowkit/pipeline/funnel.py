"""The text that closes a run: counts by stage and reason, and a pilot's projection."""

from collections import Counter

from glowkit.curation_stages.verdicts import STAGES
from glowkit.manifests.dataset import read_description
from glowkit.manifests.manifest_file import manifest_batches
from glowkit.pipeline.pilot import Projection


def summarise(folder: str) -> str:
    counts: Counter[tuple[str, str, str]] = Counter()
    for batch in manifest_batches(folder, ["stage", "status", "reason"]):
        counts.update(zip(*batch.to_pydict().values(), strict=True))

    remaining = counts.total()
    lines = [f"{'inputs':<44}{remaining:>11,}"]
    statuses: Counter[str] = Counter(accepted=0, rejected=0, failed=0)
    for stage in STAGES:
        if not remaining:
            break
        lines.append(stage)
        here = [(*key[1:], count) for key, count in counts.most_common() if key[0] == stage]
        for status, reason, count in here:
            statuses[status] += count
            if reason:
                lines.append(f"  {status:<10}{reason:<32}{count:>11,}")
                remaining -= count
        lines.append(f"  {'passed':<42}{remaining:>11,}")
        remaining -= sum(count for status, _, count in here if status == "pending")
    lines.append(", ".join(f"{count:,} {status}" for status, count in statuses.items()))
    if projection := read_description(folder)["projection"]:
        lines.append(f"\n{Projection(**projection)}")
    return "\n".join(lines)
