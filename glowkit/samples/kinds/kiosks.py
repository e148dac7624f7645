"""Vending machines and street furniture."""

from glowkit.samples import motifs
from glowkit.samples import patterns as draw
from glowkit.samples.decals import glow, groove, ink
from glowkit.samples.kinds.fittings import SIDES, add_feet, add_screen
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import tiled, within
from glowkit.samples.shapes import box, cylinder, ellipsoid, tube


def vending_machine(model: Model, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.55, 0.75), between(0.85, 1.05), between(0.4, 0.54)
    add_feet(model, palette.rubber, width, depth, 0.04)
    sweep = within(
        palette.pick([draw.wave(1, 0.4), motifs.emblem(palette), motifs.word(palette)]),
        0.76,
        0.3,
        y=0.14,
    )
    model.add(
        box(width, height, depth, between(0.02, 0.045)).at(y=0.04 + height / 2),
        palette.pick([palette.paint, palette.plastic]),
        flanks=[ink(draw.band(0.14, -0.3), palette.accent.colour), glow(sweep, palette.light)],
        back=motifs.machine_side(palette),
    )
    front, shelves = depth / 2, palette.pick([3, 4])
    goods = within(tiled(within(draw.pill, 0.6, 0.72), palette.pick([3, 4]), shelves), 0.9, 0.92)
    window = box(width - 0.25, height * 0.6, 0.03).at(-0.07, height * 0.66, front)
    rails = ink(within(tiled(draw.band(0.08, -0.45), 1, shelves), 0.94, 0.92), (0.6, 0.6, 0.6))
    model.add(
        window, palette.screen, front=[rails, glow(goods, palette.light, palette.second_light)]
    )
    keypad = [
        glow(within(draw.solid, 0.7, 0.14, y=0.34), palette.second_light),
        groove(within(draw.keys(2, 4), 0.7, 0.4, y=-0.05)),
    ]
    model.add(
        box(0.11, height * 0.5, 0.03).at(width / 2 - 0.105, height * 0.66, front),
        palette.metal,
        front=keypad,
    )
    tray = box(width * 0.66, 0.14, 0.04).at(0, height * 0.2, front)
    model.add(tray, palette.steel, front=groove(within(draw.solid, 0.88, 0.62)))
    header = between(0.13, 0.19)
    title = glow(within(motifs.word(palette), 0.76, 0.62), palette.second_light)
    crown = box(width + 0.02, header, depth + 0.02, 0.025).at(y=height + 0.02 + header / 2)
    model.add(crown, palette.trim, faces=title, top=motifs.vents())


def charging_station(model: Model, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.38, 0.5), between(0.85, 1.05), between(0.24, 0.34)
    model.add(box(width + 0.2, 0.08, depth + 0.1, 0.02).at(y=0.04), palette.concrete)
    charge = glow(within(draw.slots(1, palette.pick([3, 4, 5])), 0.5, 0.28, y=-0.16), palette.light)
    model.add(
        box(width, height, depth, between(0.03, 0.07)).at(y=0.06 + height / 2),
        palette.pick([palette.plastic, palette.paint, palette.metal]),
        front=[charge, ink(draw.band(0.06, -0.39), palette.accent.colour)],
        back=motifs.machine_side(palette),
        flanks=glow(within(draw.pill, 0.3, 0.26, y=0.29), palette.light),
    )
    add_screen(model, palette, (width - 0.15, height * 0.24), (0, height * 0.78, depth / 2))
    halo = glow(within(motifs.strip(palette, 4), 0.8, 0.42), palette.light)
    model.add(
        box(width + 0.04, 0.11, depth + 0.04, 0.03).at(y=height + 0.07), palette.trim, walls=halo
    )
    for side in palette.pick([SIDES, (1,), (-1,)]):
        x, droop = side * width / 2, between(0.15, 0.24)
        plug = box(0.07, 0.16, 0.08, 0.02).turned(z=side * 22).at(x + side * 0.035, height * 0.56)
        model.add(plug, palette.accent)
        loop = [
            (0.06, height * 0.5),
            (0.15, height * 0.34),
            (0.12, droop),
            (0.04, droop),
            (-0.02, droop + 0.06),
        ]
        model.add(tube([(x + side * out, y, 0) for out, y in loop], 0.018), palette.rubber)


def advertising_column(model: Model, palette: Palette) -> None:
    between = palette.between
    facets = palette.pick([4, 6])
    radius, plinth, poster = between(0.28, 0.36), between(0.26, 0.38), between(0.36, 0.46)
    footing = palette.pick([palette.brick, palette.concrete, palette.paint, palette.wood])
    model.add(cylinder(radius + 0.05, 0.06, facets=facets).at(y=0.03), palette.concrete)
    model.add(cylinder(radius, plinth, facets=facets).at(y=0.04 + plinth / 2), footing)
    sill = plinth + 0.04
    screens = cylinder(radius, poster, facets=facets).at(y=sill + poster / 2)
    model.add(screens, palette.screen, side=motifs.display(palette))
    for y in (sill, sill + poster):
        model.add(cylinder(radius + 0.02, 0.04, facets=facets).at(y=y), palette.metal)
    frieze = cylinder(radius + 0.03, 0.13, facets=facets).at(y=sill + poster + 0.075)
    model.add(
        frieze,
        palette.paint,
        side=ink(within(motifs.word(palette), 0.7, 0.6), palette.accent.colour),
    )
    roof, eaves = between(0.1, 0.2), sill + poster + 0.13
    model.add(cylinder(radius + 0.07, roof, 0.07, facets).at(y=eaves + roof / 2), palette.trim)
    model.add(ellipsoid(0.04, 0.06).at(y=eaves + roof + 0.04), palette.metal)
