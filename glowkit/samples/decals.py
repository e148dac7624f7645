"""Light, ink and grooves laid over a material, and the designs that many objects share."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import maximum_filter

from glowkit.samples import patterns as draw
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import Canvas, Colour, Pattern, Texels, within

Decal = Callable[[Canvas, Texels], None]
_WORDS = (
    *("OPEN", "CAFE", "EXIT", "HOTEL", "BAR", "JAZZ", "TAXI", "INFO", "PLAY", "LIVE", "SALE"),
    *("MOTEL", "DINER", "METRO", "TEA", "RAMEN", "GATE", "FUEL", "DOCK", "24H", "PIZZA", "CLUB"),
)


def glow(pattern: Pattern, colour: Colour, top_colour: Colour | None = None) -> Decal:
    """A lit inlay, fading from `colour` up to `top_colour`."""

    def apply(canvas: Canvas, texels: Texels) -> None:
        mask = pattern(canvas)
        rise = np.clip(canvas.y / canvas.height + 0.5, 0, 1)[..., None]
        light = (1 - rise) * colour + rise * (top_colour or colour)
        texels.shade(-0.55 * maximum_filter(mask, 3))  # the recess that the inlay sits in
        texels.cover(mask, 0.14 + 0.42 * light)
        texels.emission += mask[..., None] * (light - texels.emission)

    return apply


def ink(pattern: Pattern, colour: Colour) -> Decal:
    def apply(canvas: Canvas, texels: Texels) -> None:
        texels.cover(pattern(canvas) * np.clip(0.9 + 0.1 * canvas.noise(0.04), 0, 1), colour)

    return apply


def groove(pattern: Pattern) -> Decal:
    """A seam or vent: dark and dusty, with a lighter lower lip. It also blocks any glow."""

    def apply(canvas: Canvas, texels: Texels) -> None:
        mask = pattern(canvas)
        lip = np.maximum(np.roll(mask, 1, axis=0) - mask, 0)
        texels.shade(0.15 * lip - 0.68 * mask)
        texels.roughness += 0.15 * mask
        texels.emission *= (1 - mask)[..., None]

    return apply


def word(palette: Palette) -> Pattern:
    return draw.text(palette.pick(_WORDS))


def code(palette: Palette) -> Pattern:
    return draw.text(f"{palette.pick('ABCEKRXZ')}{palette.rng.integers(10, 100)}")


def strip(palette: Palette, repeats: int) -> Pattern:
    """A light strip of some style, which joins up with itself around a sleeve."""
    styles = [draw.solid, draw.solid, draw.tiled(within(draw.solid, 0.8, 2), repeats)]
    return palette.pick([*styles, draw.stripes(repeats), draw.stripes(repeats, chevrons=True)])


def emblem(palette: Palette) -> Pattern:
    shapes = [draw.ring(0.55, 1), draw.diamond, draw.keys(2, 2), draw.slots(1, 3), draw.slots(3)]
    return palette.pick([*shapes, draw.stripes(2, chevrons=True), draw.frame(0.05), code(palette)])


def display(palette: Palette) -> list[Decal]:
    """A screen: a header and one or two widgets, on glass that may be backlit."""
    levels = palette.rng.uniform(0.25, 1, palette.pick([4, 5, 6, 7])).tolist()
    widgets = [draw.bars(levels), draw.listing(levels[:4]), draw.wave(2), draw.radar]
    widgets += [draw.keys(3, 2), code(palette)]
    first, second = (widgets[index] for index in palette.rng.permutation(len(widgets))[:2])
    light, second_light = palette.light, palette.second_light
    decals = []
    if palette.pick([True, True, False]):
        backlight = within(draw.solid, 0.94, 0.92)
        decals.append(glow(lambda canvas: 0.3 * backlight(canvas), light))
    decals.append(glow(within(strip(palette, 5), 0.84, 0.1, y=0.34), second_light))
    if palette.pick([True, False]):
        return [*decals, glow(within(first, 0.82, 0.6, y=-0.08), light)]
    decals.append(glow(within(first, 0.46, 0.6, -0.19, -0.08), light))
    return [*decals, glow(within(second, 0.32, 0.6, 0.26, -0.08), second_light)]


def panel_lines(palette: Palette) -> Decal:
    panel = within(draw.frame(0.006, 0.02), 0.88, 0.86)
    return groove(draw.tiled(panel, palette.pick([1, 1, 2]), palette.pick([1, 1, 2])))


def vents(y: float = 0) -> Decal:
    return groove(within(draw.slots(1, 5), 0.5, 0.22, y=y))


def hazard_tape(y: float) -> list[Decal]:
    return [
        ink(draw.band(0.1, y), (0.88, 0.68, 0.12)),
        ink(within(draw.stripes(8), 1, 0.1, y=y), (0.1, 0.1, 0.1)),
    ]


def machine_side(palette: Palette) -> list[Decal]:
    """A service panel with vents and a light, so that a machine glows from behind too."""
    light = palette.pick(
        [within(emblem(palette), 0.5, 0.34, y=0.14), within(strip(palette, 4), 0.72, 0.16, y=0.2)]
    )
    return [panel_lines(palette), vents(-0.24), glow(light, palette.light)]
