"""EmissionGen's benchmark (section 5 of its paper), and the scores that tell methods apart."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter
from tqdm import tqdm

from glowkit.assets.asset_file import SUFFIXES
from glowkit.assets.gltf.sampler import MaterialSampler, emissive_strength, highest_emission_factor
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import frame_scene, reading_materials
from glowkit.core.arrays import Flags, Floats
from glowkit.core.errors import GlowkitError
from glowkit.core.threads import in_chunks
from glowkit.evaluation.cases import BRIGHT, CURATED_LIMITS, DIM, MAIN, Case, stacked
from glowkit.evaluation.results import (
    INTERVALS,
    METHOD,
    Evaluation,
    Example,
    Row,
    summarised,
    table_of,
)
from glowkit.imaging.colour import linear_to_srgb
from glowkit.imaging.scores import emission_dice, glows, overlap, pixel_scores
from glowkit.manifests.reader import Asset, Dataset
from glowkit.rendering.conversion import open_scene, require_reader, reusing_blender
from glowkit.rendering.rasteriser import Raster, Rasteriser

if TYPE_CHECKING:
    from glowkit.evaluation.perceptual import PerceptualMetrics

MAPS = ("albedo", "emission")
NO_EMISSION, MEAN_COLOUR, MEAN_STRENGTH = "no emission", "mean colour", "mean strength"
_MAP_METRICS = {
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
    "Albedo": {f"albedo_{name}": label for name, label in _MAP_METRICS.items()}
    | {"albedo_error_near_glow": "Error near glow ↓", "glare_leakage": "Glare leakage ↓"},
    "Emission": {"emission_dice": "Dice ↑"}
    | {f"emission_{name}": label for name, label in _MAP_METRICS.items()},
    "Strength": {"strength_rmse": "RMSE ↓"},
}
METRICS = [metric for labels in TABLES.values() for metric in labels]
# The paper's range of strengths. Any strength beyond it counts as part of the emission map.
STRENGTH_RANGE = (1.0, 3.0)
# An outline matches the truth's above the first IoU. Below the second, the notes name the asset.
_SAME_OUTLINE, _OTHER_OUTLINE = 0.99, 0.9
# "Near glow" is within this share of the frame's side: 16 px at 512.
_GLARE_REACH = 1 / 32
_LISTED_IDS = 10


@dataclass(frozen=True)
class Appearance:
    """An asset's maps under a dataset's cameras: the true ones, or a prediction's."""

    albedo: Annotated[Floats, "view h w 3"]
    emission: Annotated[Floats, "view h w 3"]
    mask: Annotated[Floats, "view h w"]
    strength: float

    @classmethod
    def true(cls, asset: Asset, strength: float) -> Self:
        albedo, emission, mask = (stacked(asset, name) for name in ("albedo", "emission", "mask"))
        return cls(albedo, emission, mask, strength)

    @classmethod
    def empty(cls, true: "Appearance") -> Self:
        """An empty frame, at glTF's default strength."""
        black = np.zeros_like(true.albedo)
        return cls(black, black, np.zeros_like(true.mask), 1.0)

    @classmethod
    def of_file(cls, path: Path, asset: Asset) -> Self:
        """Draws a prediction. It may be moved, scaled, remeshed or unwrapped, but not turned."""
        scene = open_scene(path, CURATED_LIMITS, side_materials=True)
        with reading_materials(path):
            colour, emission = MaterialSampler.base_colour(scene), MaterialSampler.emission(scene)
            strength, factor = emissive_strength(scene), highest_emission_factor(scene)
        # As in curation, no map is brighter than 1.
        gain = factor / max(np.clip(strength, *STRENGTH_RANGE), factor * emission.peak_light)
        rasters = _best_framed(scene, colour, asset)
        return cls(
            np.stack([_draw_map(raster, colour, 1) for raster in rasters]),
            np.stack([_draw_map(raster, emission, gain) for raster in rasters]),
            np.stack([raster.mask for raster in rasters]),
            strength,
        )


