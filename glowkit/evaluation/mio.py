"""Scores a segmenter on the pictures of a MIO folder."""

from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from glowkit.core.errors import GlowkitError
from glowkit.evaluation.class_scores import class_scores
from glowkit.evaluation.results import INTERVALS, METHOD, Evaluation, Example, sheet
from glowkit.evaluation.settings import Split
from glowkit.manifests import mio_folder
from glowkit.manifests.labels import BACKGROUND, MIO, label_colours, label_confusion
from glowkit.models.pictures import channels_last
from glowkit.models.segmenter import Segmenter
from glowkit.training.labelled_pictures import MioPictures
from glowkit.training.material_examples import squared
from glowkit.training.material_settings import SegmenterSettings


def score_on_pictures(
    segmenter: Segmenter,
    folder: Path,
    split: Split,
    encoding: mio_folder.Encoding | None,
    progress: bool,
) -> Evaluation:
    """Every picture of the split. The network is not told their metaclasses."""
    if segmenter.labels != MIO:
        raise GlowkitError("this segmenter's classes are not MIO's: score it on a curated dataset")
    splits = mio_folder.SPLIT_FOLDERS if split == "all" else [split]
    pairs = [pair for name in splits for pair in mio_folder.find_pairs(folder, name)]
    if not pairs:
        raise GlowkitError(f"the {split} split of {folder} is empty: choose another with --split")
    # All of the folder tells its encoding, as in training.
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
            examples.append(Example(name, (accuracy,), f"{accuracy:.0%} right", sheet([tiles])))
    summary, tables = class_scores(np.stack(confusions), [row["metaclass"] for row in rows], MIO)
    return Evaluation(
        "Material segmentation",
        pd.DataFrame(rows),
        pd.DataFrame(columns=["method", "asset_id"]),
        pd.DataFrame({"method": METHOD} | row for row in summary),
        tables,
        [f"{len(pairs)} pictures, each of which counts as an asset.", INTERVALS],
        examples,
        "The picture, its labels, and those found.",
    )
