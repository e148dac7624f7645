"""The folder that a run trains into, and the settings that it records there."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings, read_values
from glowkit.models.checkpoints import read_config, save_tensors
from glowkit.models.config import SEGMENTER_FILE, UNET_FILE
from glowkit.models.emissiongen.encoders import DINO_FOLDER, PATCH_AUTOENCODER_FILE, VAE_FOLDER
from glowkit.models.emissiongen.strength import STRENGTH_FILE
from glowkit.models.segmenter.network import SAM_FOLDER
from glowkit.training.context import TrainContext
from glowkit.training.settings import Machine

Model = Literal["emission", "strength", "materials"]
_SETTINGS_FILE = "{}-settings.json"


def checkpoint_folder(out: str | Path) -> Path:
    """Refuses one whose weights are somebody else's."""
    folder = files.local_output(out, "a checkpoint")
    if not any(recorded(folder, model) for model in get_args(Model)):
        weights = (PATCH_AUTOENCODER_FILE, STRENGTH_FILE, UNET_FILE, SEGMENTER_FILE)
        for name in (VAE_FOLDER, DINO_FOLDER, SAM_FOLDER, *weights):
            if (folder / name).exists():
                raise GlowkitError(f"{folder} is not a glowkit checkpoint, yet it holds {name}")
    return folder


def recorded(folder: Path, model: Model) -> dict[str, Any]:
    path = folder / _SETTINGS_FILE.format(model)
    return read_values(path) if path.exists() else {}


def record(context: TrainContext, model: Model, settings: Settings) -> None:
    if context.is_main:
        path = context.folder / _SETTINGS_FILE.format(model)
        files.write_bytes(str(path), settings.model_dump_json(indent=2).encode())
    context.wait()


_FREE = {*Machine.model_fields, "examples_at_once", "checkpoint_every", "validate_every"}
_FREE |= {"guidance", "sampling_steps", "compile"}
# What a recipe means by leaving a setting out. Stored states are named by their recipes, so a
# setting that they do not mention must stay out of those that equal them.
_UNSAID = {
    "recolour": False,
    "highlights": False,
    "network.copies_colours": False,
    "references.backgrounds": True,
    "references.paired": True,
}

Recipe = dict[str, Any]


def recipe_of(settings: Settings, without: tuple[str, ...] = (), **others: Any) -> Recipe:
    """Flat, with keys as `--set` writes them."""
    values = settings.model_dump(mode="json", exclude=set(without))
    flat: Recipe = {}
    for key, value in values.items():
        group = {f"{key}.{name}": it for name, it in value.items()} if type(value) is dict else None
        flat |= group or {key: value}
    return {key: it for key, it in flat.items() if key.rpartition(".")[2] not in _FREE} | others


def state_file_for(scratch: Path, name: str, recipe: Recipe) -> Path:
    """For a network that is quick to fit again: another recipe starts afresh."""
    said = {key: it for key, it in recipe.items() if key not in _UNSAID or _UNSAID[key] != it}
    digest = hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()[:16]
    return scratch / f"{name}-{digest}.safetensors"


def refuse_another_run(state_file: Path, weights_file: Path, recipe: Recipe, steps: int) -> None:
    folder = weights_file.parent
    remedy = f"choose another --out, with --set start_from={folder} to go on from its weights"
    if not state_file.exists():
        if weights_file.exists():
            raise GlowkitError(f"{folder} holds a model whose training state is gone: {remedy}")
        return
    saved = read_config(state_file)
    changes = [
        "other assets" if key == "data" else f"{key}={value}"
        for key, value in (_UNSAID | saved["recipe"]).items()
        if recipe.get(key, value) != value
    ]
    if changes:
        listed = ", ".join(changes[:3]) + (" and more" if changes[3:] else "")
        raise GlowkitError(f"{folder} was trained with {listed}: {remedy}")
    if saved["step"] > steps:
        raise GlowkitError(f"{folder} is at step {saved['step']}, past steps={steps}")


def whole(tensor: Tensor) -> Tensor:
    """Every process must call this on a sharded tensor."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def gathered(tensors: dict[str, Tensor], is_main: bool) -> dict[str, Tensor]:
    """In the main process's memory, one at a time, so that no device holds them all."""
    joined = ((name, whole(tensor.detach())) for name, tensor in tensors.items())
    return {name: tensor.cpu() for name, tensor in joined if is_main}


def saved_step(path: Path) -> int:
    return read_config(path)["step"] if path.exists() else 0


def moments(
    optimiser: torch.optim.Optimizer, trained: dict[str, nn.Parameter]
) -> dict[str, Tensor]:
    return {
        f"{kind}/{name}": value
        for name, weight in trained.items()
        for kind, value in optimiser.state.get(weight, {}).items()
    }


def save_state(
    path: Path, weights: dict[str, Tensor], moments: dict[str, Tensor], **config: Any
) -> None:
    named = {f"weights/{name}": tensor for name, tensor in weights.items()}
    save_tensors(path, named | moments, config)


def restore_weights(path: Path, network: nn.Module) -> None:
    with safe_open(path, "pt") as file:
        network.load_state_dict(
            {name: file.get_tensor(f"weights/{name}") for name in network.state_dict()}
        )


def restore_moments(
    path: Path, optimiser: torch.optim.Optimizer, trained: dict[str, nn.Parameter]
) -> None:
    with safe_open(path, "pt") as file:
        for key in file.offset_keys():
            kind, name = key.split("/")
            if kind != "weights":
                weight = trained[name]
                value = file.get_tensor(key).to(weight.device, copy=True)
                if isinstance(weight, DTensor) and kind != "step":
                    mesh, placements = weight.device_mesh, weight.placements
                    value = distribute_tensor(value, mesh, placements, src_data_rank=None)
                optimiser.state[weight][kind] = value