@reusing_blender()
def score_predictions(
    folder: Path,
    dataset: Dataset,
    cases: list[Case],
    perceptual: "PerceptualMetrics",
    progress: bool,
) -> Evaluation:
    """Scores the meshes in `folder`, and three trivial methods beside them."""
    ids = {case.asset_id for case in cases}
    files = {name: predictions_in(folder / name, ids) for name in (MAIN, DIM, BRIGHT)}
    mean_strength = float(np.mean([case.strengths[MAIN] for case in cases]))
    rows: dict[str, list[Row]] = defaultdict(list)
    examples = []
    for case in tqdm(cases, "scores", unit="asset", disable=not progress):
        asset = dataset[case.asset_id]
        true = Appearance.true(asset, case.strengths[MAIN])
        paths = {name: files[name].get(case.asset_id) for name in case.strengths}
        found, state = _read(paths[MAIN], asset, true)
        glare = {"glare_leakage": _glare_leakage(case, paths, asset, true)}
        albedo, emission = (_mean_colour(getattr(true, name), true.mask) for name in MAPS)
        flat = replace(true, albedo=albedo, emission=emission)
        scored = {
            METHOD: state | _scores(METHOD, found, true, MAPS, perceptual) | glare,
            NO_EMISSION: _scores(
                NO_EMISSION, Appearance.empty(true), true, ("emission",), perceptual
            ),
            MEAN_COLOUR: _scores(MEAN_COLOUR, flat, true, MAPS, perceptual),
        }
        for method, strength in ((METHOD, found.strength), (MEAN_STRENGTH, mean_strength)):
            error = {"strength": strength, "strength_rmse": abs(strength - true.strength)}
            scored[method] = scored.get(method, {}) | error
        for method, row in scored.items():
            rows[method].append(case.row | row)
        examples.append(_example(case, asset, found, true, scored[METHOD]))
    return _evaluation(rows, examples, perceptual)


def predictions_in(folder: Path, asset_ids: set[str]) -> dict[str, Path]:
    """The mesh file named after each of these assets, in any format that can be read."""
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("*.*")):
        if path.stem in asset_ids and path.suffix.lower() in SUFFIXES:
            require_reader(path)  # Otherwise each such file would be scored as an empty frame.
            if (first := found.setdefault(path.stem, path)) != path:
                raise GlowkitError(f"{first} and {path} are predictions of one asset: keep one")
    return found


def near_glow(emission: Floats, on_object: Flags) -> Flags:
    """The pixels of the object that do not glow, beside some that do."""
    glowing, window = glows(emission), 2 * math.ceil(_GLARE_REACH * emission.shape[1]) + 1
    return maximum_filter(glowing, (1, window, window)) & on_object & ~glowing


def _read(path: Path | None, asset: Asset, true: Appearance) -> tuple[Appearance, Row]:
    """A missing or unreadable file scores as an empty frame, so omitting hard cases never pays."""
    found, status, detail = Appearance.empty(true), "missing", None
    if path:
        try:
            found, status = Appearance.of_file(path, asset), "scored"
        except GlowkitError as error:
            status, detail = "unreadable", str(error).encode(errors="backslashreplace").decode()
    outline = overlap(found.mask > 0, true.mask > 0)
    return found, {"status": status, "detail": detail, "outline_iou": outline}


def _scores(
    method: str,
    found: Appearance,
    true: Appearance,
    maps: tuple[str, ...],
    perceptual: "PerceptualMetrics",
) -> Row:
    row: Row = {}
    on_object = true.mask > 0
    for name in maps:
        pictures = getattr(found, name), getattr(true, name), on_object
        scores = pixel_scores(*pictures) | perceptual.compare((method, name), *pictures)
        row |= {f"{name}_{metric}": value for metric, value in scores.items()}
    if "albedo" in maps:
        near = near_glow(true.emission, on_object)
        row["albedo_error_near_glow"] = _mean_error(found.albedo, true.albedo, near)
    return row | {"emission_dice": emission_dice(found.emission, true.emission)}


def _glare_leakage(
    case: Case, paths: dict[str, Path | None], asset: Asset, true: Appearance
) -> float:
    """How much the albedo's error near glow grows, for each unit of the reference's strength."""
    near, errors = near_glow(true.emission, true.mask > 0), []
    for subfolder in (DIM, BRIGHT):
        found, state = _read(paths.get(subfolder), asset, true)
        if state["status"] != "scored":
            return np.nan
        errors.append(_mean_error(found.albedo, true.albedo, near))
    return (errors[1] - errors[0]) / (case.strengths[BRIGHT] - case.strengths[DIM])


def _mean_error(found: Floats, true: Floats, where: Flags) -> float:
    return float(np.abs(found[where] - true[where]).mean()) if where.any() else math.nan


def _mean_colour(maps: Floats, mask: Floats) -> Floats:
    """Fills the object with its own mean colour. No other flat colour has a higher PSNR."""
    return (mask > 0)[..., None] * maps[mask > 0].mean(axis=0, dtype=float).astype(np.float32)


