"""Very short runs, and ways to look at what they wrote."""

import numpy as np
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import glowkit
from glowkit.core.settings import layered
from glowkit.training.presets import preset_settings, with_changes

BRIEF = {"steps": 4, "sampling_steps": 1, "autoencoder": {"steps": 3}, "strength": {"steps": 2}}
WEIGHT_FILES = ("unet.safetensors", "autoencoder.safetensors", "strength.safetensors")


def brief_settings(**changes):
    return with_changes(preset_settings("emission", "tiny"), layered(BRIEF, changes))


def train_briefly(data, out, **changes):
    return glowkit.train("emission", data, out, "tiny", layered(BRIEF, changes), progress=False)


def assert_same_weights(folder, expected, atol=0.0):
    for name in WEIGHT_FILES:
        torch.testing.assert_close(
            load_file(folder / name), load_file(expected / name), atol=atol, rtol=0
        )


def curve(folder, tag):
    events = EventAccumulator(str(folder / "logs" / tag.partition("/")[0].partition("_")[0]))
    return {point.step: point.value for point in events.Reload().Scalars(tag)}


def geometry_of(asset, count=3):
    views = list(asset.views.values())[:count]
    return [
        np.stack([getattr(view, name) for view in views]) for name in ("normal", "position", "mask")
    ]
