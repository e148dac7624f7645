"""The networks that a run starts with: Paint's, another checkpoint's, its own, or new ones."""

from pathlib import Path

import torch

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.models.checkpoints import read_config
from glowkit.models.config import UNET_FILE, Architecture, UNetConfig
from glowkit.models.emissiongen.encoders import (
    DINO_FOLDER,
    PATCH_AUTOENCODER_FILE,
    VAE_FOLDER,
    Autoencoder,
    Dino,
    PretrainedAutoencoder,
    load_autoencoder,
)
from glowkit.models.emissiongen.hunyuan import find_paint, load_paint_unet, load_paint_vae
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.models.emissiongen.strength import STRENGTH_FILE
from glowkit.models.emissiongen.unet import DualBranchUNet
from glowkit.training.context import TrainContext
from glowkit.training.data import TrainingAssets
from glowkit.training.emissiongen.autoencoder_task import AutoencoderTask
from glowkit.training.loop import fit
from glowkit.training.resume import recipe_of, state_file_for
from glowkit.training.settings import EmissionSettings, Run


def starting_model(
    assets: TrainingAssets, settings: EmissionSettings, context: TrainContext, state_file: Path
) -> EmissionGen:
    """With the UNet on the CPU, and the frozen networks on the device and in the checkpoint."""
    if state_file.exists():
        model = _own(state_file, context.folder)
    else:
        source = settings.start_from
        model = _pretrained(source, settings) if source else _new(assets, settings, context)
        _check_fit(model, settings.resolution)
        context.wait()
        if context.is_main:
            # Left by a run that stopped before its first checkpoint, perhaps with other settings.
            for name in (VAE_FOLDER, PATCH_AUTOENCODER_FILE, STRENGTH_FILE):
                files.discard(context.folder / name)
            model.dino.save(context.folder)
            model.autoencoder.save(context.folder)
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
    return model


def as_used(settings: EmissionSettings, model: EmissionGen) -> EmissionSettings:
    """With what `start_from` decided in the place of what it overrode."""
    decided: dict[str, object] = {"network": model.unet.config.architecture}
    if settings.start_from and _is_checkpoint(settings.start_from):
        decided["dino"] = f"{settings.start_from}/{DINO_FOLDER}"
    return settings.model_copy(update=decided)


def chosen_dino(settings: Run) -> Dino:
    torch.manual_seed(settings.seed)
    return Dino.load(settings.dino) if settings.dino else Dino.untrained()


def _own(state_file: Path, folder: Path) -> EmissionGen:
    """The loop then fills the UNet from its state."""
    with torch.device("meta"):
        unet = DualBranchUNet(UNetConfig.check(read_config(state_file)["network"]))
    dino = Dino.load(folder / DINO_FOLDER)
    return EmissionGen(unet.to_empty(device="cpu"), load_autoencoder(folder), dino)


def _is_checkpoint(source: str) -> bool:
    return (files.expanded(source) / UNET_FILE).exists()


def _pretrained(source: str, settings: EmissionSettings) -> EmissionGen:
    if _is_checkpoint(source):
        return EmissionGen.from_pretrained(source, "cpu")
    folder = find_paint(source)
    unet = load_paint_unet(folder)
    return EmissionGen(unet, load_paint_vae(folder), chosen_dino(settings))


def _new(assets: TrainingAssets, settings: EmissionSettings, context: TrainContext) -> EmissionGen:
    dino = chosen_dino(settings)
    autoencoder: Autoencoder
    if settings.autoencoder.pretrained:
        autoencoder = PretrainedAutoencoder.load(settings.autoencoder.pretrained)
    else:
        _check_resolution(settings.resolution, settings.autoencoder.patch_size, settings.network)
        torch.manual_seed(settings.seed)
        task = AutoencoderTask(assets, settings)
        others = {"data": assets.digest, "seed": settings.seed, "resolution": settings.resolution}
        recipe = recipe_of(settings.autoencoder) | others
        state_file = state_file_for(context.scratch, task.name, recipe)
        fit(task, settings.autoencoder, context, state_file, recipe)
        autoencoder = task.network
    torch.manual_seed(settings.seed)
    config = UNetConfig(
        architecture=settings.network,
        latent_channels=autoencoder.latent_channels,
        dino_width=dino.width,
    )
    return EmissionGen(DualBranchUNet(config), autoencoder, dino)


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
