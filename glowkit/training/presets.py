"""Three sizes of the same training, as changes to the defaults."""

from typing import Any

from glowkit.core.settings import layered

_SMALL = {
    "start_from": None,
    "resolution": 64,
    "dino": "facebook/dinov2-small",
    "dino_resolution": 56,
    "guidance": 1.0,
    "views": 3,
    "target_views": "all",
    "network": {
        "widths": (64, 96, 96),
        "attention_levels": (1,),
        "layers": 1,
        "head_size": 32,
        "norm_groups": 8,
        "context_width": 64,
        "text_tokens": 2,
        "tokens_per_dino_feature": 1,
        "outputs_clean": True,
    },
    "loss": {"timestep_shift": 3.0},
    "steps": 5000,
    "batch_size": 1,
    "learning_rate": 7e-4,
    "warmup_steps": 100,
    "cycle_steps": None,
    "checkpoint_every": 250,
    "validate_every": 500,
    "workers": 1,
    "gradient_checkpointing": False,
    "autoencoder": {"pretrained": None},
    "strength": {
        "width": 128,
        "dino_resolution": 56,
        "highlights": True,
        "steps": 1000,
        "batch_size": 16,
        "learning_rate": 3e-3,
    },
}

_TINY = {
    "resolution": 32,
    "dino": None,
    "dino_resolution": 28,
    "sampling_steps": 4,
    "views": 2,
    "network": {"widths": (32, 32), "head_size": 16, "context_width": 16},
    "steps": 30,
    "batch_size": 2,
    "examples_at_once": 2,
    "learning_rate": 3e-3,
    "warmup_steps": 2,
    "workers": 0,
    "autoencoder": {"steps": 40, "warmup_steps": 2, "width": 32, "layers": 1},
    "strength": {"dino_resolution": 28, "steps": 10, "warmup_steps": 2, "batch_size": 4},
}

PRESETS: dict[str, dict[str, Any]] = {"tiny": layered(_SMALL, _TINY), "small": _SMALL, "paper": {}}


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
