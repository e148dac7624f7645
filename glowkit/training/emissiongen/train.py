"""Trains the networks of an EmissionGen checkpoint in turn: autoencoder, UNet, then estimator."""

import torch

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.models.checkpoints import read_config, read_run, weights_digest
from glowkit.models.config import (
    DINO_FOLDER,
    PATCH_AUTOENCODER_FILE,
    STRENGTH_FILE,
    UNET_FILE,
    VAE_FOLDER,
    Architecture,
    UNetConfig,
)
from glowkit.models.emissiongen.encoders import (
    Autoencoder,
    Dino,
    PretrainedAutoencoder,
    load_autoencoder,
)
from glowkit.models.emissiongen.hunyuan import find_paint, load_paint_unet, load_paint_vae
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.models.emissiongen.unet import DualBranchUNet
from glowkit.training.context import TrainContext
from glowkit.training.data import TrainingAssets
from glowkit.training.emissiongen.autoencoder_task import AutoencoderTask
from glowkit.training.emissiongen.strength_task import StrengthTask
from glowkit.training.emissiongen.targets import LatentCache
from glowkit.training.emissiongen.unet_task import EmissionTask
from glowkit.training.loop import fit, micro_batches
from glowkit.training.resume import TrainingState, fingerprint_of, record_run
from glowkit.training.settings import EmissionSettings, ReferenceInputs, StrengthSettings


def train_emission(
    assets: TrainingAssets, preset: str | None, settings: EmissionSettings, context: TrainContext
) -> None:
    folder = context.folder
    for optimisation in (settings, settings.strength):  # A bad batch size is refused at once.
        micro_batches(optimisation, context.rank, context.process_count)
    fingerprint = fingerprint_of(settings, without=("steps", "strength"), data=assets.digest)
    state = TrainingState.of_run(folder / UNET_FILE, "emission", fingerprint, settings.steps)
    before, estimator = read_run(folder, "emission"), read_run(folder, "strength")
    is_resumed = state.path.exists()
    if is_resumed:
        model = _stored_model(state, context)
    elif settings.start_from:
        model = _pretrained_model(settings.start_from, settings)
    else:
        model = _new_model(assets, preset, settings, context)
    _check_fit(model, settings.resolution)
    settings = _as_used(settings, model)
    record_run(context, "emission", preset, settings)
    if context.is_main and not is_resumed:
        # A run that stopped before its first checkpoint may have left these, with other settings.
        for name in (VAE_FOLDER, PATCH_AUTOENCODER_FILE, STRENGTH_FILE):
            files.discard(folder / name)
        model.dino.save(folder)
        model.autoencoder.save(folder)

    _prepare(model, settings, context)
    cache = LatentCache(context.scratch / "latents", model, settings)
    cache.fill(assets, settings.steps * settings.batch_size, model, context)
    fit(EmissionTask(model, assets, cache, settings), settings, context, state)

    # An estimator that `train strength` refitted is kept, unless this run changes `strength.*`.
    is_same = (
        before and settings.strength.check(before["settings"]["strength"]) == settings.strength
    )
    if not (is_same and estimator and estimator["is_refit"] and (folder / STRENGTH_FILE).exists()):
        record_run(context, "strength", None, settings.for_strength())
        _fit_strength(model.dino, assets, settings.for_strength(), context)


def refit_strength(
    assets: TrainingAssets, preset: str | None, settings: StrengthSettings, context: TrainContext
) -> None:
    """Fits the estimator alone. Beside a UNet, it must use that UNet's DINOv2."""
    own_dino, has_unet = context.folder / DINO_FOLDER, (context.folder / UNET_FILE).exists()
    dino = Dino.load(own_dino) if has_unet else _chosen_dino(settings)
    used = settings.model_copy(update={"dino": str(own_dino)}) if has_unet else settings
    record_run(context, "strength", preset, used, is_refit=has_unet)
    if context.is_main and not has_unet:
        dino.save(context.folder)
    _fit_strength(dino, assets, settings, context)


