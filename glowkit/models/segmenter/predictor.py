"""The material segmenter's front door: a picture in, its pixels' classes out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.manifests.labels import LabelTable
from glowkit.models.checkpoints import load_network
from glowkit.models.config import SEGMENTER_FILE, SegmenterConfig
from glowkit.models.devices import chosen_device, when_gpu_is_full
from glowkit.models.preprocessing import channels_first, channels_last, resampled
from glowkit.models.segmenter.network import SAM_FOLDER, SegmenterHead, SegmenterNetwork, load_sam


@dataclass(frozen=True)
class Segmenter:
    network: SegmenterNetwork

    @classmethod
    @when_gpu_is_full("free some of it, or use --device cpu")
    def from_pretrained(cls, folder: str | Path, device: str | None = None) -> Self:
        """From the folder that `glowkit train materials` wrote. `device` defaults to a GPU."""
        folder = files.expanded(folder).absolute()
        for name in (SEGMENTER_FILE, SAM_FOLDER):
            if not (folder / name).exists():
                raise GlowkitError(
                    f"{folder} is not a material segmenter's checkpoint: it has no {name}, "
                    "which `glowkit train materials` writes"
                )
        place = chosen_device(device)
        head = load_network(folder / SEGMENTER_FILE, SegmenterHead, SegmenterConfig)
        return cls(SegmenterNetwork(load_sam(folder / SAM_FOLDER), head).to(place))

    @property
    def labels(self) -> LabelTable:
        return self.network.config.labels

    @property
    def resolution(self) -> int:
        return self.network.config.resolution

    def network_input(self, picture: Floats) -> Tensor:
        return resampled(channels_first(picture).to(self.network.sam.device), self.resolution)

    @when_gpu_is_full("free some of it, or use --device cpu")
    @torch.no_grad()
    def votes(self, picture: Floats, side: int, metaclass: str | None = None) -> Floats:
        """A square sRGB picture to (side, side, classes), supposing each pixel is on the object.

        A pixel's vote goes to one class, as in the paper, but is shared between prototypes.
        """
        inputs = self.network_input(picture)[None]
        with torch.autocast(inputs.device.type, torch.float16, enabled=inputs.is_cuda):
            logits = self.network(inputs, side)[0, 1:]
        logits[torch.from_numpy(~self.labels.allowed(metaclass))] = -torch.inf
        if self.labels.are_prototypes:
            config, shares = self.network.config, channels_last(logits.softmax(dim=0))
            return config.trust * shares + (1 - config.trust) * np.array(config.prior or 0, "f")
        return one_hot(logits.argmax(dim=0), len(logits)).float().cpu().numpy()
