"""Scores a segmenter on a dataset's assets, through the whole of `glowkit materials`."""

from collections import defaultdict
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.core.arrays import Floats, Integers
from glowkit.core.errors import AssetError
from glowkit.evaluation.appearance import stacked
from glowkit.evaluation.cases import listed_ids, random_for
from glowkit.evaluation.class_scores import class_scores
from glowkit.evaluation.perception import Perception
from glowkit.evaluation.pixel_scores import likeness
from glowkit.evaluation.rebuilt import Rebuilt
from glowkit.evaluation.relighting import Relighter, why_not_relit
from glowkit.evaluation.results import INTERVALS, METHOD, Evaluation, Example, sheet
from glowkit.evaluation.settings import EvaluationSettings, Networks, Split
from glowkit.evaluation.summary import summarised, table_of
from glowkit.inference.material_pipeline import MaterialPipeline
from glowkit.inference.settings import MaterialSettings
from glowkit.manifests.derived_labels import derived_labels
from glowkit.manifests.labels import LabelTable, label_confusion
from glowkit.manifests.reader import Asset, Dataset

CONSTANT = "best constant"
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
# By Objaverse's categories.
_METACLASSES = {
    "cars-vehicles": "car",
    "furniture-home": "furniture",
    "architecture": "building",
    "music": "instrument",
    "nature-plants": "plant",
}

Row = dict[str, Any]


def score_on_assets(
    pipeline: MaterialPipeline,
    dataset: Dataset,
    split: Split,
    settings: EvaluationSettings,
    device: str | None,
    progress: bool,
) -> Evaluation:
    ids, table = listed_ids(dataset, split, settings, must_glow=False), pipeline.segmenter.labels
    resolution = dataset.settings["render"]["resolution"]
    voting = MaterialSettings(texture_size=settings.texture_size_for(resolution), whole_scene=True)
    median, mean = _best_constants(dataset, ids)
    not_relit = why_not_relit(settings.relight)
    clip = None if not_relit else settings.networks.clip
    perception = Perception(Networks(lpips=None, inception=False, clip=clip), device)
    rows: dict[str, list[Row]] = defaultdict(list)
    confusions, examples = [], []
    notes = [f"{len(ids)} assets. The best constant is fitted to these very assets.", INTERVALS]
    with closing(Relighter(settings.relight, resolution)) as relighter:
        for asset_id in tqdm(ids, "scores", unit="asset", disable=not progress):
            asset = dataset[asset_id]
            rebuilt, true = Rebuilt(asset, voting), stacked(asset, "metallic_roughness")
            colour = MaterialSampler.of_map(rebuilt.prepared_mesh.atlas.corner_uv, rebuilt.albedo)
            classes, _ = pipeline.classify(rebuilt.prepared_mesh, colour, voting, settings.seed)
            label_map = rebuilt.prepared_mesh.atlas.image(classes + 1)
            labels = rebuilt.label_views(label_map) * (stacked(asset, "mask") > 0)
            found, seen = np.pad(table.values, [(1, 0), (0, 0)])[labels], labels > 0
            scored = {
                METHOD: _errors(true[seen], found[seen], found[seen]),
                CONSTANT: _errors(true[seen], median, mean),
            }
            if not not_relit:
                maps = {METHOD: table.values[label_map - 1]}
                maps[CONSTANT] = np.full_like(maps[METHOD], median)
                try:
                    relit = _relit(asset, rebuilt, maps, relighter, perception, settings)
                except AssetError as error:
                    relit = []
                    notes.append(f"{asset_id} has no relit scores: {error.detail}.")
                for method, row in relit:
                    scored[method] |= row
            confusion = label_confusion(_true_labels(asset, true, table), labels, table)
            confusions.append(confusion / max(confusion.sum(), 1))  # Every asset counts alike.
            for method, row in scored.items():
                rows[method].append({"asset_id": asset_id, "metaclass": _metaclass(asset)} | row)
            examples.append(_example(asset, true, found, scored[METHOD]))

    tables = {method: pd.DataFrame(own) for method, own in rows.items()}
    by_class, class_tables = class_scores(
        np.stack(confusions), tables[METHOD]["metaclass"].tolist(), table
    )
    metrics = [metric for labels_ in TABLES.values() for metric in labels_]
    summary = pd.DataFrame(
        summarised(tables, metrics) + [{"method": METHOD} | row for row in by_class]
    )
    if not_relit:
        notes.append(f"Relit scores are unavailable: {not_relit}.")
    elif "clip" in perception.unavailable:
        notes.append(f"CLIP similarity is unavailable: {perception.unavailable['clip']}.")
    shown = [table_of(title, summary, labels_, metrics) for title, labels_ in TABLES.items()]
    return Evaluation(
        "Material segmentation",
        tables[METHOD],
        tables[CONSTANT].assign(method=CONSTANT),
        summary,
        [*shown[: 1 if not_relit else 2], *class_tables],
        notes,
        examples,
        "The albedo; the true metallic and that found; the true roughness and that found.",
    )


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
    rebuilt: Rebuilt,
    maps: dict[str, Floats],
    relighter: Relighter,
    perception: Perception,
    settings: EvaluationSettings,
) -> list[tuple[str, Row]]:
    """Table 5 of the paper: one reference view, and three at random."""
    random = random_for(asset, settings)
    others = [name for name in asset.views if name != _REFERENCE_VIEW]
    views = [_REFERENCE_VIEW, *random.choice(others, _NOVEL_VIEWS, replace=False).tolist()]
    seed = int(random.integers(2**31))
    on_object = np.stack([asset.views[name].mask > 0 for name in views])
    true = relighter.pictures(rebuilt.glb(rebuilt.metallic_roughness), views, seed)
    rows = []
    for method, values in maps.items():
        found = relighter.pictures(rebuilt.glb(values), views, seed)
        for kind, part in (("reference", slice(1)), ("novel", slice(1, None))):
            if on_object[part].any():  # A sheet, seen edge on, covers nothing.
                pictures = found[part], true[part], on_object[part]
                scores = likeness(*pictures) | perception.compare(None, *pictures)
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
    return Example(asset.asset_id, (-sum(errors),), caption, sheet([tiles]))
