"""Reads and writes the files of a checkpoint, and migrates those of older formats.

glowkit's own networks are safetensors files that hold their config and format version. Pretrained
networks are folders in their library's format.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings, read_values

# Raise this, and add a step to `_migrated`, whenever a stored key changes or a setting is added.
FORMAT_VERSION = 2

# Format 1 did not record a run's preset, so it is inferred from these values of its presets.
_FORMAT_1_PRESETS = "tiny", "small", "paper"
_FORMAT_1_VALUES: dict[str, dict[str, tuple[float, ...]]] = {
    "emission": {
        "resolution": (32, 64, 512),
        "dino_resolution": (28, 56, 224),
        "warmup_steps": (2, 100, 1000),
        "workers": (0, 1, 4),
        "autoencoder.warmup_steps": (2, 50, 50),
        "strength.width": (128, 128, 512),
        "strength.batch_size": (4, 16, 64),
    },
    "strength": {
        "resolution": (32, 64, 512),
        "dino_resolution": (28, 56, 224),
        "batch_size": (4, 16, 64),
    },
    "materials": {
        "resolution": (32, 128, 1024),
        "width": (16, 32, 512),
        "prototypes": (6, 8, 12),
        "warmup_steps": (2, 20, 1500),
        "workers": (0, 1, 4),
    },
}

Config = TypeVar("Config", bound=Settings)
Network = TypeVar("Network", bound=nn.Module)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], config: Mapping[str, Any]) -> None:
    metadata = {"format_version": str(FORMAT_VERSION), "config": json.dumps(config)}
    contiguous = {key: value.contiguous() for key, value in tensors.items()}
    try:
        with files.staged(path) as partial:
            save_file(contiguous, partial, metadata)
    except SafetensorError as error:
        raise GlowkitError(f"cannot write {path}: {error}") from error


def read_config(path: Path) -> dict[str, Any]:
    """The config that `save_tensors` stored, in the current format."""
    with _reading(path), safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        return _migrated(path, int(metadata["format_version"]), json.loads(metadata["config"]))


def load_network(path: Path, build: Callable[[Config], Network], config: type[Config]) -> Network:
    with torch.device("meta"):
        network = build(config.check(read_config(path)))
    try:
        network.load_state_dict(load_file(path), assign=True)
    except RuntimeError as error:
        raise GlowkitError(f"the weights in {path} do not fit its config") from error
    return network.eval()


def weights_digest(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for _, tensor in sorted(network.state_dict().items()):
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def save_run(folder: Path, model: str, settings: Settings, **record: Any) -> None:
    """Records a training run. Its settings have a file of their own, which `--config` accepts."""
    record = {"format_version": FORMAT_VERSION, "model": model, **record}
    for name, values in {"run": record, "settings": settings.model_dump(mode="json")}.items():
        files.write_bytes(f"{folder}/{model}-{name}.json", json.dumps(values, indent=2).encode())


def read_run(folder: Path, model: str) -> dict[str, Any] | None:
    """What `save_run` recorded, in the current format. It is None if no such run has begun."""
    path, settings = folder / f"{model}-run.json", folder / f"{model}-settings.json"
    if not settings.exists():
        return None
    with _reading(path):
        format_1: dict[str, Any] = {"format_version": 1, "model": model}  # It had no such file.
        record = read_values(path) if path.exists() else format_1
        version = int(record.pop("format_version"))
        return _migrated(path, version, record | {"settings": read_values(settings)})


def migrate_latents(cache: Path) -> None:
    """Format 1 did not put a version in the cache's keys. Its latents are version 1."""
    for folder in list(cache.glob("[!v]*")):
        folder.rename(cache / f"v1-{folder.name}")


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings with dotted keys, as `--set` writes them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_group = isinstance(value, Mapping)
        flat |= {f"{key}.{name}": it for name, it in value.items()} if is_group else {key: value}
    return flat


def load_pretrained(kind: Any, name_or_folder: str | Path, label: str, **options: Any) -> Any:
    """Loads a transformers model of class `kind`, and refuses one that lacks some weights."""
    with fetching(name_or_folder), quietly():
        model, report = kind.from_pretrained(name_or_folder, output_loading_info=True, **options)
        if report["missing_keys"]:
            raise ValueError(f"it is not a {label} model")
    return model


def save_pretrained(model: Any, folder: Path, **options: Any) -> None:
    """Saves in the library's own format, which its later versions know how to convert."""
    with files.staged(folder) as partial, quietly():
        model.save_pretrained(partial, **options)


@contextmanager
def fetching(name_or_folder: str | Path) -> Iterator[None]:
    """Shortens the errors of a library's `from_pretrained` to one line.

    A `Path` must be a folder that exists, so that it is never taken for a repository's name.
    """
    if isinstance(name_or_folder, Path) and not name_or_folder.is_dir():
        raise GlowkitError(f"cannot load {name_or_folder}: there is no such folder")
    try:
        yield
    except Exception as error:  # The Hub's client and each loader have errors of their own.
        cause = str(error).strip().partition("\n")[0]
        raise GlowkitError(f"cannot load {name_or_folder}: {cause}") from error


@contextmanager
def quietly() -> Iterator[None]:
    """Hides transformers' reports and progress bars. Downloads keep their bars."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    before = transformers_logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    try:
        yield
    finally:
        transformers_logging.set_tqdm_hook(before)
        transformers_logging.set_verbosity(verbosity)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise GlowkitError(f"{path} is missing") from error
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise GlowkitError(f"{path} is damaged, or was not written by glowkit") from error


def _migrated(path: Path, version: int, stored: dict[str, Any]) -> dict[str, Any]:
    """Brings a network's config, a training state's config or a run's record up to date."""
    if version > FORMAT_VERSION:
        raise GlowkitError(
            f"{path} is in format {version}, and this glowkit reads {FORMAT_VERSION}: upgrade it"
        )
    if version < 2 and "recipe" in stored:
        stored["fingerprint"] = stored.pop("recipe")
    if version < 2 and "settings" in stored:
        stored["preset"] = _format_1_preset(stored["model"], flattened(stored["settings"]))
        # Format 1 marked a refitted estimator by naming the checkpoint's own DINOv2 folder.
        stored["is_refit"] = stored["model"] == "strength" and stored["settings"]["dino"] == "dino"
    return stored


def _format_1_preset(model: str, settings: Mapping[str, Any]) -> str:
    """The preset that agrees with the most settings, since a user may have changed a few."""
    votes = [
        sum(settings.get(key) == values[index] for key, values in _FORMAT_1_VALUES[model].items())
        for index in range(len(_FORMAT_1_PRESETS))
    ]
    return _FORMAT_1_PRESETS[votes.index(max(votes))]
