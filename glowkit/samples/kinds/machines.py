"""Machines with screens and panels: consoles, kiosks, radios and loudspeakers."""

import numpy as np

from glowkit.samples import decals
from glowkit.samples import patterns as draw
from glowkit.samples.assembly import SIDES, Assembly, add_feet, add_screen, handle, knob
from glowkit.samples.decals import glow, groove, ink
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import tiled, within
from glowkit.samples.shapes import box, cylinder, ellipsoid, hoop, tube, vase


def terminal(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.58, 0.78), between(0.44, 0.56), between(0.44, 0.58)
    shell = palette.pick([palette.plastic, palette.plastic, palette.paint])
    base = between(0.12, 0.19)
    add_feet(parts, palette.rubber, width, depth, 0.025)
    parts.add(
        box(width + 0.06, base, depth + 0.04, 0.02).at(y=0.025 + base / 2),
        palette.accent,
        flanks=groove(within(draw.slots(9), 0.7, 0.45)),
        faces=groove(within(draw.slots(2), 0.8, 0.14, y=0.22)),
    )
    parts.add(cylinder(0.16, 0.08).at(y=base + 0.05), palette.rubber)
    centre = base + 0.07 + height / 2
    side = decals.machine_side(palette)
    monitor = box(width, height, depth, between(0.03, 0.06)).at(y=centre)
    parts.add(monitor, shell, flanks=side, back=side, top=decals.vents(0.15))
    add_screen(parts, palette, (width - 0.18, height - 0.18), (0, centre, depth / 2))
    tray = between(0.18, 0.24)
    keyboard = box(width, 0.05, tray, 0.016).turned(x=10).at(0, 0.045, depth / 2 + tray / 2)
    keys = within(draw.keys(10, 3), 0.9, 0.76)
    number_pad = glow(within(draw.keys(3, 3), 0.27, 0.76, x=0.315), palette.second_light)
    parts.add(keyboard, palette.dark, top=[ink(keys, shell.colour), number_pad])


