"""Intersection over union by class and by metaclass (table 4 of MaterialSeg3D)."""

import numpy as np

from glowkit.core.arrays import Floats
from glowkit.evaluation.summary import RESAMPLES, Table, figure
from glowkit.imaging.scores import class_ious
from glowkit.manifests.labels import LabelTable

ALL = "all"


def class_scores(
    confusions: Floats, metaclasses: list[str], table: LabelTable
) -> tuple[list[dict], list[Table]]:
    """Summary rows and tables, from (items, classes, classes) and each item's metaclass."""
    if not confusions.any():
        return [], []
    total = confusions.sum(axis=0)
    by_class = [
        [name, f"{pixels / total.sum():.1%}", "-" if np.isnan(iou) else f"{iou:.3f}"]
        for name, pixels, iou in zip(table.names, total.sum(1), class_ious(total), strict=True)
    ]
    rows, by_metaclass = [], []
    for name in [ALL, *sorted(set(metaclasses))]:
        own = confusions[[name in (ALL, each) for each in metaclasses]]
        if len(own := own[own.any(axis=(1, 2))]):
            rows.append({"metric": "miou" if name == ALL else f"{name}_miou"} | _miou(own))
            by_metaclass.append([name, str(len(own)), figure(rows[-1], "miou")])
    return rows, [
        Table("By metaclass", ["", "Count", "mIoU ↑"], by_metaclass),
        Table("By class", ["", "Share of the pixels", "IoU ↑"], by_class),
    ]


def _miou(confusions: Floats) -> dict[str, float]:
    """Pixels are pooled before IoU is taken, so each draw of the items is pooled anew."""
    count, random = len(confusions), np.random.default_rng(0)
    draws = random.multinomial(count, np.full(count, 1 / count), RESAMPLES)
    pooled = np.tensordot(np.vstack([np.ones(count), draws]), confusions, 1)
    value, *drawn = (np.nanmean(class_ious(each)) for each in pooled)
    low, high = np.percentile(drawn, [2.5, 97.5])
    return {"value": value, "low": low, "high": high, "assets": count}
