"""Safetensors files that hold their own config and format version, and appear whole."""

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
from transformers.utils.logging import (
    get_verbosity,
    set_tqdm_hook,
    set_verbosity,
    set_verbosity_error,
)

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings

FORMAT_VERSION = 1

Config = TypeVar("Config", bound=Settings)
Network = TypeVar("Network", bound=nn.Module)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], config: Mapping[str, Any]) -> None:
    metadata = {"format_version": str(FORMAT_VERSION), "config": json.dumps(config)}
    try:
        with files.staged(path) as partial:
            save_file(
                {key: value.contiguous() for key, value in tensors.items()}, partial, metadata
            )
    except SafetensorError as error:
        raise GlowkitError(f"cannot write {path}: {error}") from error


def read_config(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        version, config = int(metadata["format_version"]), json.loads(metadata["config"])
    except FileNotFoundError as error:
        raise GlowkitError(f"{path} is missing") from error
    except (SafetensorError, LookupError, ValueError) as error:
        raise GlowkitError(f"{path} is damaged, or was not written by glowkit") from error
    if version > FORMAT_VERSION:
        raise GlowkitError(
            f"{path} is in format {version}, and this glowkit reads {FORMAT_VERSION}: upgrade it"
        )
    return config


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


@contextmanager
def fetching(name_or_folder: str | Path) -> Iterator[None]:
    """Around a library's `from_pretrained`, whose errors run to many lines.

    A `Path` is a folder. If it is absent, no repository of that name is fetched in its place.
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
    """No reports or progress bars from reading and writing weights. Downloads keep their bars."""
    verbosity = get_verbosity()
    set_verbosity_error()
    before = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)
        set_verbosity(verbosity)
