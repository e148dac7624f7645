"""Counts by stage and reason, as the text that closes a run."""

import pandas as pd

from glowkit.curation_stages.verdicts import STAGES


def format_funnel(manifest: pd.DataFrame) -> str:
    lines = [f"{'inputs':<44}{len(manifest):>9,}"]
    remaining = len(manifest)
    for stage in STAGES:
        here = manifest[manifest["stage"] == stage]
        reasons = here.groupby(["status", "reason"]).size()
        if not remaining:
            break
        lines.append(stage)
        for (status, reason), count in reasons.sort_values(ascending=False, kind="stable").items():
            lines.append(f"  {status:<10}{reason:<32}{count:>9,}")
        remaining -= reasons.sum()
        lines.append(f"  {'passed':<42}{remaining:>9,}")
        remaining -= (here["status"] == "pending").sum()
    statuses = manifest["status"].value_counts()
    order = ("accepted", "pending", "rejected", "failed")
    shown = [status for status in order if status in statuses or status != "pending"]
    lines.append(", ".join(f"{statuses.get(status, 0):,} {status}" for status in shown))
    return "\n".join(lines)
