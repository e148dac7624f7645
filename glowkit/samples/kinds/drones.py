"""Flying and rolling drones."""

import numpy as np

from glowkit.samples import decals
from glowkit.samples import patterns as draw
from glowkit.samples.assembly import SIDES, Assembly, handle, knob
from glowkit.samples.decals import glow, groove, ink
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import tiled, within
from glowkit.samples.shapes import box, cylinder, ellipsoid, hoop, tube


def multicopter(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, length = between(0.3, 0.38), between(0.18, 0.26), between(0.4, 0.54)
    shell, y = palette.pick([palette.plastic, palette.paint]), 0.14 + height / 2
    badge = glow(within(decals.emblem(palette), 0.55, 0.45), palette.light)
    hull = box(width, height, length, 0.07).at(y=y)
    parts.add(hull, shell, top=[decals.panel_lines(palette), badge], bottom=badge)
    _add_eye(parts, palette, 0.07, (0, y, length / 2))
    rotors = palette.pick([4, 4, 6])
    duct = between(0.17, 0.21) if rotors == 4 else between(0.14, 0.16)
    reach, wall = length / 2 + duct + between(0.05, 0.09), between(0.09, 0.12)
    ring = glow(within(decals.strip(palette, 3), 0.32, 0.45), palette.light)
    for rotor in range(rotors):
        bearing = 360 * (rotor + 0.5) / rotors
        arm = box(0.055, 0.035, reach).at(0, y - 0.03, reach / 2)
        parts.add(arm.turned(y=bearing), palette.steel)
        guard = hoop(duct, wall, 0.035).at(0, y, reach)
        parts.add(guard.turned(y=bearing), palette.accent, side=ring)
        parts.add(cylinder(0.04, 0.09, 0.028).at(0, y, reach).turned(y=bearing), palette.metal)
        blade = box(2 * duct - 0.09, 0.008, 0.05).turned(x=14, y=between(0, 180))
        parts.add(blade.at(0, y + 0.03, reach).turned(y=bearing), palette.dark)
    for side in SIDES:
        skid = handle(length * 0.7, 0.16, 0.016).turned(x=180, y=90).turned(z=side * 18)
        parts.add(skid.at(side * width * 0.28, 0.165), palette.rubber)


def sentry_orb(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    radius = between(0.28, 0.35)
    half_height = radius * between(0.85, 1.15)
    y = half_height + 0.12
    seams = groove(within(tiled(draw.frame(0.005, 0.02), palette.pick([6, 8]), 2), 1, 0.72))
    belt = glow(within(decals.strip(palette, 12), 1, between(0.07, 0.1), y=0.2), palette.light)
    shell = palette.pick([palette.paint, palette.plastic, palette.metal])
    parts.add(ellipsoid(radius, half_height).at(y=y), shell, side=[seams, belt])
    parts.add(hoop(radius + 0.012, 0.05, 0.05).at(y=y), palette.rubber)
    _add_eye(parts, palette, radius * between(0.4, 0.5), (0, y, radius - 0.025))
    thruster = cylinder(0.13, 0.16, 0.1).at(y=0.08)
    parts.add(thruster, palette.steel, bottom=glow(draw.disc(0.85), palette.second_light))
    pod, length, offset = between(0.09, 0.125), between(0.3, 0.46), radius + between(0.08, 0.14)
    parts.add(cylinder(0.05, 2 * offset).turned(z=90).at(y=y), palette.steel)
    for side in SIDES:
        parts.add(
            cylinder(pod * 0.8, length, pod).turned(x=90).at(side * offset, y),
            palette.trim,
            ends=glow(draw.ring(0.35, 0.85), palette.light),
            side=[
                glow(draw.band(0.14, 0.3), palette.light),
                groove(within(draw.slots(12), 1, 0.25, y=-0.2)),
            ],
        )
    _add_antenna(parts, palette, (0.08, y + half_height - 0.04, -0.08))


def rover(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, length = between(0.42, 0.54), between(0.26, 0.38), between(0.62, 0.82)
    axles = palette.pick([2, 3])
    wheel = length * (between(0.19, 0.23) if axles == 2 else between(0.15, 0.17))
    deck = wheel + height
    stripe = glow(within(decals.strip(palette, 6), 0.76, 0.18, y=0.2), palette.light)
    lamps = glow(within(draw.slots(2), 0.84, 0.26, y=0.1), palette.second_light)
    parts.add(
        box(width, height, length, 0.05).at(y=wheel + height / 2),
        palette.pick([palette.paint, palette.plastic]),
        flanks=stripe,
        faces=[decals.vents(-0.24), lamps],
        top=[
            decals.panel_lines(palette),
            glow(within(decals.emblem(palette), 0.5, 0.3, y=0.22), palette.light),
        ],
    )
    parts.add(box(width + 0.03, 0.08, length + 0.06, 0.02).at(y=wheel), palette.steel)
    for z in np.linspace(wheel * 0.7 - length / 2, length / 2 - wheel * 0.7, axles):
        for side in SIDES:
            x = side * (width / 2 + 0.06)
            parts.add(cylinder(wheel, 0.11).turned(z=90).at(x, wheel, z), palette.rubber)
            parts.add(cylinder(wheel * 0.55, 0.13).turned(z=90).at(x, wheel, z), palette.metal)
    neck, z = between(0.06, 0.16), length * 0.28
    parts.add(cylinder(0.04, neck + 0.04).at(0, deck + neck / 2, z), palette.metal)
    head = box(between(0.28, 0.38), 0.18, 0.2, 0.04).at(0, deck + neck + 0.09, z)
    eyes = glow(within(tiled(draw.disc(0.8), 2), 0.74, 0.7), palette.light)
    parts.add(
        head, palette.accent, front=[ink(within(draw.pill, 0.86, 0.74), palette.dark.colour), eyes]
    )
    _add_antenna(parts, palette, (width * 0.3, deck - 0.02, -length * 0.38))


def saucer(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    radius, rim, legs = between(0.4, 0.5), between(0.09, 0.13), palette.pick([3, 4])
    y, crown, dome = between(0.28, 0.36), between(0.1, 0.16), between(0.16, 0.22)
    shell = palette.pick([palette.paint, palette.metal, palette.plastic])
    plates = groove(tiled(within(draw.frame(0.006, 0.02), 0.9, 0.85), 10))
    ports = glow(within(draw.slots(10), 1, 0.36, y=-0.14), palette.second_light)
    parts.add(
        cylinder(radius - 0.01, crown, dome).at(y=y + rim / 2 + crown / 2 - 0.012),
        shell,
        side=[plates, ports],
    )
    belt = glow(within(decals.strip(palette, 16), 1, 0.66), palette.light)
    parts.add(cylinder(radius, rim).at(y=y), palette.trim, side=belt)
    belly = cylinder(dome, 0.13, radius - 0.02).at(y=y - rim / 2 - 0.052)
    parts.add(belly, palette.steel, side=plates, bottom=glow(draw.ring(0.4, 0.85), palette.light))
    parts.add(
        ellipsoid(dome - 0.02, between(0.11, 0.16)).at(y=y + rim / 2 + crown - 0.02), palette.screen
    )
    for leg in range(legs):
        bearing = 360 * (leg + 0.5) / legs
        strut = tube(
            [(0, y - 0.04, radius * 0.6), (0, 0.13, radius * 0.78), (0, 0.015, radius * 0.82)],
            0.018,
        )
        parts.add(strut.turned(y=bearing), palette.metal)
        parts.add(
            cylinder(0.06, 0.035, 0.04).at(0, 0.017, radius * 0.82).turned(y=bearing),
            palette.rubber,
        )


def _add_eye(
    parts: Assembly, palette: Palette, radius: float, centre: tuple[float, float, float]
) -> None:
    parts.add(knob(radius, 0.1).at(*centre), palette.steel)
    iris = [glow(draw.ring(0.55, 0.9), palette.light), glow(draw.disc(0.32), palette.second_light)]
    parts.add(knob(radius * 0.86, 0.03).at(z=0.045).at(*centre), palette.screen, top=iris)


def _add_antenna(parts: Assembly, palette: Palette, root: tuple[float, float, float]) -> None:
    length = palette.between(0.16, 0.28)
    parts.add(cylinder(0.012, length, 0.007).at(y=length / 2).at(*root), palette.metal)
    parts.add(ellipsoid(0.022, 0.022).at(y=length).at(*root), palette.accent)
