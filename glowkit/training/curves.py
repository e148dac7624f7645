"""TensorBoard curves and validation pictures, written by the main process."""

from typing import Self

from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import save_image

from glowkit.core import files
from glowkit.training.context import TrainContext


class Curves:
    def __init__(self, context: TrainContext, name: str, first_step: int) -> None:
        self._folder, self._name = context.folder, name
        self._writer = None
        if context.is_main:
            # What a stopped run plotted after its last checkpoint is dropped.
            self._writer = SummaryWriter(self._folder / "logs" / name, purge_step=first_step + 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer:
            self._writer.close()

    def add(self, group: str, values: dict[str, float], step: int) -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def add_picture(self, picture: Tensor, step: int) -> None:
        if self._writer:
            self._writer.add_image(self._name, picture, step)
            with files.writing(f"{self._folder}/pictures/{self._name}-{step:06}.png") as file:
                save_image(picture, file, "png")
