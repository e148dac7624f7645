"""Classes that need no labelling: the commonest pairs of metallic and roughness."""

import numpy as np
from scipy.cluster.vq import kmeans

from glowkit.core.arrays import Floats
from glowkit.manifests.labels import LabelTable, MaterialClass
from glowkit.manifests.reader import Asset
from glowkit.training.assets import TrainingAssets

_MOST_ASSETS = 500
_PIXELS_PER_ASSET = 200


def fit_prototypes(assets: TrainingAssets, count: int) -> LabelTable:
    """Every asset counts alike, whatever its size in the frame."""
    random = assets.random("prototypes", 0)
    drawn = map(assets.at, range(min(len(assets.ids), _MOST_ASSETS)))
    samples = [random.choice(_true_values(asset), _PIXELS_PER_ASSET) for asset in drawn]
    return prototypes_of(np.concatenate(samples), count, random)


def prototypes_of(values: Floats, count: int, random: np.random.Generator) -> LabelTable:
    """By k-means on (samples, 2) values. There are fewer than `count` if fewer differ."""
    centres = np.unique(values, axis=0).astype(float)
    if len(centres) > count:
        centres = kmeans(values.astype(float), count, seed=random)[0]
    return LabelTable(
        classes=tuple(
            MaterialClass(name=f"metallic {m:.2f}, roughness {r:.2f}", metallic=m, roughness=r)
            for m, r in np.unique(centres.round(2), axis=0).tolist()
        ),
        are_prototypes=True,
    )


def _true_values(asset: Asset) -> Floats:
    return np.concatenate([view.metallic_roughness[view.mask > 0] for view in asset.views.values()])
