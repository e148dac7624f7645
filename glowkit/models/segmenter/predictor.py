"""Loads the material segmenter, and classifies the pixels of a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.manifests.labels import LabelTable
from glowkit.models.checkpoints import load_network
from glowkit.models.config import SAM_FOLDER, SEGMENTER_FILE, SegmenterConfig
from glowkit.models.devices import chosen_device, when_gpu_is_full
from glowkit.models.preprocessing import channels_first, channels_last, resampled
from glowkit.models.segmenter.network import SegmenterHead, SegmenterNetwork, load_sam


@dataclass(frozen=True)
class Segmenter:
    network: SegmenterNetwork

    @classmethod
    @when_gpu_is_full()
    def from_pretrained(cls, folder: str | Path, device: str | None = None) -> Self:
        """Loads the folder that `glowkit train materials` wrote. `device` defaults to a GPU."""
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

    @when_gpu_is_full()
    @torch.no_grad()
    def votes(
        self, picture: Annotated[Floats, "s s 3"], side: int, metaclass: str | None = None
    ) -> Annotated[Floats, "side side class"]:
        """Classifies an sRGB picture, assuming that every pixel is on the object.

        A pixel votes for one MIO class, as in the paper, or shares its vote among prototypes.
        """
        inputs = self.network_input(picture)[None]
        with torch.autocast(inputs.device.type, torch.float16, enabled=inputs.is_cuda):
            logits = self.network(inputs, side)[0, 1:]
        logits[torch.from_numpy(~self.labels.allowed(metaclass))] = -torch.inf
        if self.labels.are_prototypes:
            config, shares = self.network.config, channels_last(logits.softmax(dim=0))
            return config.trust * shares + (1 - config.trust) * np.array(config.prior or 0, "f")
        return one_hot(logits.argmax(dim=0), len(logits)).float().cpu().numpy()
