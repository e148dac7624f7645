"""What decides a run's result, so that it is never resumed as something else."""

import hashlib
import json
from pathlib import Path
from typing import Any

from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings
from glowkit.models.checkpoints import read_config
from glowkit.training.settings import Machine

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
