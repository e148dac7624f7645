"""What a checkpoint keeps so that a run can resume: its settings, and its training state.

A run's fingerprint is the settings and data that decide its result. A state is only ever resumed
by a run with the same fingerprint.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings
from glowkit.models import config
from glowkit.models.checkpoints import flattened, read_config, read_run, save_run, save_tensors
from glowkit.training.context import SCRATCH_FOLDER, TrainContext
from glowkit.training.presets import Model, TrainSettings, preset_settings
from glowkit.training.settings import EmissionSettings, Machine

Fingerprint = dict[str, Any]

# These settings do not alter the trained weights.
_FREE = {*Machine.model_fields, "examples_at_once", "checkpoint_every", "validate_every"}
_FREE |= {"guidance", "sampling_steps", "compile"}
_WEIGHTS = (
    *(config.VAE_FOLDER, config.DINO_FOLDER, config.SAM_FOLDER),
    *(config.PATCH_AUTOENCODER_FILE, config.STRENGTH_FILE, config.UNET_FILE, config.SEGMENTER_FILE),
)


def checkpoint_folder(out: str | Path) -> Path:
    """Refuses a folder whose weights glowkit did not write, since training would replace them."""
    folder = files.local_output(out, "a checkpoint")
    runs = [read_run(folder, model) for model in get_args(Model)]
    for name in _WEIGHTS:
        if not any(runs) and (folder / name).exists():
            raise GlowkitError(f"{folder} is not a glowkit checkpoint, yet it holds {name}")
    return folder


def base_settings(
    folder: Path, model: Model, preset: str | None
) -> tuple[str | None, TrainSettings]:
    """The preset and settings of the run that `folder` holds, or else those of `preset`."""
    new = preset_settings(model, preset or "small")
    run, state_file = read_run(folder, model), _state_file(folder, model)
    is_refit = run and run["is_refit"]
    if model == "strength" and not is_refit and (emission := read_run(folder, "emission")):
        settings = EmissionSettings.check(emission["settings"]).for_strength()
        run = {"preset": None, "settings": settings.model_dump()}
    if run and preset in (None, run["preset"]):
        # The record shows what `start_from` decided. The fingerprint has what was asked for.
        asked = read_config(state_file)["fingerprint"] if state_file.exists() else {}
        for key in asked.keys() - {"data"}:
            group, _, name = key.rpartition(".")
            (run["settings"][group] if group else run["settings"])[name] = asked[key]
        return run["preset"], new.check(run["settings"])
    if run and state_file.exists():
        raise GlowkitError(
            f"{folder} was trained with the preset {run['preset']}, not {preset}: "
            "leave the preset out to resume it, or choose another --out"
        )
    return preset or "small", new


def record_run(
    context: TrainContext,
    model: Model,
    preset: str | None,
    settings: Settings,
    is_refit: bool = False,
) -> None:
    """`is_refit` marks an estimator that `train strength` fitted beside a finished UNet."""
    context.wait()  # Every process must have read the earlier record first.
    if context.is_main:
        save_run(context.folder, model, settings, preset=preset, is_refit=is_refit)
    context.wait()


def fingerprint_of(settings: Settings, without: tuple[str, ...] = (), **others: Any) -> Fingerprint:
    flat = flattened(settings.model_dump(mode="json", exclude=set(without)))
    return {key: it for key, it in flat.items() if key.rpartition(".")[2] not in _FREE} | others


@dataclass(frozen=True)
class TrainingState:
    """One file with the step, weights and optimiser moments, for any number of processes."""

    path: Path
    fingerprint: Fingerprint

    @classmethod
    def of_run(cls, weights_file: Path, model: Model, fingerprint: Fingerprint, steps: int) -> Self:
        """The state of a long training. Refuses to mix it with another run, or to replace one."""
        folder = weights_file.parent
        state = cls(_state_file(folder, model), fingerprint)
        remedy = f"choose another --out, with --set start_from={folder} to go on from its weights"
        if not state.path.exists():
            if weights_file.exists():
                raise GlowkitError(f"{folder} holds a model whose training state is gone: {remedy}")
            return state
        changes = [
            "other assets" if key == "data" else f"{key}={value}"
            for key, value in read_config(state.path)["fingerprint"].items()
            if fingerprint.get(key) != value
        ]
        if changes:
            listed = ", ".join(changes[:3]) + (" and more" if changes[3:] else "")
            raise GlowkitError(f"{folder} was trained with {listed}: {remedy}")
        if state.step > steps:
            raise GlowkitError(f"{folder} is at step {state.step}, past steps={steps}")
        return state

    @classmethod
    def matching(cls, context: TrainContext, name: str, fingerprint: Fingerprint) -> Self:
        """The state of a short training. A new fingerprint starts afresh, in a file of its own."""
        for path in sorted(context.scratch.glob(f"{name}-*.safetensors")):
            if read_config(path)["fingerprint"] == fingerprint:
                return cls(path, fingerprint)
        digest = hashlib.sha256(json.dumps(fingerprint, sort_keys=True).encode()).hexdigest()[:16]
        return cls(context.scratch / f"{name}-{digest}.safetensors", fingerprint)

    @property
    def step(self) -> int:
        return read_config(self.path)["step"] if self.path.exists() else 0

    def save(self, weights: dict[str, Tensor], moments: dict[str, Tensor], **values: Any) -> None:
        named = {f"weights/{name}": tensor for name, tensor in weights.items()}
        save_tensors(self.path, named | moments, values | {"fingerprint": self.fingerprint})

    def restore_weights(self, network: nn.Module) -> None:
        with safe_open(self.path, "pt") as file:
            weights = {name: file.get_tensor(f"weights/{name}") for name in network.state_dict()}
            network.load_state_dict(weights)

    def restore_moments(
        self, optimiser: torch.optim.Optimizer, trained: dict[str, nn.Parameter]
    ) -> None:
        with safe_open(self.path, "pt") as file:
            for key in file.offset_keys():
                kind, name = key.split("/")
                if kind != "weights":
                    weight = trained[name]
                    value = file.get_tensor(key).to(weight.device, copy=True)
                    if isinstance(weight, DTensor) and kind != "step":
                        mesh, placements = weight.device_mesh, weight.placements
                        value = distribute_tensor(value, mesh, placements, src_data_rank=None)
                    optimiser.state[weight][kind] = value


def _state_file(folder: Path, model: Model) -> Path:
    return folder / SCRATCH_FOLDER / f"{model}.safetensors"
