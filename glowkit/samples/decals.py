"""Light, ink and grooves laid over a material in the shape of a pattern."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import maximum_filter

from glowkit.samples.canvas import Canvas, Colour, Surface
from glowkit.samples.patterns import Pattern

Decal = Callable[[Canvas, Surface], None]


def glow(pattern: Pattern, colour: Colour, top_colour: Colour | None = None) -> Decal:
    """A lit inlay, fading from `colour` up to `top_colour`."""

    def apply(canvas: Canvas, surface: Surface) -> None:
        mask = pattern(canvas)
        rise = np.clip(canvas.y / canvas.height + 0.5, 0, 1)[..., None]
        light = (1 - rise) * colour + rise * (top_colour or colour)
        surface.shade(-0.55 * maximum_filter(mask, 3))  # the recess that the inlay sits in
        surface.cover(mask, 0.14 + 0.42 * light)
        surface.emission += mask[..., None] * (light - surface.emission)

    return apply


def ink(pattern: Pattern, colour: Colour) -> Decal:
    def apply(canvas: Canvas, surface: Surface) -> None:
        surface.cover(pattern(canvas) * np.clip(0.9 + 0.1 * canvas.noise(0.04), 0, 1), colour)

    return apply


def groove(pattern: Pattern) -> Decal:
    """A seam or vent: dark and dusty, with a lighter lower lip. It also blocks any glow."""

    def apply(canvas: Canvas, surface: Surface) -> None:
        mask = pattern(canvas)
        lip = np.maximum(np.roll(mask, 1, axis=0) - mask, 0)
        surface.shade(0.15 * lip - 0.68 * mask)
        surface.roughness += 0.15 * mask
        surface.emission *= (1 - mask)[..., None]

    return apply
