"""The three sizes of each training. `paper` is the defaults, and the others change them."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings, given, layered
from glowkit.training.settings import EmissionSettings, SegmenterSettings, StrengthSettings

Model = Literal["emission", "strength", "materials"]
Preset = Literal["tiny", "small", "paper"]
TrainSettings = EmissionSettings | StrengthSettings | SegmenterSettings

_EMISSION_ON_CPU = {
    "start_from": None,
    "guidance": 1.0,
    "views": 2,
    "target_views": "all",
    "network": {
        "attention_levels": (1,),
        "layers": 1,
        "norm_groups": 8,
        "text_tokens": 2,
        "tokens_per_dino_feature": 1,
        "outputs_clean": True,
    },
    "cycle_steps": None,
    "checkpoint_every": 250,
    "validate_every": 500,
    "gradient_checkpointing": False,
    "autoencoder": {"pretrained": None},
    "strength": {"width": 128, "highlights": True, "learning_rate": 3e-3},
}
# As many examples as a CPU can give, nearly all of pure noise. At lower timesteps the noisy latent
# gives the answer away, and a short run learns little from the mesh.
_EMISSION_SMALL = {
    "resolution": 64,
    "dino": "facebook/dinov2-small",
    "dino_resolution": 56,
    "sampling_steps": 1,
    "recolour": True,
    "references": {"paired": False, "backgrounds": False, "augment": 0},
    "network": {
        "widths": (32, 64, 64),
        "head_size": 32,
        "context_width": 64,
        "copies_colours": True,
    },
    "loss": {"timestep_shift": 100},
    "steps": 2500,
    "batch_size": 4,
    "examples_at_once": 4,
    "learning_rate": 1.5e-3,
    "warmup_steps": 100,
    "workers": 1,
    "strength": {"dino_resolution": 56, "steps": 1000, "batch_size": 16},
}
_EMISSION_TINY = {
    "resolution": 32,
    "dino": None,
    "dino_resolution": 28,
    "sampling_steps": 4,
    "network": {"widths": (32, 32), "head_size": 16, "context_width": 16},
    "loss": {"timestep_shift": 3},
    "steps": 30,
    "batch_size": 2,
    "examples_at_once": 2,
    "learning_rate": 3e-3,
    "warmup_steps": 2,
    "workers": 0,
    "autoencoder": {"steps": 40, "warmup_steps": 2, "width": 32, "layers": 1},
    "strength": {"dino_resolution": 28, "steps": 10, "warmup_steps": 2, "batch_size": 4},
}
_SEGMENTER_SMALL = {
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
_SEGMENTER_TINY = {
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
_EMISSION = {
    "tiny": layered(_EMISSION_ON_CPU, _EMISSION_TINY),
    "small": layered(_EMISSION_ON_CPU, _EMISSION_SMALL),
}
_SEGMENTER = {"tiny": _SEGMENTER_SMALL | _SEGMENTER_TINY, "small": _SEGMENTER_SMALL}


def preset_settings(model: str, preset: str) -> TrainSettings:
    for name, value, choices in (("model", model, Model), ("preset", preset, Preset)):
        if value not in get_args(choices):
            raise GlowkitError(
                f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}"
            )
    if model == "materials":
        return SegmenterSettings.check(_SEGMENTER.get(preset))
    emission = EmissionSettings.check(_EMISSION.get(preset))
    return emission.for_strength() if model == "strength" else emission


def with_changes(
    base: TrainSettings, changes: Settings | Mapping[str, Any] | None
) -> TrainSettings:
    """Applies a dict, or the fields that a settings object sets explicitly."""
    if isinstance(changes, Settings):
        base.check(changes)  # This refuses the settings of another model.
    return base.check(layered(base.model_dump(), given(changes)))
