"""EmissionGen's benchmark (section 5 of its paper), and the scores that tell methods apart."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.evaluation.appearance import Appearance
from glowkit.evaluation.cases import BRIGHT, DIM, MAIN, Case
from glowkit.evaluation.pixel_scores import likeness, mean_error, near_glow
from glowkit.evaluation.results import INTERVALS, METHOD, Evaluation, Example, sheet
from glowkit.evaluation.summary import summarised, table_of
from glowkit.imaging.scores import emission_dice, overlap
from glowkit.manifests.reader import Asset, Dataset

if TYPE_CHECKING:
    from glowkit.evaluation.perception import Perception

MAPS = ("albedo", "emission")
NO_EMISSION, MEAN_COLOUR, MEAN_STRENGTH = "no emission", "mean colour", "mean strength"
_LIKENESS = {
    "psnr": "PSNR ↑",
    "ssim": "SSIM ↑",
    "lpips": "LPIPS ↓",
    "fid": "FID ↓",
    "clip_fid": "CLIP-FID ↓",
    "clip_i": "CLIP-I ↑",
    "object_psnr": "PSNR on the object ↑",
    "object_ssim": "SSIM on the object ↑",
    "object_lpips": "LPIPS on the object ↓",
}
TABLES = {
    "Albedo": {f"albedo_{name}": label for name, label in _LIKENESS.items()}
    | {"albedo_error_near_glow": "Error near glow ↓", "glare_leakage": "Glare leakage ↓"},
    "Emission": {"emission_dice": "Dice ↑"}
    | {f"emission_{name}": label for name, label in _LIKENESS.items()},
    "Strength": {"strength_rmse": "RMSE ↓"},
}
METRICS = [metric for labels in TABLES.values() for metric in labels]
_OTHER_OUTLINE = 0.9
_LISTED_IDS = 10

Row = dict[str, Any]


def score_predictions(
    folder: Path, dataset: Dataset, cases: list[Case], perception: "Perception", progress: bool
) -> Evaluation:
    found = {subfolder: predictions_in(folder / subfolder) for subfolder in (MAIN, DIM, BRIGHT)}
    mean_strength = float(np.mean([case.strengths[MAIN] for case in cases]))
    rows: dict[str, list[Row]] = defaultdict(list)
    examples = []
    for case in tqdm(cases, "scores", unit="asset", disable=not progress):
        asset = dataset[case.asset_id]
        true = Appearance.true(asset, case.strengths[MAIN])
        paths = {name: found[name].get(case.asset_id) for name in case.strengths}
        shown, state = _read(paths[MAIN], asset, true)
        glare = {"glare_leakage": _glare_leakage(case, paths, asset, true)}
        albedo, emission = (_mean_colour(getattr(true, name), true.mask) for name in MAPS)
        flat = replace(true, albedo=albedo, emission=emission)
        scored = {
            METHOD: state | _scores(METHOD, shown, true, MAPS, perception) | glare,
            NO_EMISSION: _scores(
                NO_EMISSION, Appearance.of_nothing(true), true, ("emission",), perception
            ),
            MEAN_COLOUR: _scores(MEAN_COLOUR, flat, true, MAPS, perception),
        }
        for method, strength in ((METHOD, shown.strength), (MEAN_STRENGTH, mean_strength)):
            error = {"strength": strength, "strength_rmse": abs(strength - true.strength)}
            scored[method] = scored.get(method, {}) | error
        for method, row in scored.items():
            rows[method].append(case.row | row)
        examples.append(_example(case, asset, shown, true, scored[METHOD]))
    return _evaluation(rows, examples, perception)


def predictions_in(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*.[gG][lL][bB]"))}


def _read(path: Path | None, asset: Asset, true: Appearance) -> tuple[Appearance, Row]:
    """What cannot be read is scored as an empty frame, so that leaving a hard case out costs."""
    shown, status, detail = Appearance.of_nothing(true), "missing", None
    if path:
        try:
            shown, status = Appearance.of_file(path, asset), "scored"
        except GlowkitError as error:
            status, detail = "unreadable", str(error).encode(errors="backslashreplace").decode()
    outline = overlap(shown.mask > 0, true.mask > 0)
    return shown, {"status": status, "detail": detail, "outline_iou": outline}


def _scores(
    method: str,
    shown: Appearance,
    true: Appearance,
    maps: tuple[str, ...],
    perception: "Perception",
) -> Row:
    row: Row = {}
    on_object = true.mask > 0
    for name in maps:
        pictures = getattr(shown, name), getattr(true, name), on_object
        scores = likeness(*pictures) | perception.compare((method, name), *pictures)
        row |= {f"{name}_{metric}": value for metric, value in scores.items()}
    if "albedo" in maps:
        near = near_glow(true.emission, on_object)
        row["albedo_error_near_glow"] = mean_error(shown.albedo, true.albedo, near)
    return row | {"emission_dice": emission_dice(shown.emission, true.emission)}


def _glare_leakage(
    case: Case, paths: dict[str, Path | None], asset: Asset, true: Appearance
) -> float:
    """How much the albedo's error near glow grows, for each unit of the reference's strength."""
    near, errors = near_glow(true.emission, true.mask > 0), []
    for subfolder in (DIM, BRIGHT):
        shown, state = _read(paths.get(subfolder), asset, true)
        if state["status"] != "scored":
            return np.nan
        errors.append(mean_error(shown.albedo, true.albedo, near))
    return (errors[1] - errors[0]) / (case.strengths[BRIGHT] - case.strengths[DIM])


def _mean_colour(maps: Floats, mask: Floats) -> Floats:
    """The asset's own, so no flat colour has a higher PSNR."""
    return (mask > 0)[..., None] * maps[mask > 0].mean(axis=0, dtype=float).astype(np.float32)


