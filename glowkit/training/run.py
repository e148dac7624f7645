"""`glowkit.train`: each network of a checkpoint in turn."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import torch

from glowkit.core.errors import GlowkitError
from glowkit.core.settings import layered
from glowkit.manifests.reader import Dataset, open_dataset
from glowkit.models.checkpoints import weights_digest
from glowkit.models.config import SEGMENTER_FILE, UNET_FILE
from glowkit.models.emissiongen.encoders import DINO_FOLDER, Dino
from glowkit.models.emissiongen.strength import STRENGTH_FILE
from glowkit.training.context import TrainContext
from glowkit.training.data import TrainingAssets
from glowkit.training.emissiongen.strength_task import StrengthTask
from glowkit.training.emissiongen.targets import LatentStore
from glowkit.training.emissiongen.train import as_used, chosen_dino, starting_model
from glowkit.training.emissiongen.unet_task import EmissionTask
from glowkit.training.loop import fit, parts_of_a_step
from glowkit.training.presets import MATERIAL_PRESETS, PRESETS
from glowkit.training.resume import (
    Model,
    checkpoint_folder,
    recipe_of,
    record,
    recorded,
    refuse_another_run,
    state_file_for,
)
from glowkit.training.segmenter.labelled_pictures import (
    LabelledPictures,
    MioPictures,
    open_pictures,
)
from glowkit.training.segmenter.task import SegmenterTask, calibrate
from glowkit.training.settings import (
    EmissionSettings,
    SegmenterSettings,
    StrengthFit,
    StrengthSettings,
)


def train(
    model: Model,
    data: Dataset | str | Path,
    out: str | Path,
    preset: Literal["tiny", "small", "paper"] | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    progress: bool = True,
) -> Path:
    """Train into the checkpoint folder `out`, or resume there, and return it.

    `settings` are nested changes to the preset, such as {"loss": {"dice_weight": 0}}. The preset
    is "small" by default, but a checkpoint's estimator is refitted with its own settings.
    """
    folder = checkpoint_folder(out)
    if model == "strength" and not preset and (own := recorded(folder, "emission")):
        settings = layered(EmissionSettings.check(own).for_strength().model_dump(), settings or {})
    chosen = checked_settings(model, preset or "small", settings or {})
    if isinstance(chosen, SegmenterSettings):
        _train_materials(
            open_pictures(data, chosen), chosen, TrainContext(folder, chosen, progress)
        )
        return folder
    assets = TrainingAssets(open_dataset(data), chosen)
    context = TrainContext(folder, chosen, progress)
    with context.claimed():
        if isinstance(chosen, EmissionSettings):
            _train_emission(assets, chosen, context, "strength" in (settings or {}))
        else:
            _train_strength_alone(assets, chosen, context)
    return folder


def _train_emission(
    assets: TrainingAssets, settings: EmissionSettings, context: TrainContext, sets_strength: bool
) -> None:
    for optimisation in (settings, settings.strength):  # Refused now, and not after days.
        parts_of_a_step(optimisation, context.rank, context.process_count)
    state_file = context.scratch / "emission.safetensors"
    recipe = recipe_of(settings, without=("steps", "strength"), data=assets.digest)
    refuse_another_run(state_file, context.folder / UNET_FILE, recipe, settings.steps)
    before = recorded(context.folder, "emission")
    context.wait()  # Every process must have read that before the main one writes it.
    if not before:
        record(context, "emission", settings)  # The folder is now ours to resume in.
    model = starting_model(assets, settings, context, state_file)
    settings = as_used(settings, model)
    record(context, "emission", settings)
    levels = len(model.unet.config.architecture.widths)
    store = LatentStore(context.scratch / "latents", model.autoencoder, levels, settings)
    store.fill(assets, settings.steps * settings.batch_size, model.autoencoder, context)
    fit(EmissionTask(model, assets, store, settings), settings, context, state_file, recipe)

    # An estimator that `train strength` made since is kept, unless this run asks for a new one.
    is_same = not sets_strength or StrengthFit.check(before.get("strength")) == settings.strength
    is_refitted = recorded(context.folder, "strength").get("dino") == DINO_FOLDER
    if not (is_same and is_refitted and (context.folder / STRENGTH_FILE).exists()):
        _train_strength(model.dino, assets, settings.for_strength(), context)


def _train_strength_alone(
    assets: TrainingAssets, settings: StrengthSettings, context: TrainContext
) -> None:
    folder = context.folder
    if (folder / UNET_FILE).exists():
        # The UNet depends on this one. Naming it also marks the estimator as a refit.
        settings = settings.model_copy(update={"dino": DINO_FOLDER})
        dino = Dino.load(folder / DINO_FOLDER)
    else:
        dino = chosen_dino(settings)
        record(context, "strength", settings)
        if context.is_main:
            dino.save(folder)
    _train_strength(dino, assets, settings, context)


def _train_strength(
    dino: Dino, assets: TrainingAssets, settings: StrengthSettings, context: TrainContext
) -> None:
    record(context, "strength", settings)
    recipe = recipe_of(settings, data=assets.digest, dino=weights_digest(dino))
    torch.manual_seed(settings.seed)
    task = StrengthTask(dino.to(context.device), assets, settings)
    fit(task, settings, context, state_file_for(context.scratch, task.name, recipe), recipe)


def _train_materials(
    pictures: LabelledPictures, settings: SegmenterSettings, context: TrainContext
) -> None:
    with context.claimed():
        state_file = context.scratch / "materials.safetensors"
        recipe = recipe_of(settings, without=("steps",), data=pictures.digest)
        refuse_another_run(state_file, context.folder / SEGMENTER_FILE, recipe, settings.steps)
        task = SegmenterTask(pictures, settings, context.folder if state_file.exists() else None)
        guessed = {"mio_encoding": pictures.encoding} if isinstance(pictures, MioPictures) else {}
        record(context, "materials", settings.model_copy(update=guessed))
        fit(task, settings, context, state_file, recipe)
        has_unseen = pictures.validation_name == "validation"
        if context.is_main and has_unseen and pictures.labels.are_prototypes:
            calibrate(context.folder, pictures, str(context.device))
        context.wait()


def checked_settings(
    model: str, preset: str, changes: Mapping[str, Any]
) -> EmissionSettings | StrengthSettings | SegmenterSettings:
    if preset not in PRESETS:
        raise GlowkitError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    if model == "emission":
        return EmissionSettings.check(layered(PRESETS[preset], changes))
    if model == "strength":
        base = EmissionSettings.check(PRESETS[preset]).for_strength().model_dump()
        return StrengthSettings.check(layered(base, changes))
    if model == "materials":
        return SegmenterSettings.check(layered(MATERIAL_PRESETS[preset], changes))
    raise GlowkitError(f"model must be emission, strength or materials, not {model!r}")
