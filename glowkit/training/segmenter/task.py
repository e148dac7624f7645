"""Trains the material segmenter by cross-entropy, and calibrates its confidence."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.imaging.scores import class_ious
from glowkit.imaging.sheets import contact_sheet
from glowkit.manifests.labels import BACKGROUND, IGNORE, label_colours, label_confusion
from glowkit.models.checkpoints import save_pretrained, save_tensors
from glowkit.models.config import SAM_FOLDER, SEGMENTER_FILE, SegmenterConfig
from glowkit.models.preprocessing import channels_first, channels_last
from glowkit.models.segmenter.network import (
    SegmenterHead,
    SegmenterNetwork,
    load_sam,
    resized_sam,
    untrained_sam,
)
from glowkit.models.segmenter.predictor import Segmenter
from glowkit.training.context import TrainContext
from glowkit.training.data import Example
from glowkit.training.loop import Task, Validation, fit
from glowkit.training.resume import TrainingState, fingerprint_of, record_run
from glowkit.training.segmenter.labelled_pictures import (
    BalancedExamples,
    LabelledPictures,
    MioPictures,
    squared,
)
from glowkit.training.settings import SegmenterSettings

_SHOWN_PICTURES = 12
_CALIBRATION_PIXELS = 500  # From each validation picture.
_CALIBRATION_SIDE = 256


def train_segmenter(
    pictures: LabelledPictures,
    preset: str | None,
    settings: SegmenterSettings,
    context: TrainContext,
) -> None:
    folder = context.folder
    fingerprint = fingerprint_of(settings, without=("steps",), data=pictures.digest)
    state = TrainingState.of_run(folder / SEGMENTER_FILE, "materials", fingerprint, settings.steps)
    is_resumed = state.path.exists() and (folder / SAM_FOLDER).exists()
    task = SegmenterTask(pictures, settings, str(folder) if is_resumed else settings.start_from)
    guessed = {"mio_encoding": pictures.encoding} if isinstance(pictures, MioPictures) else {}
    record_run(context, "materials", preset, settings.model_copy(update=guessed))
    fit(task, settings, context, state)
    has_unseen = pictures.validation_name == "validation"
    if context.is_main and has_unseen and pictures.labels.are_prototypes:
        _calibrate(folder, pictures, str(context.device))
    context.wait()


class SegmenterTask(Task):
    name = "materials"
    file_name = SEGMENTER_FILE

    def __init__(
        self, pictures: LabelledPictures, settings: SegmenterSettings, source: str | None
    ) -> None:
        self.network = _starting_network(source, pictures, settings).train()
        self.examples = BalancedExamples(pictures, settings)
        self._pictures = pictures

    def losses(self, network: nn.Module, batch: Example) -> dict[str, Tensor]:
        labels = batch["labels"].long()
        logits = network(batch["picture"], labels.shape[-1])
        # The mean is over all pixels, as in the paper, so it exists even if all are ignored.
        return {"loss": cross_entropy(logits, labels, ignore_index=IGNORE, reduction="none").mean()}

    def validate(self) -> Validation:
        table, side = self._pictures.labels, self.network.config.resolution
        items, colours = self._pictures.validation, label_colours()
        confusion, columns = np.zeros((len(table.classes),) * 2), []
        for index, item in enumerate(items):
            picture, labels = squared(*self._pictures.read(item), side)
            logits = self.network(picture[None].to(self.network.sam.device), side)[0]
            true, found = labels.numpy(), logits[1:].argmax(dim=0).cpu().numpy() + 1
            confusion += label_confusion(true, found, table)
            if index % -(-len(items) // _SHOWN_PICTURES) == 0:
                shown = channels_first(colours[np.stack([true, found * (true != BACKGROUND)])])
                columns.append(torch.cat([picture[None], shown]))
        scores = {}
        if confusion.any():
            shares = confusion / confusion.sum()
            errors = np.abs(table.values[:, None] - table.values).transpose(2, 0, 1)
            scores = {
                "miou": np.nanmean(class_ious(confusion)),
                "accuracy": shares.trace(),
                "metallic_error": (shares * errors[0]).sum(),
                "roughness_error": (shares * errors[1]).sum(),
            }
        grid = contact_sheet(channels_last(torch.stack(columns, dim=1)))
        return Validation(self._pictures.validation_name, scores, grid)

    def shard_units(self) -> list[nn.Module]:
        return list(self.network.sam.vision_encoder.layers)

    def write(self, folder: Path, weights: dict[str, Tensor], config: dict[str, Any]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}

        save_pretrained(self.network.sam, folder / SAM_FOLDER, state_dict=under("sam."))
        save_tensors(folder / self.file_name, under("head."), config)


def best_trust(by_network: Floats, by_prior: Floats) -> float:
    """The best mix of the probabilities that each source gives to the true classes."""

    def log_loss(trust: float) -> float:
        return -float(np.log(trust * by_network + (1 - trust) * by_prior + 1e-9).mean())

    return float(minimize_scalar(log_loss, bounds=(0, 1), method="bounded").x)


def _starting_network(
    source: str | None, pictures: LabelledPictures, settings: SegmenterSettings
) -> SegmenterNetwork:
    earlier = None
    if source and (files.expanded(source) / SEGMENTER_FILE).exists():
        earlier = Segmenter.from_pretrained(source, "cpu").network
    torch.manual_seed(settings.seed)
    sam = earlier.sam if earlier else load_sam(source) if source else untrained_sam()
    sam = resized_sam(sam, settings.resolution, settings.blocks)
    sam.requires_grad_(not settings.freeze_sam)
    sam.vision_encoder.neck.requires_grad_(False)  # It feeds only SAM's own decoder.
    if settings.gradient_checkpointing and not settings.freeze_sam:
        sam.activation_checkpointing_enable({"use_reentrant": False})
    shape = earlier.config if earlier else settings
    config = SegmenterConfig(
        resolution=settings.resolution,
        width=shape.width,
        colour_path=shape.colour_path,
        sam_width=sam.config.hidden_size,
        labels=pictures.labels,
    )
    head = SegmenterHead(config)
    if earlier:
        if earlier.config.labels != config.labels:
            earlier.head.upernet.classifier = head.upernet.classifier
            earlier.head.colour_path = head.colour_path
        head.load_state_dict(earlier.head.state_dict())
    return SegmenterNetwork(sam, head)


def _calibrate(folder: Path, pictures: LabelledPictures, device: str) -> None:
    """Stores in the checkpoint how far the segmenter can be trusted on unseen assets.

    A network that memorised a few assets is sure of its wrong answers. Its votes are therefore
    mixed with the classes' usual shares, by the amount that best explains the validation split.
    """
    segmenter = Segmenter.from_pretrained(folder, device)
    side, random = min(segmenter.resolution, _CALIBRATION_SIDE), np.random.default_rng(0)
    prior = (pictures.counts / pictures.counts.sum(axis=1, keepdims=True).clip(1)).sum(axis=0)
    prior /= prior.sum()
    by_network, by_prior = [], []
    for item in pictures.validation:
        picture, labels = pictures.read(item)
        true = squared(picture, labels, side)[1].numpy()
        known = np.flatnonzero((true != BACKGROUND) & (true != IGNORE))
        if len(known):
            shown = channels_last(squared(picture, labels, segmenter.resolution)[0])
            pixels = random.choice(known, _CALIBRATION_PIXELS)
            classes = true.ravel()[pixels] - 1
            by_network.append(segmenter.votes(shown, side).reshape(side**2, -1)[pixels, classes])
            by_prior.append(prior[classes])
    trust = best_trust(np.concatenate(by_network), np.concatenate(by_prior))
    head = segmenter.network.head.cpu()
    config = head.config.model_dump(mode="json") | {"trust": trust, "prior": prior.tolist()}
    save_tensors(folder / SEGMENTER_FILE, head.state_dict(), config)
