"""A small study of EmissionGen: generates and curates assets, trains three models, scores them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import glowkit
from glowkit.core import files
from glowkit.core.settings import layered
from glowkit.evaluation.cases import listed_ids
from glowkit.evaluation.emission_benchmark import MEAN_COLOUR, MEAN_STRENGTH, METRICS, NO_EMISSION
from glowkit.evaluation.results import (
    INTERVALS,
    METHOD,
    TABLES_FILE,
    Evaluation,
    Table,
    summarised,
    table_of,
)
from glowkit.evaluation.run import evaluate
from glowkit.evaluation.settings import Split, StudySettings
from glowkit.manifests.reader import open_dataset
from glowkit.samples import write_samples
from glowkit.training.presets import preset_settings, with_changes
from glowkit.training.run import train

FULL = "full"
# Each name is also a folder. The second and third are the paper's two ablations.
VARIANTS: dict[str, dict[str, Any]] = {
    FULL: {},
    "no-segmentation-loss": {"loss": {"dice_weight": 0}},
    "no-disentanglement": {"references": {"disentangle": False}},
}
_SHOWN = {
    "emission_dice": "Emission Dice ↑",
    "emission_object_psnr": "Emission PSNR on the object ↑",
    "emission_psnr": "Emission PSNR ↑",
    "albedo_object_psnr": "Albedo PSNR on the object ↑",
    "albedo_psnr": "Albedo PSNR ↑",
    "albedo_ssim": "Albedo SSIM ↑",
    "albedo_lpips": "Albedo LPIPS ↓",
    "albedo_error_near_glow": "Albedo error near glow ↓",
    "glare_leakage": "Glare leakage ↓",
    "strength_rmse": "Strength RMSE ↓",
}
_CURATION = {"render": {"resolution": 64, "samples": 16}, "split": {"test": 0.15}}


def study(
    out: str | Path,
    real: str | Path | None = None,
    settings: StudySettings | Mapping[str, Any] | None = None,
    *,
    progress: bool = True,
) -> str:
    """Does what is missing in the folder `out`, and returns the tables as Markdown.

    `real` is a source of other assets, which are scored and never trained on.
    """
    settings, folder = StudySettings.check(settings), files.local_output(out, "a study")
    curation = layered(_CURATION, settings.curation)
    with_changes(preset_settings("emission", settings.preset), settings.training)  # Fails early.
    tests: dict[str, tuple[Path, Split]] = {"generated": (folder / "dataset", "test")}
    curate = glowkit.curate  # Raises here, before any work, if the `curate` extra is missing.
    write_samples(folder / "samples", settings.count)
    curate(folder / "samples", folder / "dataset", curation, progress=progress)
    if real:
        curate(real, folder / "real", curation, progress=progress)
        tests["real"] = folder / "real", "all"

    for data, split in tests.values():  # An empty split fails before the first training.
        listed_ids(open_dataset(data), split, settings.evaluation)

    results: dict[str, dict[str, Evaluation]] = {kind: {} for kind in tests}
    for name, changes in VARIANTS.items():
        checkpoint = folder / "checkpoints" / name
        train(
            "emission",
            folder / "dataset",
            checkpoint,
            settings.preset,
            layered(settings.training, changes),
            progress=progress,
        )
        for kind, (data, split) in tests.items():
            scores = folder / "scores" / kind / name
            results[kind][name] = evaluate(
                checkpoint, data, scores, split, settings.evaluation, progress=progress
            )
    text = study_tables(results)
    files.write_bytes(str(folder / TABLES_FILE), text.encode())
    return text


def study_tables(results: Mapping[str, Mapping[str, Evaluation]]) -> str:
    """`results` holds an evaluation for each kind of asset and each variant."""
    tables = []
    for kind, variants in results.items():
        full = variants[FULL]
        trivial = full.summary["method"].isin([NO_EMISSION, MEAN_COLOUR, MEAN_STRENGTH])
        own = [
            each.summary[each.summary["method"] == METHOD].assign(method=name)
            for name, each in variants.items()
        ]
        summary = pd.concat([*own, full.summary[trivial]])
        unscored = [metric for metric in _SHOWN if full.scores[metric].isna().all()]
        tables.append(
            table_of(f"{len(full.scores)} unseen {kind} assets", summary, _SHOWN, unscored)
        )
        # Paired differences are far more precise than two intervals. An RMSE cannot be paired.
        paired = [name for name in METRICS if name in full.scores and "rmse" not in name]
        gaps = {
            name: each.scores[paired] - full.scores[paired]
            for name, each in variants.items()
            if name != FULL
        }
        labels = {metric: label for metric, label in _SHOWN.items() if metric in paired}
        changes = pd.DataFrame(summarised(gaps, paired))
        tables.append(table_of(f"Change from {FULL}, on the {kind} assets", changes, labels))
    opening = (
        "# A small study of EmissionGen\n\nThese are small models, each trained once on generated "
        f"assets. The figures are not comparable with the paper's. {INTERVALS}"
    )
    return "\n\n".join([opening, *map(Table.markdown, tables)]) + "\n"
