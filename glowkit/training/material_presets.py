"""Three sizes of the segmenter's training, as changes to the defaults."""

from typing import Any

_SMALL = {
    "resolution": 128,
    "blocks": 4,
    "freeze_sam": True,
    "width": 32,
    "colour_path": True,
    "prototypes": 8,
    "balance": 0.25,
    "steps": 1500,
    "batch_size": 4,
    "examples_at_once": 4,
    "learning_rate": 2e-3,
    "warmup_steps": 20,
    "checkpoint_every": 500,
    "validate_every": 500,
    "workers": 1,
    "gradient_checkpointing": False,
}

_TINY = {
    "start_from": None,
    "resolution": 32,
    "freeze_sam": False,
    "width": 16,
    "prototypes": 6,
    "steps": 30,
    "learning_rate": 3e-3,
    "warmup_steps": 2,
    "workers": 0,
}

MATERIAL_PRESETS: dict[str, dict[str, Any]] = {"tiny": _SMALL | _TINY, "small": _SMALL, "paper": {}}