def arcade_cabinet(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, depth = between(0.46, 0.6), between(0.4, 0.5)
    waist, upper = between(0.44, 0.56), between(0.4, 0.48)
    shell = palette.pick([palette.paint, palette.plastic, palette.wood])
    parts.add(box(width - 0.03, 0.05, depth - 0.03).at(y=0.025), palette.rubber)
    art = glow(within(decals.emblem(palette), 0.6, 0.5), palette.light, palette.second_light)
    lower = box(width, waist, depth).at(y=0.04 + waist / 2)
    parts.add(lower, shell, flanks=art, back=decals.machine_side(palette))
    coins = glow(within(draw.keys(2, 1), 0.75, 0.25, y=0.2), palette.second_light)
    door = box(0.2, 0.24, 0.02).at(0, waist * 0.48, depth / 2)
    parts.add(door, palette.steel, front=[coins, decals.vents(-0.2)])
    hood = box(width, upper, depth - 0.1).at(0, waist + upper / 2 + 0.03, -0.05)
    parts.add(hood, shell, back=decals.vents(), flanks=ink(draw.stripes(2), palette.accent.colour))
    centre = (0, waist + upper / 2 + 0.06, depth / 2 - 0.085)
    add_screen(parts, palette, (width - 0.12, upper - 0.16), centre, lean=6)
    marquee = box(width + 0.02, 0.17, depth, 0.02).at(y=waist + upper + 0.105)
    title = glow(within(decals.word(palette), 0.8, 0.62), palette.second_light)
    parts.add(marquee, palette.dark, faces=title, flanks=glow(draw.band(0.3), palette.light))
    deck, front = waist + 0.045, depth / 2 - 0.02
    parts.add(box(width + 0.03, 0.07, 0.2, 0.02).at(0, deck, front), palette.trim)
    parts.add(cylinder(0.008, 0.08).at(-width / 4, deck + 0.06, front + 0.03), palette.metal)
    parts.add(ellipsoid(0.026, 0.026).at(-width / 4, deck + 0.11, front + 0.03), palette.plastic)
    for button in range(3):
        parts.add(
            cylinder(0.021, 0.03).at(0.06 * button, deck + 0.04, front + 0.04), palette.plastic
        )


def control_desk(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.75, 1.1), between(0.42, 0.55), between(0.46, 0.58)
    bays = palette.pick([1, 2])
    side = decals.machine_side(palette)
    parts.add(box(width, 0.06, depth).at(y=0.03), palette.steel)
    for bay in range(bays):
        x = (bay - (bays - 1) / 2) * width * 0.56
        cabinet = box(width * 0.8 / bays, height, depth - 0.04, 0.025).at(x, 0.04 + height / 2)
        parts.add(cabinet, palette.paint, faces=side, flanks=decals.hazard_tape(-0.3))
    edge = glow(within(decals.strip(palette, 8), 0.86, 0.4), palette.light)
    desk = box(width + 0.04, 0.14, depth + 0.06, 0.03).at(y=height + 0.08)
    parts.add(desk, palette.trim, walls=edge, top=decals.panel_lines(palette))
    lean, panel = between(48, 62), depth * between(0.62, 0.72)
    rise = panel * np.cos(np.radians(lean)) / 2
    housing = box(width - 0.06, panel + 0.08, 0.1, 0.025).at(z=-0.055).turned(x=-lean)
    centre_y = height + 0.19 + rise
    parts.add(housing.at(0, centre_y, 0.06), palette.paint)
    parts.add(box(width * 0.6, 2 * rise, 0.12).at(0, height + 0.13 + rise, -0.1), palette.steel)
    for bay in range(bays):
        x = (bay - (bays - 1) / 2) * (width - 0.12) / bays
        size = ((width - 0.12) / bays - 0.08, panel - 0.05)
        add_screen(parts, palette, size, (x, centre_y, 0.06), lean)


def vending_machine(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.55, 0.75), between(0.85, 1.05), between(0.4, 0.54)
    add_feet(parts, palette.rubber, width, depth, 0.04)
    sweep = within(
        palette.pick([draw.wave(1, 0.4), decals.emblem(palette), decals.word(palette)]),
        0.76,
        0.3,
        y=0.14,
    )
    parts.add(
        box(width, height, depth, between(0.02, 0.045)).at(y=0.04 + height / 2),
        palette.pick([palette.paint, palette.plastic]),
        flanks=[ink(draw.band(0.14, -0.3), palette.accent.colour), glow(sweep, palette.light)],
        back=decals.machine_side(palette),
    )
    front, shelves = depth / 2, palette.pick([3, 4])
    goods = within(tiled(within(draw.pill, 0.6, 0.72), palette.pick([3, 4]), shelves), 0.9, 0.92)
    window = box(width - 0.25, height * 0.6, 0.03).at(-0.07, height * 0.66, front)
    rails = ink(within(tiled(draw.band(0.08, -0.45), 1, shelves), 0.94, 0.92), (0.6, 0.6, 0.6))
    parts.add(
        window, palette.screen, front=[rails, glow(goods, palette.light, palette.second_light)]
    )
    keypad = [
        glow(within(draw.solid, 0.7, 0.14, y=0.34), palette.second_light),
        groove(within(draw.keys(2, 4), 0.7, 0.4, y=-0.05)),
    ]
    parts.add(
        box(0.11, height * 0.5, 0.03).at(width / 2 - 0.105, height * 0.66, front),
        palette.metal,
        front=keypad,
    )
    tray = box(width * 0.66, 0.14, 0.04).at(0, height * 0.2, front)
    parts.add(tray, palette.steel, front=groove(within(draw.solid, 0.88, 0.62)))
    header = between(0.13, 0.19)
    title = glow(within(decals.word(palette), 0.76, 0.62), palette.second_light)
    crown = box(width + 0.02, header, depth + 0.02, 0.025).at(y=height + 0.02 + header / 2)
    parts.add(crown, palette.trim, faces=title, top=decals.vents())


def charging_station(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.38, 0.5), between(0.85, 1.05), between(0.24, 0.34)
    parts.add(box(width + 0.2, 0.08, depth + 0.1, 0.02).at(y=0.04), palette.concrete)
    charge = glow(within(draw.slots(1, palette.pick([3, 4, 5])), 0.5, 0.28, y=-0.16), palette.light)
    parts.add(
        box(width, height, depth, between(0.03, 0.07)).at(y=0.06 + height / 2),
        palette.pick([palette.plastic, palette.paint, palette.metal]),
        front=[charge, ink(draw.band(0.06, -0.39), palette.accent.colour)],
        back=decals.machine_side(palette),
        flanks=glow(within(draw.pill, 0.3, 0.26, y=0.29), palette.light),
    )
    add_screen(parts, palette, (width - 0.15, height * 0.24), (0, height * 0.78, depth / 2))
    halo = glow(within(decals.strip(palette, 4), 0.8, 0.42), palette.light)
    parts.add(
        box(width + 0.04, 0.11, depth + 0.04, 0.03).at(y=height + 0.07), palette.trim, walls=halo
    )
    for side in palette.pick([SIDES, (1,), (-1,)]):
        x, droop = side * width / 2, between(0.15, 0.24)
        plug = box(0.07, 0.16, 0.08, 0.02).turned(z=side * 22).at(x + side * 0.035, height * 0.56)
        parts.add(plug, palette.accent)
        loop = [
            (0.06, height * 0.5),
            (0.15, height * 0.34),
            (0.12, droop),
            (0.04, droop),
            (-0.02, droop + 0.06),
        ]
        parts.add(tube([(x + side * out, y, 0) for out, y in loop], 0.018), palette.rubber)


def advertising_column(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    facets = palette.pick([4, 6])
    radius, plinth, poster = between(0.28, 0.36), between(0.26, 0.38), between(0.36, 0.46)
    footing = palette.pick([palette.brick, palette.concrete, palette.paint, palette.wood])
    parts.add(cylinder(radius + 0.05, 0.06, facets=facets).at(y=0.03), palette.concrete)
    parts.add(cylinder(radius, plinth, facets=facets).at(y=0.04 + plinth / 2), footing)
    sill = plinth + 0.04
    screens = cylinder(radius, poster, facets=facets).at(y=sill + poster / 2)
    parts.add(screens, palette.screen, side=decals.display(palette))
    for y in (sill, sill + poster):
        parts.add(cylinder(radius + 0.02, 0.04, facets=facets).at(y=y), palette.metal)
    frieze = cylinder(radius + 0.03, 0.13, facets=facets).at(y=sill + poster + 0.075)
    parts.add(
        frieze,
        palette.paint,
        side=ink(within(decals.word(palette), 0.7, 0.6), palette.accent.colour),
    )
    roof, eaves = between(0.1, 0.2), sill + poster + 0.13
    parts.add(cylinder(radius + 0.07, roof, 0.07, facets).at(y=eaves + roof / 2), palette.trim)
    parts.add(ellipsoid(0.04, 0.06).at(y=eaves + roof + 0.04), palette.metal)


def radio(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.78, 1.02), between(0.46, 0.6), between(0.28, 0.4)
    add_feet(parts, palette.metal, width, depth, 0.05)
    y, front = 0.05 + height / 2, depth / 2
    parts.add(
        box(width, height, depth, between(0.04, 0.08)).at(y=y),
        palette.pick([palette.wood, palette.wood, palette.leather, palette.plastic]),
        flanks=glow(within(draw.ring(0.55, 1), 0.62, 0.62), palette.light),
        back=glow(within(draw.slots(palette.pick([5, 7])), 0.7, 0.42), palette.light),
    )
    side, inner = palette.pick(SIDES), width / 2 - 0.09
    x = side * (inner / 2 + 0.015)
    parts.add(box(inner + 0.02, height - 0.13, 0.02).at(-x, y, front), palette.metal)
    parts.add(box(inner - 0.01, height - 0.16, 0.034).at(-x, y, front), palette.cloth)
    add_screen(parts, palette, (inner - 0.05, height * 0.38), (x, y + height * 0.13, front))
    for offset in np.linspace(-inner / 3, inner / 3, palette.pick([2, 3])):
        dial = knob(0.042).at(x + offset, y - height * 0.26, front + 0.015)
        parts.add(dial, palette.metal, top=groove(within(draw.pill, 0.14, 0.45, y=0.22)))
    parts.add(handle(width * 0.55, between(0.1, 0.16), 0.022).at(y=0.05 + height), palette.leather)
    aerial = cylinder(0.01, 0.36, 0.005).at(y=0.17).turned(z=-side * between(5, 30))
    parts.add(aerial.at(side * width * 0.36, height + 0.04, -depth / 5), palette.metal)


def tower_speaker(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    drivers, width, depth = palette.pick([2, 2, 3]), between(0.38, 0.5), between(0.36, 0.48)
    pitch = width * between(0.72, 0.8)
    height = drivers * pitch + 0.14
    add_feet(parts, palette.metal, width, depth, 0.06)
    meter = glow(
        within(draw.slots(1, palette.pick([1, 6, 8])), 0.26, 0.72),
        palette.light,
        palette.second_light,
    )
    parts.add(
        box(width, height, depth, 0.03).at(y=0.06 + height / 2),
        palette.pick([palette.wood, palette.leather, palette.plastic]),
        flanks=meter,
        back=decals.machine_side(palette),
        top=glow(within(draw.slots(3), 0.6, 0.18, y=-0.2), palette.second_light),
    )
    parts.add(
        box(width - 0.06, height - 0.06, 0.03).at(0, 0.06 + height / 2, depth / 2), palette.cloth
    )
    for driver in range(drivers):
        radius = pitch * (0.46 - 0.05 * driver)
        y = 0.13 + pitch * (driver + 0.5)
        halo = glow(draw.ring(0.7, 0.96), palette.light)
        parts.add(knob(radius).at(0, y, depth / 2 + 0.015), palette.dark, top=halo)
        surround = hoop(radius * 0.62, 0.02, 0.025).turned(x=90)
        parts.add(surround.at(0, y, depth / 2 + 0.04), palette.rubber)
        parts.add(
            ellipsoid(radius * 0.3, 0.03).turned(x=90).at(0, y, depth / 2 + 0.04), palette.metal
        )


def smart_speaker(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    radius, height, collar = between(0.24, 0.33), between(0.4, 0.62), between(0.16, 0.24)
    base = palette.pick([palette.wood, palette.ceramic, palette.concrete, palette.leather])
    parts.add(cylinder(radius * 0.85, 0.03).at(y=0.015), palette.rubber)
    parts.add(cylinder(radius * 0.92, 0.14, radius).at(y=0.09), base)
    neck = radius * between(0.8, 1)
    parts.add(vase([radius, radius * between(1, 1.25), neck], height).at(y=0.15), palette.cloth)
    levels = palette.rng.uniform(0.35, 1, 20).tolist()
    meter = palette.pick([draw.bars(levels), draw.wave(6, 0.45), decals.strip(palette, 12)])
    parts.add(
        cylinder(neck, collar).at(y=height + 0.14 + collar / 2),
        palette.screen,
        side=glow(within(meter, 1, 0.72), palette.light, palette.second_light),
    )
    top = height + collar + 0.14
    parts.add(hoop(neck + 0.008, 0.03, 0.04).at(y=height + 0.15), palette.metal)
    controls = [
        glow(draw.ring(0.66, 0.88), palette.light),
        groove(within(draw.slots(3), 0.5, 0.11)),
    ]
    parts.add(cylinder(neck + 0.008, 0.05).at(y=top + 0.01), palette.plastic, top=controls)
