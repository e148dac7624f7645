"""Views as images that a browser can decode. `templates/viewer.js` is the other half."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from PIL import Image

from glowkit.core.arrays import Floats, Integers
from glowkit.imaging.colour import brightest_channel, to_levels, tone_map
from glowkit.manifests.schemas import LAYER_NAMES, MAP_NAMES, Row
from glowkit.manifests.view import View

LARGEST_SIDE = 256
PREVIEW_LIGHT = "environment"


def preview(view: View, strength: float) -> bytes:
    """`view.reference`, as a small lossy WebP."""
    shrink = _Shrinker(view.alpha)
    colour = tone_map(shrink(view.layer(PREVIEW_LIGHT) + strength * view.layer("glow")))
    return _webp(to_levels(np.dstack([colour, shrink.opacity])), quality=85, method=1)


def viewer(views: Iterable[View]) -> Row:
    """Each layer and map as one lossless image, with the views from top to bottom."""
    images: dict[str, list[Integers]] = defaultdict(list)
    names = []
    for view in views:
        names.append(view.name)
        shrink = _Shrinker(view.alpha)
        images["alpha"].append(to_levels(shrink.opacity))
        for name in LAYER_NAMES:
            roots, exponents = _split_radiance(shrink(view.layer(name)))
            images[name].append(roots)
            images[f"{name}_exponent"].append(exponents)
        shrink = _Shrinker(view.mask)
        for name in MAP_NAMES:
            values = shrink(getattr(view, name))
            if name == "metallic_roughness":  # In glTF's channels: green is roughness.
                values = np.dstack([np.zeros_like(shrink.opacity), values[..., ::-1]])
            images[name].append(to_levels(np.dstack([values, shrink.opacity])))
    return {
        "views": names,
        "images": {name: _data_url(np.vstack(parts)) for name, parts in images.items()},
    }


class _Shrinker:
    """Averages blocks of pixels, by their opacity, so that the outline is not darkened."""

    def __init__(self, opacity: Floats) -> None:
        self._factor = math.ceil(len(opacity) / LARGEST_SIDE)
        self._weights = opacity
        self.opacity = self._means(opacity)

    def __call__(self, image: Floats) -> Floats:
        if self._factor == 1:
            return image
        channels = [self._means(channel * self._weights) for channel in np.moveaxis(image, -1, 0)]
        return np.dstack(channels) / np.maximum(self.opacity, 1e-9)[..., None]

    def _means(self, channel: Floats) -> Floats:
        return np.asarray(Image.fromarray(channel).reduce(self._factor))


def _split_radiance(radiance: Floats) -> tuple[Integers, Integers]:
    """As (root / 255)^2 x 2^exponent, since browsers decode 8 bits and the sum needs HDR."""
    exponents = np.ceil(np.log2(np.maximum(brightest_channel(radiance), 1)))
    roots = np.sqrt(radiance / np.exp2(exponents)[..., None])
    return to_levels(roots), exponents.astype(np.uint8)


def _data_url(levels: Integers) -> str:
    data = _webp(levels, lossless=True, quality=0, method=1)
    return f"data:image/webp;base64,{base64.b64encode(data).decode()}"


def _webp(levels: Integers, **options: int) -> bytes:
    file = io.BytesIO()
    Image.fromarray(levels).save(file, "WEBP", **options)
    return file.getvalue()
