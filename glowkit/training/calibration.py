"""Finds how far a segmenter can be trusted on assets that it has not seen.

A network that learnt few assets by heart is sure of its wrong answers. Its votes are therefore
mixed with the classes' usual shares, by the amount that best explains the validation split.
"""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar

from glowkit.core.arrays import Floats
from glowkit.manifests.labels import BACKGROUND, IGNORE
from glowkit.models.checkpoints import save_tensors
from glowkit.models.config import SEGMENTER_FILE
from glowkit.models.pictures import channels_last
from glowkit.models.segmenter import Segmenter
from glowkit.training.labelled_pictures import LabelledPictures
from glowkit.training.material_examples import squared

_PIXELS_PER_PICTURE = 500
_MOST_SIDE = 256


def calibrate(folder: Path, pictures: LabelledPictures, device: str) -> None:
    """Rewrites the head's config in the checkpoint `folder`."""
    segmenter = Segmenter.from_pretrained(folder, device)
    side, random = min(segmenter.resolution, _MOST_SIDE), np.random.default_rng(0)
    prior = (pictures.counts / pictures.counts.sum(axis=1, keepdims=True).clip(1)).sum(axis=0)
    prior /= prior.sum()
    by_network, by_prior = [], []
    for item in pictures.validation:
        picture, labels = pictures.read(item)
        true = squared(picture, labels, side)[1].numpy()
        known = np.flatnonzero((true != BACKGROUND) & (true != IGNORE))
        if len(known):
            shown = channels_last(squared(picture, labels, segmenter.resolution)[0])
            pixels = random.choice(known, _PIXELS_PER_PICTURE)
            classes = true.ravel()[pixels] - 1
            by_network.append(segmenter.votes(shown, side).reshape(side**2, -1)[pixels, classes])
            by_prior.append(prior[classes])
    trust = best_trust(np.concatenate(by_network), np.concatenate(by_prior))
    head = segmenter.network.head.cpu()
    config = head.config.model_dump(mode="json") | {"trust": trust, "prior": prior.tolist()}
    save_tensors(folder / SEGMENTER_FILE, head.state_dict(), config)


def best_trust(by_network: Floats, by_prior: Floats) -> float:
    """Of the probabilities that each gives to the true classes of some pixels."""

    def surprise(trust: float) -> float:
        return -float(np.log(trust * by_network + (1 - trust) * by_prior + 1e-9).mean())

    return float(minimize_scalar(surprise, bounds=(0, 1), method="bounded").x)