def _example(case: Case, asset: Asset, found: Appearance, true: Appearance, row: Row) -> Example:
    reference = case.reference(asset)
    views = [list(asset.views).index(name) for name in ("front_right", "back_left")]
    rows = [
        [first, *each.albedo[views], *each.emission[views]]
        for first, each in ((reference, true), (np.zeros_like(reference), found))
    ]
    rank = row["emission_dice"], row["albedo_object_psnr"]
    caption = (
        f"{row['status']}, Dice {rank[0]:.2f}, albedo {rank[1]:.1f} dB on the object, "
        f"strength {found.strength:.2f} for {true.strength:.2f}"
    )
    return Example.of(case.asset_id, rank, caption, rows)


def _evaluation(
    rows: dict[str, list[Row]], examples: list[Example], perceptual: "PerceptualMetrics"
) -> Evaluation:
    tables = {method: pd.DataFrame(own) for method, own in rows.items()}
    distances = [
        {"method": method, "metric": f"{name}_{metric}", "value": value, "assets": len(own)}
        for method, own in rows.items()
        for name in MAPS
        for metric, value in perceptual.distances((method, name)).items()
    ]
    summary = pd.DataFrame(summarised(tables, METRICS) + distances)
    unavailable = [f"{name}_{metric}" for metric in perceptual.unscored for name in MAPS]
    scores = tables.pop(METHOD)
    scores[[metric for metric in unavailable if not metric.endswith("fid")]] = np.nan
    return Evaluation(
        "Emission benchmark",
        scores,
        pd.concat(tables, names=["method"]).reset_index("method").reset_index(drop=True),
        summary,
        [table_of(title, summary, labels, unavailable) for title, labels in TABLES.items()],
        [*_status_notes(scores), *perceptual.notes, INTERVALS],
        examples,
        "Above, the reference and the true albedo and emission. Below, the prediction's. "
        "Ranked by Dice.",
    )


def _status_notes(scores: pd.DataFrame) -> list[str]:
    is_scored = scores["status"] == "scored"
    groups = {
        "Missing, and scored as an empty frame": scores["status"] == "missing",
        "Unreadable, and scored as an empty frame": scores["status"] == "unreadable",
        "With an outline unlike the true one, so perhaps turned": is_scored
        & (scores["outline_iou"] < _OTHER_OUTLINE),
    }
    notes = [f"{is_scored.sum()} of {len(scores)} assets have a prediction."]
    for name, members in groups.items():
        if ids := scores["asset_id"][members].tolist():
            more = " and more" if ids[_LISTED_IDS:] else ""
            notes.append(f"{name}: {len(ids)} ({', '.join(ids[:_LISTED_IDS])}{more}).")
    with_glare = scores["glare_leakage"].notna().sum()
    return [*notes, f"Glare leakage is over the {with_glare} with predictions in dim/ and bright/."]


def _best_framed(scene: Scene, colour: MaterialSampler, asset: Asset) -> list[Raster]:
    """Tries both framings, because a source file may have a ground plane that a bare mesh lacks."""
    true, tried = stacked(asset, "mask") > 0, {}
    for whole_scene in (True, False):
        rasteriser = Rasteriser(frame_scene(scene, whole_scene), colour.is_clear)
        rasters = [rasteriser.view(view.camera, view.resolution) for view in asset.views.values()]
        tried[overlap(np.stack([raster.covered for raster in rasters]), true)] = rasters
        if max(tried) >= _SAME_OUTLINE:
            break
    return tried[max(tried)]


def _draw_map(raster: Raster, sampler: MaterialSampler, gain: float) -> Floats:
    """As in the dataset, averages linear light over each pixel's rays, and rounds to 8 bits."""
    faces, weights = raster.rays.faces.ravel(), raster.rays.weights.reshape(-1, 2)
    light = np.zeros((len(faces), 3), np.float32)

    def look_up(rows: slice) -> None:
        hits = rows.start + np.flatnonzero(faces[rows] >= 0)
        light[hits] = sampler.light_at(faces[hits], weights.take(hits, axis=0))

    in_chunks(look_up, len(faces))
    totals = light.reshape(*raster.rays.faces.shape, 3).sum(axis=0)
    colours = linear_to_srgb(gain * totals / (raster.rays.faces >= 0).sum(axis=0)[:, None])
    return raster.image(np.rint(colours * 255).astype(np.float32) / 255)