def _fit_strength(
    dino: Dino, assets: TrainingAssets, settings: StrengthSettings, context: TrainContext
) -> None:
    fingerprint = fingerprint_of(settings, data=assets.digest, dino=weights_digest(dino))
    torch.manual_seed(settings.seed)
    task = StrengthTask(dino.to(context.device), assets, settings)
    fit(task, settings, context, TrainingState.matching(context, task.name, fingerprint))


def _stored_model(state: TrainingState, context: TrainContext) -> EmissionGen:
    """The UNet is left empty, because the loop fills it from the training state."""
    with torch.device("meta"):
        unet = DualBranchUNet(UNetConfig.check(read_config(state.path)["network"]))
    dino = Dino.load(context.folder / DINO_FOLDER)
    return EmissionGen(unet.to_empty(device="cpu"), load_autoencoder(context.folder), dino)


def _pretrained_model(source: str, settings: EmissionSettings) -> EmissionGen:
    if _is_checkpoint(source):
        return EmissionGen.from_pretrained(source, "cpu")
    folder = find_paint(source)
    return EmissionGen(load_paint_unet(folder), load_paint_vae(folder), _chosen_dino(settings))


def _new_model(
    assets: TrainingAssets, preset: str | None, settings: EmissionSettings, context: TrainContext
) -> EmissionGen:
    dino = _chosen_dino(settings)
    autoencoder: Autoencoder
    if settings.autoencoder.pretrained:
        autoencoder = PretrainedAutoencoder.load(settings.autoencoder.pretrained)
    else:
        _check_resolution(settings.resolution, settings.autoencoder.patch_size, settings.network)
        record_run(context, "emission", preset, settings)  # The run can resume from here on.
        torch.manual_seed(settings.seed)
        task = AutoencoderTask(assets, settings)
        fingerprint = fingerprint_of(
            settings.autoencoder,
            data=assets.digest,
            seed=settings.seed,
            resolution=settings.resolution,
        )
        state = TrainingState.matching(context, task.name, fingerprint)
        fit(task, settings.autoencoder, context, state)
        autoencoder = task.network
    torch.manual_seed(settings.seed)
    config = UNetConfig(
        architecture=settings.network,
        latent_channels=autoencoder.latent_channels,
        dino_width=dino.width,
    )
    return EmissionGen(DualBranchUNet(config), autoencoder, dino)


def _prepare(model: EmissionGen, settings: EmissionSettings, context: TrainContext) -> None:
    """Moves the frozen networks to the device. The UNet stays on the CPU until the loop starts."""
    model.precision = context.precision
    unet = model.unet.float()
    unet.config = unet.config.model_copy(update={"usage": settings.usage})
    model.recompute_activations(settings.gradient_checkpointing)
    if unet.config.is_from_paint:
        unet.freeze_pretrained_parts()
    for frozen in (model.autoencoder, model.dino):
        frozen.requires_grad_(False).to(context.device, torch.float32)
    if settings.compile:
        model.compile()


def _as_used(settings: EmissionSettings, model: EmissionGen) -> EmissionSettings:
    """Replaces the settings that `start_from` overrides with the values that it brought."""
    decided: dict[str, object] = {"network": model.unet.config.architecture}
    if settings.start_from and _is_checkpoint(settings.start_from):
        decided["dino"] = f"{settings.start_from}/{DINO_FOLDER}"
    return settings.model_copy(update=decided)


def _chosen_dino(settings: ReferenceInputs) -> Dino:
    torch.manual_seed(settings.seed)
    return Dino.load(settings.dino) if settings.dino else Dino.untrained()


def _is_checkpoint(source: str) -> bool:
    return (files.expanded(source) / UNET_FILE).exists()


def _check_fit(model: EmissionGen, resolution: int) -> None:
    config = model.unet.config
    _check_resolution(resolution, model.autoencoder.reduction, config.architecture)
    if model.dino.width != config.dino_width:
        raise GlowkitError(
            f"this UNet reads DINOv2 features {config.dino_width} wide, and dino gives "
            f"{model.dino.width}"
        )


def _check_resolution(resolution: int, reduction: int, architecture: Architecture) -> None:
    multiple = reduction * 2 ** (len(architecture.widths) - 1)
    if resolution % multiple:
        raise GlowkitError(f"with these networks, resolution must be a multiple of {multiple}")
