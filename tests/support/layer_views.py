"""Views made from arrays, with no Blender."""

import numpy as np

from glowkit.geometry.cameras import Crop
from glowkit.manifests.rows import view_row
from glowkit.manifests.view import View


def premultiplied(colour, alpha):
    return np.dstack([np.multiply(colour, alpha[..., None]), alpha]).astype(np.float32)


def view_of(name, alpha, **colours):
    """A square view whose layers have these straight linear colours."""
    side = len(alpha)
    layers = {layer: premultiplied(colour, alpha) for layer, colour in colours.items()}
    return View(view_row(name, side, Crop(0, 0, side, side), layers, None))
