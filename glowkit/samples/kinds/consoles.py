"""Terminals, arcade cabinets and control desks."""

import numpy as np

from glowkit.samples import motifs
from glowkit.samples import patterns as draw
from glowkit.samples.decals import glow, groove, ink
from glowkit.samples.kinds.fittings import add_feet, add_screen
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import within
from glowkit.samples.shapes import box, cylinder, ellipsoid


def terminal(model: Model, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.58, 0.78), between(0.44, 0.56), between(0.44, 0.58)
    shell = palette.pick([palette.plastic, palette.plastic, palette.paint])
    base = between(0.12, 0.19)
    add_feet(model, palette.rubber, width, depth, 0.025)
    model.add(
        box(width + 0.06, base, depth + 0.04, 0.02).at(y=0.025 + base / 2),
        palette.accent,
        flanks=groove(within(draw.slots(9), 0.7, 0.45)),
        faces=groove(within(draw.slots(2), 0.8, 0.14, y=0.22)),
    )
    model.add(cylinder(0.16, 0.08).at(y=base + 0.05), palette.rubber)
    centre = base + 0.07 + height / 2
    side = motifs.machine_side(palette)
    monitor = box(width, height, depth, between(0.03, 0.06)).at(y=centre)
    model.add(monitor, shell, flanks=side, back=side, top=motifs.vents(0.15))
    add_screen(model, palette, (width - 0.18, height - 0.18), (0, centre, depth / 2))
    tray = between(0.18, 0.24)
    keyboard = box(width, 0.05, tray, 0.016).turned(x=10).at(0, 0.045, depth / 2 + tray / 2)
    keys = within(draw.keys(10, 3), 0.9, 0.76)
    number_pad = glow(within(draw.keys(3, 3), 0.27, 0.76, x=0.315), palette.second_light)
    model.add(keyboard, palette.dark, top=[ink(keys, shell.colour), number_pad])


def arcade_cabinet(model: Model, palette: Palette) -> None:
    between = palette.between
    width, depth = between(0.46, 0.6), between(0.4, 0.5)
    waist, upper = between(0.44, 0.56), between(0.4, 0.48)
    shell = palette.pick([palette.paint, palette.plastic, palette.wood])
    model.add(box(width - 0.03, 0.05, depth - 0.03).at(y=0.025), palette.rubber)
    art = glow(within(motifs.emblem(palette), 0.6, 0.5), palette.light, palette.second_light)
    lower = box(width, waist, depth).at(y=0.04 + waist / 2)
    model.add(lower, shell, flanks=art, back=motifs.machine_side(palette))
    coins = glow(within(draw.keys(2, 1), 0.75, 0.25, y=0.2), palette.second_light)
    door = box(0.2, 0.24, 0.02).at(0, waist * 0.48, depth / 2)
    model.add(door, palette.steel, front=[coins, motifs.vents(-0.2)])
    hood = box(width, upper, depth - 0.1).at(0, waist + upper / 2 + 0.03, -0.05)
    model.add(hood, shell, back=motifs.vents(), flanks=ink(draw.stripes(2), palette.accent.colour))
    centre = (0, waist + upper / 2 + 0.06, depth / 2 - 0.085)
    add_screen(model, palette, (width - 0.12, upper - 0.16), centre, lean=6)
    marquee = box(width + 0.02, 0.17, depth, 0.02).at(y=waist + upper + 0.105)
    title = glow(within(motifs.word(palette), 0.8, 0.62), palette.second_light)
    model.add(marquee, palette.dark, faces=title, flanks=glow(draw.band(0.3), palette.light))
    deck, front = waist + 0.045, depth / 2 - 0.02
    model.add(box(width + 0.03, 0.07, 0.2, 0.02).at(0, deck, front), palette.trim)
    model.add(cylinder(0.008, 0.08).at(-width / 4, deck + 0.06, front + 0.03), palette.metal)
    model.add(ellipsoid(0.026, 0.026).at(-width / 4, deck + 0.11, front + 0.03), palette.plastic)
    for button in range(3):
        model.add(
            cylinder(0.021, 0.03).at(0.06 * button, deck + 0.04, front + 0.04), palette.plastic
        )


def control_desk(model: Model, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.75, 1.1), between(0.42, 0.55), between(0.46, 0.58)
    bays = palette.pick([1, 2])
    side = motifs.machine_side(palette)
    model.add(box(width, 0.06, depth).at(y=0.03), palette.steel)
    for bay in range(bays):
        x = (bay - (bays - 1) / 2) * width * 0.56
        cabinet = box(width * 0.8 / bays, height, depth - 0.04, 0.025).at(x, 0.04 + height / 2)
        model.add(cabinet, palette.paint, faces=side, flanks=motifs.hazard_tape(-0.3))
    edge = glow(within(motifs.strip(palette, 8), 0.86, 0.4), palette.light)
    desk = box(width + 0.04, 0.14, depth + 0.06, 0.03).at(y=height + 0.08)
    model.add(desk, palette.trim, walls=edge, top=motifs.panel_lines(palette))
    lean, panel = between(48, 62), depth * between(0.62, 0.72)
    rise = panel * np.cos(np.radians(lean)) / 2
    housing = box(width - 0.06, panel + 0.08, 0.1, 0.025).at(z=-0.055).turned(x=-lean)
    centre_y = height + 0.19 + rise
    model.add(housing.at(0, centre_y, 0.06), palette.paint)
    model.add(box(width * 0.6, 2 * rise, 0.12).at(0, height + 0.13 + rise, -0.1), palette.steel)
    for bay in range(bays):
        x = (bay - (bays - 1) / 2) * (width - 0.12) / bays
        size = ((width - 0.12) / bays - 0.08, panel - 0.05)
        add_screen(model, palette, size, (x, centre_y, 0.06), lean)