def _example(case: Case, asset: Asset, shown: Appearance, true: Appearance, row: Row) -> Example:
    reference = case.reference(asset)
    first = reference[..., :3] * reference[..., 3:] + 0.2 * (1 - reference[..., 3:])
    views = [list(asset.views).index(name) for name in ("front_right", "back_left")]
    rows = [
        [start, *each.albedo[views], *each.emission[views]]
        for start, each in ((first, true), (np.zeros_like(first), shown))
    ]
    rank = row["emission_dice"], row["albedo_object_psnr"]
    caption = (
        f"{row['status']}, Dice {rank[0]:.2f}, albedo {rank[1]:.1f} dB on the object, "
        f"strength {shown.strength:.2f} for {true.strength:.2f}"
    )
    return Example(case.asset_id, rank, caption, sheet(rows))


def _evaluation(
    rows: dict[str, list[Row]], examples: list[Example], perception: "Perception"
) -> Evaluation:
    tables = {method: pd.DataFrame(own) for method, own in rows.items()}
    distances = [
        {"method": method, "metric": f"{name}_{metric}", "value": value, "assets": len(own)}
        for method, own in rows.items()
        for name in MAPS
        for metric, value in perception.distances((method, name)).items()
    ]
    summary = pd.DataFrame(summarised(tables, METRICS) + distances)
    unavailable = [f"{name}_{metric}" for metric in perception.unscored for name in MAPS]
    scores = tables.pop(METHOD)
    scores[[metric for metric in unavailable if not metric.endswith("fid")]] = np.nan
    return Evaluation(
        "Emission benchmark",
        scores,
        pd.concat(tables, names=["method"]).reset_index("method").reset_index(drop=True),
        summary,
        [table_of(title, summary, labels, unavailable) for title, labels in TABLES.items()],
        [*_counts(scores), *perception.notes, INTERVALS],
        examples,
        "Above, the reference and the true albedo and emission. Below, the prediction's. "
        "Ranked by Dice.",
    )


def _counts(scores: pd.DataFrame) -> list[str]:
    is_scored = scores["status"] == "scored"
    groups = {
        "Missing, and scored as an empty frame": scores["status"] == "missing",
        "Unreadable, and scored as an empty frame": scores["status"] == "unreadable",
        "Of another outline than the truth, so perhaps turned": is_scored
        & (scores["outline_iou"] < _OTHER_OUTLINE),
    }
    notes = [f"{is_scored.sum()} of {len(scores)} assets have a prediction."]
    for name, members in groups.items():
        if ids := scores["asset_id"][members].tolist():
            more = " and more" if ids[_LISTED_IDS:] else ""
            notes.append(f"{name}: {len(ids)} ({', '.join(ids[:_LISTED_IDS])}{more}).")
    with_glare = scores["glare_leakage"].notna().sum()
    return [*notes, f"Glare leakage is over the {with_glare} with predictions in dim/ and bright/."]
