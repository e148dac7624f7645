"""MaterialSeg3D's benchmarks: a segmenter on a dataset's assets, or on a MIO folder's pictures."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from tqdm import tqdm

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.core.arrays import Floats, Integers
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.evaluation.cases import listed_ids, random_for, stacked
from glowkit.evaluation.perceptual import PerceptualMetrics
from glowkit.evaluation.relighting import BakedAsset, Relighter, why_not_relit
from glowkit.evaluation.results import (
    INTERVALS,
    METHOD,
    RESAMPLES,
    Evaluation,
    Example,
    Row,
    Table,
    format_estimate,
    summarised,
    table_of,
)
from glowkit.evaluation.settings import EvaluationSettings, Networks, Split
from glowkit.imaging.scores import class_ious, pixel_scores
from glowkit.inference.materials.material_pipeline import MaterialPipeline
from glowkit.inference.settings import MaterialSettings
from glowkit.manifests import mio_folder
from glowkit.manifests.labels import (
    BACKGROUND,
    MIO,
    LabelTable,
    derived_labels,
    label_colours,
    label_confusion,
)
from glowkit.manifests.reader import Asset, Dataset
from glowkit.models.preprocessing import channels_last
from glowkit.models.segmenter.predictor import Segmenter
from glowkit.training.segmenter.labelled_pictures import MioPictures, squared
from glowkit.training.settings import SegmenterSettings

CONSTANT = "best constant"
_ALL = "all"
_CHANNELS = ("metallic", "roughness")
_RELIT = {"psnr": "PSNR", "ssim": "SSIM", "object_psnr": "PSNR on the object", "clip_i": "CLIP"}
TABLES = {
    "Metallic and roughness": {
        f"{channel}_{kind}": f"{channel.capitalize()} {kind.upper()} ↓"
        for kind in ("mae", "rmse")
        for channel in _CHANNELS
    },
    "Relit": {
        f"{views}_{metric}": f"{label}, {views} ↑"
        for metric, label in _RELIT.items()
        for views in ("reference", "novel")
    },
}
_REFERENCE_VIEW, _NOVEL_VIEWS = "front", 3
# MIO's metaclass for each of Objaverse's categories.
_METACLASSES = {
    "cars-vehicles": "car",
    "furniture-home": "furniture",
    "architecture": "building",
    "music": "instrument",
    "nature-plants": "plant",
}


def score_on_assets(
    pipeline: MaterialPipeline,
    dataset: Dataset,
    split: Split,
    settings: EvaluationSettings,
    device: str | None,
    progress: bool,
) -> Evaluation:
    """Runs the whole of `glowkit materials` on each asset, and compares with its true maps."""
    ids, table = listed_ids(dataset, split, settings, must_glow=False), pipeline.segmenter.labels
    resolution = dataset.settings["render"]["resolution"]
    voting = MaterialSettings(texture_size=settings.texture_size_for(resolution), whole_scene=True)
    median, mean = _best_constants(dataset, ids)
    not_relit = why_not_relit(settings.relight)
    clip = None if not_relit else settings.networks.clip
    perceptual = PerceptualMetrics(Networks(lpips=None, inception=False, clip=clip), device)
    rows: dict[str, list[Row]] = defaultdict(list)
    confusions, examples = [], []
    notes = [f"{len(ids)} assets. The best constant is fitted to these same assets.", INTERVALS]
    with closing(Relighter(settings.relight, resolution)) as relighter:
        for asset_id in tqdm(ids, "scores", unit="asset", disable=not progress):
            asset = dataset[asset_id]
            baked, true = BakedAsset(asset, voting), stacked(asset, "metallic_roughness")
            colour = MaterialSampler.of_map(baked.prepared.atlas.corner_uv, baked.albedo)
            classes, _ = pipeline.classify(baked.prepared, colour, voting, settings.seed)
            label_map = baked.prepared.atlas.image(classes + 1)
            labels = baked.label_views(label_map) * (stacked(asset, "mask") > 0)
            found, seen = np.pad(table.values, [(1, 0), (0, 0)])[labels], labels > 0
            scored = {
                METHOD: _errors(true[seen], found[seen], found[seen]),
                CONSTANT: _errors(true[seen], median, mean),
            }
            if not not_relit:
                maps = {METHOD: table.values[label_map - 1]}
                maps[CONSTANT] = np.full_like(maps[METHOD], median)
                try:
                    for method, row in _relit(asset, baked, maps, relighter, perceptual, settings):
                        scored[method] |= row
                except AssetError as error:
                    notes.append(f"{asset_id} has no relit scores: {error.detail}.")
            confusion = label_confusion(_true_labels(asset, true, table), labels, table)
            confusions.append(confusion / max(confusion.sum(), 1))  # Assets weigh the same.
            for method, row in scored.items():
                rows[method].append({"asset_id": asset_id, "metaclass": _metaclass(asset)} | row)
            examples.append(_example(asset, true, found, scored[METHOD]))

    tables = {method: pd.DataFrame(own) for method, own in rows.items()}
    by_class, class_tables = class_scores(
        np.stack(confusions), tables[METHOD]["metaclass"].tolist(), table
    )
    metrics = [metric for columns in TABLES.values() for metric in columns]
    summary = pd.DataFrame(
        summarised(tables, metrics) + [{"method": METHOD} | row for row in by_class]
    )
    if not_relit:
        notes.append(f"Relit scores are unavailable: {not_relit}.")
    elif "clip" in perceptual.unavailable:
        notes.append(f"CLIP similarity is unavailable: {perceptual.unavailable['clip']}.")
    shown = [table_of(title, summary, columns, metrics) for title, columns in TABLES.items()]
    return Evaluation(
        "Material segmentation",
        tables[METHOD],
        tables[CONSTANT].assign(method=CONSTANT),
        summary,
        [*shown[: 1 if not_relit else 2], *class_tables],
        notes,
        examples,
        "The albedo, the true and the predicted metallic, then the true and predicted roughness.",
    )


def score_on_pictures(
    segmenter: Segmenter,
    folder: Path,
    split: Split,
    encoding: mio_folder.Encoding | None,
    progress: bool,
) -> Evaluation:
    """Scores every picture of the split. The network is not told their metaclasses."""
    if segmenter.labels != MIO:
        raise GlowkitError("this segmenter's classes are not MIO's: score it on a curated dataset")
    splits = mio_folder.SPLIT_FOLDERS if split == "all" else [split]
    pairs = [pair for name in splits for pair in mio_folder.find_pairs(folder, name)]
    if not pairs:
        raise GlowkitError(f"the {split} split of {folder} is empty: choose another with --split")
    # As in training, the encoding is detected from the whole folder.
    pictures = MioPictures(folder, SegmenterSettings(split="all", mio_encoding=encoding))
    rows, confusions, examples, colours = [], [], [], label_colours()
    for pair in tqdm(pairs, "scores", unit="picture", disable=not progress):
        picture, labels = squared(*pictures.read(pair), segmenter.resolution)
        shown, true = channels_last(picture), labels.numpy()
        found = segmenter.votes(shown, len(true)).argmax(axis=2) + 1
        confusions.append(confusion := label_confusion(true, found, MIO))
        accuracy = confusion.trace() / confusion.sum() if confusion.any() else np.nan
        name = str(pair.picture.relative_to(folder)).encode(errors="backslashreplace").decode()
        rows.append({"asset_id": name, "metaclass": pair.metaclass, "accuracy": accuracy})
        if confusion.any():
            tiles = [shown, colours[true], colours[found * (true != BACKGROUND)]]
            examples.append(Example.of(name, (accuracy,), f"{accuracy:.0%} right", [tiles]))
    summary, tables = class_scores(np.stack(confusions), [row["metaclass"] for row in rows], MIO)
    return Evaluation(
        "Material segmentation",
        pd.DataFrame(rows),
        pd.DataFrame(columns=["method", "asset_id"]),
        pd.DataFrame({"method": METHOD} | row for row in summary),
        tables,
        [f"{len(pairs)} pictures, each of which counts as an asset.", INTERVALS],
        examples,
        "The picture, its true labels, and the predicted labels.",
    )


def class_scores(
    confusions: Annotated[Floats, "items classes classes"],
    metaclasses: list[str],
    table: LabelTable,
) -> tuple[list[Row], list[Table]]:
    """Table 4 of the paper: IoU by class and mIoU by metaclass, as summary rows and tables."""
    if not confusions.any():
        return [], []
    total = confusions.sum(axis=0)
    by_class = [
        [name, f"{pixels / total.sum():.1%}", "-" if np.isnan(iou) else f"{iou:.3f}"]
        for name, pixels, iou in zip(table.names, total.sum(1), class_ious(total), strict=True)
    ]
    rows, by_metaclass = [], []
    for name in [_ALL, *sorted(set(metaclasses))]:
        own = confusions[[name in (_ALL, each) for each in metaclasses]]
        if len(own := own[own.any(axis=(1, 2))]):
            rows.append({"metric": "miou" if name == _ALL else f"{name}_miou"} | _miou(own))
            by_metaclass.append([name, str(len(own)), format_estimate(rows[-1], "miou")])
    return rows, [
        Table("By metaclass", ["", "Count", "mIoU ↑"], by_metaclass),
        Table("By class", ["", "Share of the pixels", "IoU ↑"], by_class),
    ]


def _best_constants(dataset: Dataset, ids: list[str]) -> tuple[Floats, Floats]:
    """The median has the least absolute error, and the mean the least squared."""
    random, samples = np.random.default_rng(0), []
    for asset in map(dataset.__getitem__, ids):
        values = stacked(asset, "metallic_roughness")[stacked(asset, "mask") > 0]
        samples.append(random.choice(values, 5000))
    return np.median(samples, axis=(0, 1)), np.mean(samples, axis=(0, 1), dtype=float)


def _errors(true: Floats, for_mae: Floats, for_rmse: Floats) -> Row:
    errors = {
        "mae": np.abs(true - for_mae).mean(axis=0, dtype=float),
        "rmse": np.sqrt(np.square(true - for_rmse).mean(axis=0, dtype=float)),
    }
    return {
        f"{channel}_{kind}": value
        for kind, values in errors.items()
        for channel, value in zip(_CHANNELS, values, strict=True)
    }


def _relit(
    asset: Asset,
    baked: BakedAsset,
    maps: dict[str, Floats],
    relighter: Relighter,
    perceptual: PerceptualMetrics,
    settings: EvaluationSettings,
) -> list[tuple[str, Row]]:
    """Table 5 of the paper: one reference view, and three at random."""
    random = random_for(asset, settings)
    others = [name for name in asset.views if name != _REFERENCE_VIEW]
    views = [_REFERENCE_VIEW, *random.choice(others, _NOVEL_VIEWS, replace=False).tolist()]
    seed = int(random.integers(2**31))
    on_object = np.stack([asset.views[name].mask > 0 for name in views])
    true = relighter.pictures(baked.glb(baked.metallic_roughness), views, seed)
    rows = []
    for method, values in maps.items():
        found = relighter.pictures(baked.glb(values), views, seed)
        for kind, part in (("reference", slice(1)), ("novel", slice(1, None))):
            if on_object[part].any():  # A flat asset seen edge on covers no pixel.
                pictures = found[part], true[part], on_object[part]
                scores = pixel_scores(*pictures) | perceptual.compare(None, *pictures)
                rows.append((method, {f"{kind}_{name}": it for name, it in scores.items()}))
    return rows


def _true_labels(asset: Asset, true: Floats, table: LabelTable) -> Integers:
    if table.are_prototypes:
        return table.nearest(true)
    return derived_labels(asset.material_names, stacked(asset, "material_id"), true[..., 0])


def _metaclass(asset: Asset) -> str:
    named = (_METACLASSES.get(category) for category in asset.record["categories"] or ())
    return next(filter(None, named), "other")


def _example(asset: Asset, true: Floats, found: Floats, row: Row) -> Example:
    view = list(asset.views).index("front_right")
    greys = [maps[view][..., [channel] * 3] for channel in (0, 1) for maps in (true, found)]
    errors = row["metallic_mae"], row["roughness_mae"]
    caption = f"metallic error {errors[0]:.2f}, roughness error {errors[1]:.2f}"
    tiles = [asset.views["front_right"].albedo, *greys]
    return Example.of(asset.asset_id, (-sum(errors),), caption, [tiles])


def _miou(confusions: Floats) -> dict[str, float]:
    """IoU is taken over pooled pixels, so each bootstrap draw pools its items again."""
    count, random = len(confusions), np.random.default_rng(0)
    draws = random.multinomial(count, np.full(count, 1 / count), RESAMPLES)
    pooled = np.tensordot(np.vstack([np.ones(count), draws]), confusions, 1)
    value, *drawn = (np.nanmean(class_ious(each)) for each in pooled)
    low, high = np.percentile(drawn, [2.5, 97.5])
    return {"value": value, "low": low, "high": high, "assets": count}
