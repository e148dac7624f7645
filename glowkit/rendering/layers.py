"""Split a view's renders, each under one light and glowing, into denoised layers."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import ndimage

from glowkit.core.arrays import Floats
from glowkit.imaging.colour import brightest_channel

# The light group that holds what the asset emits.
GLOW_GROUP = "glow"
GLOW_PASS = f"Combined_{GLOW_GROUP}"
SHARED_PASSES = (GLOW_PASS, "Emit", "Denoising Albedo", "Denoising Normal")
HAZE_WINDOW = 15  # pixels
# Above the rounding error that is left where one pass is taken from another.
FAINTEST_LIGHT = 1e-5

# From colour, albedo and normal.
Denoise = Callable[[Floats, Floats, Floats], Floats]


class ViewRenders:
    """Glow, opacity and the denoiser's guides are in every render, so they pool all the samples."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: dict[str, Floats] = {}
        self._lit: dict[str, Floats] = {}

    def add(self, light: str | None, passes: Mapping[str, Floats]) -> None:
        self._count += 1
        shared = {name: passes[name] for name in SHARED_PASSES}
        for name, image in (shared | {"alpha": passes["Combined"][..., 3:]}).items():
            self._sums[name] = self._sums.get(name, 0) + image
        if light:
            self._lit[light] = passes["Combined"][..., :3] - passes[GLOW_PASS]

    def layers(self, denoise: Denoise) -> dict[str, Floats]:
        """Each light's, and "glow": linear RGBA with premultiplied alpha."""
        glow, emitted, albedo, normal, alpha = (
            self._sums[name] / self._count for name in (*SHARED_PASSES, "alpha")
        )

        def cleaned(noisy: Floats) -> Floats:
            """The denoiser invents faint light in the dark. Where no ray found any, none is."""
            found = brightest_channel(noisy) > FAINTEST_LIGHT
            near_light = ndimage.maximum_filter(found, HAZE_WINDOW)
            colour = np.zeros_like(noisy)
            for box in ndimage.find_objects(near_light.view(np.uint8)):
                colour[box] = denoise(noisy[box].clip(0), albedo[box], normal[box])
            return colour * near_light[..., None]

        # Emission in plain sight has no noise, and no guide shows its pattern, so denoising could
        # only blur it. Its glare on other surfaces has plenty.
        colours = {"glow": emitted + cleaned(glow - emitted)}
        colours |= {light: cleaned(noisy) for light, noisy in self._lit.items()}
        return {name: np.dstack([colour, alpha]) for name, colour in colours.items()}
