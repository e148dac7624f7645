"""The folder that a run trains into, and the settings that it records there."""

from pathlib import Path
from typing import Any, Literal, get_args

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings, read_values
from glowkit.models.autoencoders import PATCH_AUTOENCODER_FILE, VAE_FOLDER
from glowkit.models.config import SEGMENTER_FILE, UNET_FILE
from glowkit.models.dino import DINO_FOLDER
from glowkit.models.sam import SAM_FOLDER
from glowkit.models.strength import STRENGTH_FILE
from glowkit.training.context import TrainContext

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
