"""`glowkit.train`: works out a run's settings, and hands it to the model's own training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glowkit.manifests.reader import Dataset, open_dataset
from glowkit.training.context import TrainContext
from glowkit.training.data import TrainingAssets
from glowkit.training.emissiongen.train import refit_strength, train_emission
from glowkit.training.presets import Model, Preset, TrainSettings, with_changes
from glowkit.training.resume import base_settings, checkpoint_folder
from glowkit.training.segmenter.labelled_pictures import open_pictures
from glowkit.training.segmenter.task import train_segmenter
from glowkit.training.settings import EmissionSettings, SegmenterSettings


def train(
    model: Model,
    data: Dataset | str | Path,
    out: str | Path,
    preset: Preset | None = None,
    settings: TrainSettings | Mapping[str, Any] | None = None,
    *,
    progress: bool = True,
) -> Path:
    """Trains into the checkpoint folder `out`, or resumes there, and returns the folder.

    A new run starts from `preset`, which is "small" by default. A resumed run starts from its
    checkpoint's settings. `settings` go on top: a nested dict such as {"loss": {"dice_weight": 0}},
    or a settings object, of which only the fields that were set explicitly count.
    """
    folder = checkpoint_folder(out)
    preset_name, base = base_settings(folder, model, preset)
    chosen = with_changes(base, settings)
    # The data is opened first, so that bad data leaves no folder behind.
    if isinstance(chosen, SegmenterSettings):
        pictures = open_pictures(data, chosen)
        with TrainContext(folder, chosen, progress).claimed() as context:
            train_segmenter(pictures, preset_name, chosen, context)
        return folder
    assets = TrainingAssets(open_dataset(data), chosen)
    with TrainContext(folder, chosen, progress).claimed() as context:
        if isinstance(chosen, EmissionSettings):
            train_emission(assets, preset_name, chosen, context)
        else:
            refit_strength(assets, preset_name, chosen, context)
    return folder
