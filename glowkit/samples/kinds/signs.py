"""Signs that are lit on both faces."""

from glowkit.samples import motifs
from glowkit.samples import patterns as draw
from glowkit.samples.decals import glow, groove
from glowkit.samples.kinds.fittings import SIDES, knob
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import within
from glowkit.samples.shapes import box, cylinder, ellipsoid


def street_sign(model: Model, palette: Palette) -> None:
    between = palette.between
    width, height, pole = between(0.7, 0.95), between(0.32, 0.44), between(0.32, 0.48)
    depth = between(0.13, 0.2)
    model.add(box(width * 0.8, 0.18, depth + 0.14, 0.02).at(y=0.01), palette.concrete)
    for x in palette.pick([(0.0,), (-width / 4, width / 4)]):
        model.add(cylinder(0.036, pole + 0.04).at(x, 0.08 + pole / 2), palette.metal)
        model.add(cylinder(0.07, 0.05, 0.05).at(x, 0.115), palette.steel)
    y = 0.08 + pole + height / 2
    _add_board(model, palette, (width, height, depth), y)
    radius = between(0.13, 0.18)
    roundel = knob(radius, depth - 0.02).at(
        palette.pick([-1, 0, 1]) * width / 4, y + height / 2 + radius * 0.7
    )
    badge = [
        glow(draw.ring(0.72, 0.9), palette.light),
        glow(within(draw.diamond, 0.52, 0.52), palette.second_light),
    ]
    model.add(roundel, palette.trim, ends=badge)


def monument_sign(model: Model, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.65, 0.95), between(0.34, 0.48), between(0.18, 0.26)
    wall = between(0.2, 0.34)
    masonry = palette.pick([palette.brick, palette.brick, palette.concrete, palette.wood])
    model.add(box(width + 0.04, wall, depth + 0.04).at(y=wall / 2), masonry)
    model.add(box(width + 0.08, 0.04, depth + 0.07).at(y=wall + 0.01), palette.concrete)
    _add_board(model, palette, (width, height, depth), wall + 0.02 + height / 2)
    pier, tall = between(0.15, 0.2), wall + height + between(0.04, 0.16)
    for side in palette.pick([SIDES, (-1,), (1,)]):
        x = side * (width + pier - 0.03) / 2
        inlay = glow(within(draw.pill, 0.26, 0.5, y=0.12), palette.light)
        model.add(box(pier, tall, depth + 0.08).at(x, tall / 2), masonry, flanks=inlay)
        model.add(box(pier + 0.04, 0.045, depth + 0.12).at(x, tall + 0.015), palette.metal)


def hanging_sign(model: Model, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.56, 0.74), between(0.36, 0.5), between(0.11, 0.16)
    tall, x = height + between(0.42, 0.58), -width / 2 - 0.12
    timber = palette.pick([palette.wood, palette.wood, palette.steel])
    footing = palette.pick([palette.concrete, palette.clay, palette.brick])
    model.add(box(0.28, 0.18, 0.28, 0.02).at(x, 0.09), footing)
    stripe = glow(within(draw.pill, 0.4, 0.5, y=0.08), palette.second_light)
    model.add(box(0.11, tall, 0.11).at(x, tall / 2 + 0.02), timber, left=stripe)
    model.add(ellipsoid(0.05, 0.05).at(x, tall + 0.055), palette.metal)
    model.add(box(width + 0.3, 0.075, 0.085).at(-0.07, tall - 0.06), timber)
    for side in SIDES:
        model.add(cylinder(0.014, 0.14).at(side * width / 3, tall - 0.14), palette.metal)
    _add_board(model, palette, (width, height, depth), tall - 0.19 - height / 2)


def _add_board(model: Model, palette: Palette, size: tuple[float, float, float], y: float) -> None:
    width, height, depth = size
    edge = glow(within(draw.slots(1, palette.pick([1, 3, 4])), 0.42, 0.7), palette.light)
    casing = palette.pick([palette.paint, palette.plastic, palette.metal])
    model.add(box(width, height, depth, 0.03).at(y=y), casing, flanks=edge)
    word, light, second_light = motifs.word(palette), palette.light, palette.second_light
    neon = [
        glow(within(draw.frame(0.022), 0.95, 0.9), second_light),
        glow(within(word, 0.76, 0.52), light),
    ]
    underlined = [
        glow(within(word, 0.84, 0.5, y=0.14), light),
        glow(within(motifs.strip(palette, 6), 0.84, 0.18, y=-0.28), second_light),
    ]
    lightbox = [glow(within(draw.solid, 0.9, 0.72), light), groove(within(word, 0.8, 0.54))]
    face = box(width - 0.08, height - 0.08, depth + 0.016, 0.006).at(y=y)
    backing = palette.pick([palette.screen, palette.dark])
    model.add(face, backing, faces=palette.pick([neon, neon, underlined, lightbox]))
