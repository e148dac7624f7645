"""Radios and loudspeakers."""

import numpy as np

from glowkit.samples import motifs
from glowkit.samples import patterns as draw
from glowkit.samples.decals import glow, groove
from glowkit.samples.kinds.fittings import SIDES, add_feet, add_screen, handle, knob
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import within
from glowkit.samples.shapes import box, cylinder, ellipsoid, hoop, vase


def radio(model: Model, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.78, 1.02), between(0.46, 0.6), between(0.28, 0.4)
    add_feet(model, palette.metal, width, depth, 0.05)
    y, front = 0.05 + height / 2, depth / 2
    model.add(
        box(width, height, depth, between(0.04, 0.08)).at(y=y),
        palette.pick([palette.wood, palette.wood, palette.leather, palette.plastic]),
        flanks=glow(within(draw.ring(0.55, 1), 0.62, 0.62), palette.light),
        back=glow(within(draw.slots(palette.pick([5, 7])), 0.7, 0.42), palette.light),
    )
    side, inner = palette.pick(SIDES), width / 2 - 0.09
    x = side * (inner / 2 + 0.015)
    model.add(box(inner + 0.02, height - 0.13, 0.02).at(-x, y, front), palette.metal)
    model.add(box(inner - 0.01, height - 0.16, 0.034).at(-x, y, front), palette.cloth)
    add_screen(model, palette, (inner - 0.05, height * 0.38), (x, y + height * 0.13, front))
    for offset in np.linspace(-inner / 3, inner / 3, palette.pick([2, 3])):
        dial = knob(0.042).at(x + offset, y - height * 0.26, front + 0.015)
        model.add(dial, palette.metal, top=groove(within(draw.pill, 0.14, 0.45, y=0.22)))
    model.add(handle(width * 0.55, between(0.1, 0.16), 0.022).at(y=0.05 + height), palette.leather)
    aerial = cylinder(0.01, 0.36, 0.005).at(y=0.17).turned(z=-side * between(5, 30))
    model.add(aerial.at(side * width * 0.36, height + 0.04, -depth / 5), palette.metal)


def tower_speaker(model: Model, palette: Palette) -> None:
    between = palette.between
    drivers, width, depth = palette.pick([2, 2, 3]), between(0.38, 0.5), between(0.36, 0.48)
    pitch = width * between(0.72, 0.8)
    height = drivers * pitch + 0.14
    add_feet(model, palette.metal, width, depth, 0.06)
    meter = glow(
        within(draw.slots(1, palette.pick([1, 6, 8])), 0.26, 0.72),
        palette.light,
        palette.second_light,
    )
    model.add(
        box(width, height, depth, 0.03).at(y=0.06 + height / 2),
        palette.pick([palette.wood, palette.leather, palette.plastic]),
        flanks=meter,
        back=motifs.machine_side(palette),
        top=glow(within(draw.slots(3), 0.6, 0.18, y=-0.2), palette.second_light),
    )
    model.add(
        box(width - 0.06, height - 0.06, 0.03).at(0, 0.06 + height / 2, depth / 2), palette.cloth
    )
    for driver in range(drivers):
        radius = pitch * (0.46 - 0.05 * driver)
        y = 0.13 + pitch * (driver + 0.5)
        halo = glow(draw.ring(0.7, 0.96), palette.light)
        model.add(knob(radius).at(0, y, depth / 2 + 0.015), palette.dark, top=halo)
        surround = hoop(radius * 0.62, 0.02, 0.025).turned(x=90)
        model.add(surround.at(0, y, depth / 2 + 0.04), palette.rubber)
        model.add(
            ellipsoid(radius * 0.3, 0.03).turned(x=90).at(0, y, depth / 2 + 0.04), palette.metal
        )


def smart_speaker(model: Model, palette: Palette) -> None:
    between = palette.between
    radius, height, collar = between(0.24, 0.33), between(0.4, 0.62), between(0.16, 0.24)
    base = palette.pick([palette.wood, palette.ceramic, palette.concrete, palette.leather])
    model.add(cylinder(radius * 0.85, 0.03).at(y=0.015), palette.rubber)
    model.add(cylinder(radius * 0.92, 0.14, radius).at(y=0.09), base)
    neck = radius * between(0.8, 1)
    model.add(vase([radius, radius * between(1, 1.25), neck], height).at(y=0.15), palette.cloth)
    levels = palette.rng.uniform(0.35, 1, 20).tolist()
    meter = palette.pick([draw.bars(levels), draw.wave(6, 0.45), motifs.strip(palette, 12)])
    model.add(
        cylinder(neck, collar).at(y=height + 0.14 + collar / 2),
        palette.screen,
        side=glow(within(meter, 1, 0.72), palette.light, palette.second_light),
    )
    top = height + collar + 0.14
    model.add(hoop(neck + 0.008, 0.03, 0.04).at(y=height + 0.15), palette.metal)
    controls = [
        glow(draw.ring(0.66, 0.88), palette.light),
        groove(within(draw.slots(3), 0.5, 0.11)),
    ]
    model.add(cylinder(neck + 0.008, 0.05).at(y=top + 0.01), palette.plastic, top=controls)
