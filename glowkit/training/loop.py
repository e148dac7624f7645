"""The training loop that every network goes through, with its schedule and its curves."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.utils.data import Dataset
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.models.checkpoints import save_tensors
from glowkit.models.devices import when_gpu_is_full
from glowkit.training.context import TrainContext
from glowkit.training.data import Example
from glowkit.training.resume import TrainingState
from glowkit.training.settings import Optimisation

_LOWEST_RATE = 0.1  # A share of the first peak.
_PEAK_DECAY = 0.9


@dataclass
class Validation:
    measured_on: str
    scores: dict[str, float]
    picture: Image | None = None


class Task(ABC):
    """What the loop needs to know about one network."""

    name: str
    file_name: str  # The checkpoint's file for the network's weights.
    network: Any  # A module with a `config`.
    examples: Dataset[Example]

    @abstractmethod
    def losses(self, network: nn.Module, batch: Example) -> dict[str, Tensor]:
        """Returns means over the batch. "loss" is minimised, and the rest are plotted."""

    @abstractmethod
    def validate(self) -> Validation: ...

    def shard_units(self) -> list[nn.Module]:
        """The modules that FSDP shards. A small network has none."""
        return []

    def write(self, folder: Path, weights: dict[str, Tensor], config: dict[str, Any]) -> None:
        save_tensors(folder / self.file_name, weights, config)


@when_gpu_is_full("lower examples_at_once, or use gradient_checkpointing, or parallel=fsdp")
def fit(task: Task, settings: Optimisation, context: TrainContext, state: TrainingState) -> None:
    """Trains from where `state` left off, and writes the weights to the checkpoint."""
    first = state.step
    if first:
        state.restore_weights(task.network)
    trainer = Trainer(task, settings, context)
    if first:
        state.restore_moments(trainer.optimiser, trainer.trained)
    if first == settings.steps:
        trainer.save(first)  # The last run may have stopped before it wrote the weights.
        return

    indices = example_indices(range(first, settings.steps), trainer.parts, settings.batch_size)
    batches = context.load(task.examples, batch_sampler=indices)
    shown = {"initial": first, "total": settings.steps, "disable": not context.shows_progress}
    with (
        closing(Curves(context, task.name, first)) as curves,
        tqdm(desc=task.name, unit="step", mininterval=1, **shown) as bar,
    ):
        for done in range(first + 1, settings.steps + 1):
            values = trainer.step(done - 1, batches)
            curves.add(task.name, values, done)
            bar.set_postfix(loss=f"{values['loss']:.4f}", refresh=False)
            bar.update()
            is_last = done == settings.steps
            if is_last or done % settings.checkpoint_every == 0:
                trainer.save(done, state)
            if is_last or done % settings.validate_every == 0:
                with torch.no_grad(), context.autocast():
                    result = task.validate()
                curves.add(
                    f"{task.name}_on_{result.measured_on}", result.scores, done, result.picture
                )


class Trainer:
    def __init__(self, task: Task, settings: Optimisation, context: TrainContext) -> None:
        self._task, self._settings, self._context = task, settings, context
        self.parts = micro_batches(settings, context.rank, context.process_count)
        self._wrapped = self._distributed()
        named = task.network.named_parameters()
        self.trained = {name: weight for name, weight in named if weight.requires_grad}
        self.optimiser = torch.optim.AdamW(
            self.trained.values(), weight_decay=settings.weight_decay, fused=True
        )

    def step(self, step: int, batches: Iterator[Example]) -> dict[str, float]:
        accelerator = self._context.accelerator
        totals: dict[str, Any] = defaultdict(float)
        for part in self.parts:
            share = len(part) * self._context.process_count / self._settings.batch_size
            with nullcontext() if part is self.parts[-1] else accelerator.no_sync(self._wrapped):
                with self._context.autocast():
                    losses = self._task.losses(self._wrapped, next(batches))
                (share * losses["loss"]).backward()
            for name, value in losses.items():
                totals[name] += share * value.detach()
        norm = nn.utils.clip_grad_norm_(self.trained.values(), self._settings.max_gradient_norm)
        means = accelerator.reduce(torch.stack([*totals.values(), _whole(norm)]), "mean")
        if not means.isfinite().all():
            raise GlowkitError(
                f"{self._task.name} training stopped at step {step + 1}, where the loss or its "
                "gradient was not a number: try a lower learning_rate, with another --out"
            )
        rate = self.optimiser.param_groups[0]["lr"] = learning_rate(step, self._settings)
        self.optimiser.step()
        self.optimiser.zero_grad()
        names = [*totals, "gradient_norm"]
        return dict(zip(names, means.tolist(), strict=True)) | {"learning_rate": rate}

    def save(self, step: int, state: TrainingState | None = None) -> None:
        """Writes the training state, if one is given, and then the network's own file."""
        network, context = self._task.network, self._context
        weights = self._gathered(network.state_dict())
        config = network.config.model_dump(mode="json")
        if state:
            moments = {
                f"{kind}/{name}": value
                for name, weight in self.trained.items()
                for kind, value in self.optimiser.state.get(weight, {}).items()
            }
            moments = self._gathered(moments)
            if context.is_main:
                state.save(weights, moments, step=step, network=config)
        if context.is_main:
            self._task.write(context.folder, weights, config)
        context.wait()

    def _gathered(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Copies tensors to the main process one at a time, so that no device holds them all."""
        joined = ((name, _whole(tensor.detach())) for name, tensor in tensors.items())
        return {name: tensor.cpu() for name, tensor in joined if self._context.is_main}

    def _distributed(self) -> nn.Module:
        network, context, units = self._task.network, self._context, self._task.shard_units()
        if not (units and context.machine.parallel == "fsdp" and context.process_count > 1):
            return context.accelerator.prepare_model(network)
        mesh = init_device_mesh(context.device.type, (context.process_count,))
        for unit in [*units, network]:
            fully_shard(unit, mesh=mesh)
        return network


class Curves:
    """TensorBoard curves and validation pictures. Only the main process writes them."""

    def __init__(self, context: TrainContext, name: str, first_step: int) -> None:
        self._folder, self._name = context.folder, name
        self._writer = None
        if context.is_main:
            # This drops what a stopped run plotted after its last checkpoint.
            self._writer = SummaryWriter(self._folder / "logs" / name, purge_step=first_step + 1)

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def add(
        self, group: str, values: dict[str, float], step: int, picture: Image | None = None
    ) -> None:
        if not self._writer:
            return
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)
        if picture is not None:
            self._writer.add_image(self._name, np.array(picture), step, dataformats="HWC")
            with files.writing(f"{self._folder}/pictures/{self._name}-{step:06}.png") as file:
                picture.save(file, "PNG")


def learning_rate(step: int, settings: Optimisation) -> float:
    """Paint's cycles: a linear warm-up, then a cosine down to a tenth, each peak a little lower."""
    length = settings.cycle_steps or settings.steps
    warmup = min(settings.warmup_steps, length // 2)
    cycle, place = divmod(step, length)
    peak = max(_PEAK_DECAY**cycle, _LOWEST_RATE)
    if place < warmup:
        start = _LOWEST_RATE if cycle else 0
        share = start + (peak - start) * (place + 1) / warmup
    else:
        fall = (1 + math.cos(math.pi * (place - warmup) / (length - warmup))) / 2
        share = _LOWEST_RATE + (peak - _LOWEST_RATE) * fall
    return settings.learning_rate * share


def micro_batches(settings: Optimisation, rank: int, process_count: int) -> list[range]:
    """This process's places in a step's batch, in the groups that it runs together."""
    if settings.batch_size % process_count:
        raise GlowkitError(
            f"a batch_size of {settings.batch_size} cannot be shared by {process_count} processes"
        )
    own = range(rank, settings.batch_size, process_count)
    at_once = settings.examples_at_once
    return [own[start : start + at_once] for start in range(0, len(own), at_once)]


def example_indices(steps: range, parts: list[range], batch_size: int) -> Iterator[list[int]]:
    return ([step * batch_size + place for place in part] for step in steps for part in parts)


def _whole(tensor: Tensor) -> Tensor:
    """Joins the shards of a tensor. Every process must call this."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
