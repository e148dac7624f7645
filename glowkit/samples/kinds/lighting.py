"""Lamps for tables, desks and gardens, and signs that are lit on both faces."""

from glowkit.samples import decals
from glowkit.samples import patterns as draw
from glowkit.samples.assembly import SIDES, Assembly, handle, knob
from glowkit.samples.decals import glow, groove
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import tiled, within
from glowkit.samples.shapes import box, cylinder, ellipsoid, hoop, lathe, tube, vase


def table_lamp(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    height, belly = between(0.45, 0.62), between(0.2, 0.28)
    radii = [between(0.09, 0.13), belly * between(0.8, 1), belly, between(0.06, 0.17), 0.045]
    body = palette.pick([palette.ceramic, palette.ceramic, palette.clay, palette.wood])
    parts.add(cylinder(radii[0] + 0.035, 0.04).at(y=0.02), palette.metal)
    parts.add(vase(radii, height).at(y=0.035), body)
    parts.add(cylinder(0.025, 0.16).at(y=height + 0.07), palette.metal)
    radius, shade_height = between(0.26, 0.34), between(0.28, 0.38)
    top_radius, hem = radius * between(0.76, 1), height + 0.11
    cutouts = [tiled(draw.diamond, 9), draw.slots(14), draw.wave(6, 0.4), draw.keys(10, 2)]
    pattern = within(palette.pick([*cutouts, draw.band(0.7)]), 1, between(0.65, 0.8))
    parts.add(
        cylinder(radius, shade_height, top_radius).at(y=hem + shade_height / 2),
        palette.pick([palette.shade, palette.cloth]),
        side=glow(pattern, palette.lamplight),
        top=glow(draw.ring(0.4, 0.54), palette.lamplight),
    )
    for ring_radius, y in ((radius, hem + 0.012), (top_radius, hem + shade_height - 0.012)):
        parts.add(hoop(ring_radius + 0.003, 0.026, 0.02).at(y=y), palette.metal)
    parts.add(ellipsoid(0.024, 0.034).at(y=hem + shade_height + 0.02), palette.metal)


def lantern(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    facets = palette.pick([0, 4, 6, 8])
    radius, tank, pane = between(0.2, 0.27), between(0.18, 0.26), between(0.27, 0.37)
    shell = palette.pick([palette.paint, palette.paint, palette.metal, palette.steel])
    parts.add(cylinder(radius + 0.04, 0.05, facets=facets).at(y=0.025), palette.steel)
    parts.add(cylinder(radius + 0.025, tank, radius + 0.01, facets).at(y=0.04 + tank / 2), shell)
    sill, eaves = tank + 0.03, tank + pane + 0.02
    lattice = tiled(
        draw.frame(0.009, 0), palette.pick([1, 2]) if facets else 8, palette.pick([1, 2])
    )
    parts.add(
        cylinder(radius, pane + 0.02, facets=facets).at(y=sill + pane / 2),
        palette.glass,
        side=[glow(draw.band(0.9), palette.lamplight), groove(lattice)],
    )
    roof, brim = between(0.13, 0.22), radius + 0.035
    profile = [
        (0, 0),
        (brim, 0),
        (brim, 0.035),
        (0.08, roof),
        (0.08, roof + 0.06),
        (0, roof + 0.06),
    ]
    parts.add(lathe(profile, facets).at(y=eaves), shell)
    parts.add(cylinder(0.11, 0.035, 0.08).at(y=eaves + roof + 0.07), palette.metal)
    parts.add(handle(0.13, between(0.1, 0.17)).at(y=eaves + roof + 0.08), palette.metal)
    posts = facets or 4
    for post in range(posts):
        upright = cylinder(0.014, pane + 0.04).at(y=sill + pane / 2, z=radius - 0.002)
        parts.add(upright.turned(y=360 * (post + 0.5) / posts), palette.metal)


def desk_lamp(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    base, height, reach = between(0.22, 0.28), between(0.6, 0.8), between(0.16, 0.26)
    shell = palette.pick([palette.paint, palette.plastic, palette.metal])
    parts.add(cylinder(base - 0.01, 0.03).at(y=0.015), palette.rubber)
    parts.add(
        cylinder(base, 0.15, base - 0.02).at(y=0.1),
        palette.pick([shell, palette.wood, palette.concrete]),
        side=glow(within(decals.strip(palette, 12), 1, 0.22), palette.lamplight),
    )
    neck = [(0, 0.14, -0.12), (0, 0.55 * height, -between(0.2, 0.3)), (0, height, -0.14)]
    parts.add(tube([*neck, (0, height + 0.04, reach - 0.2)], 0.024), palette.steel)
    parts.add(cylinder(0.055, 0.07, 0.035).at(0, 0.2, -0.135), palette.metal)
    parts.add(cylinder(0.03, 0.03).at(0, 0.18, 0.1), palette.accent)
    mouth, length, dip = between(0.16, 0.2), between(0.36, 0.44), between(-6, 8)
    hood = vase([0.05, 0.085, 0.1, 0.75 * mouth, mouth], length)
    lens = cylinder(mouth + 0.008, 0.05).at(y=length + 0.015)
    hood, lens = (
        part.at(y=-0.08).turned(x=90 + dip).at(0, height + 0.04, reach - 0.2)
        for part in (hood, lens)
    )
    parts.add(hood, shell, side=glow(within(draw.slots(9), 1, 0.2, y=0.2), palette.lamplight))
    parts.add(lens, palette.glass, top=glow(draw.disc(0.74), palette.lamplight))


def garden_light(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, post, head = between(0.28, 0.4), between(0.42, 0.6), between(0.24, 0.32)
    parts.add(box(width + 0.08, 0.08, width + 0.08).at(y=0.04), palette.concrete)
    pillar = palette.pick([palette.brick, palette.brick, palette.concrete, palette.wood])
    parts.add(box(width, post, width).at(y=0.07 + post / 2), pillar)
    sill = post + 0.08
    parts.add(box(width + 0.03, 0.045, width + 0.03).at(y=sill), palette.steel)
    windows = palette.pick(
        [draw.keys(2, 2), draw.slots(1, 3), draw.slots(3), draw.solid, draw.pill]
    )
    parts.add(
        box(width, head, width).at(y=sill + head / 2),
        palette.pick([palette.paint, palette.steel, palette.screen]),
        walls=glow(within(windows, 0.84, 0.7), palette.lamplight),
    )
    roof, brim = between(0.08, 0.18), 0.71 * width + 0.05
    profile = [(0, 0), (brim, 0), (brim, 0.03), (0.05, 0.03 + roof), (0, 0.03 + roof)]
    cover = palette.pick([palette.metal, palette.clay, palette.trim])
    parts.add(lathe(profile, 4).at(y=sill + head - 0.01), cover)
    parts.add(ellipsoid(0.04, 0.04).at(y=sill + head + roof + 0.045), palette.metal)


def lava_lamp(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    radius, foot, bottle = between(0.14, 0.19), between(0.34, 0.44), between(0.4, 0.5)
    neck = radius * between(0.68, 0.82)
    shell = palette.pick([palette.metal, palette.ceramic, palette.plastic])
    parts.add(cylinder(radius + 0.05, 0.04).at(y=0.02), palette.wood)
    parts.add(vase([radius + 0.03, radius * between(0.25, 0.55), radius], foot).at(y=0.03), shell)
    parts.add(
        cylinder(radius, bottle, neck).at(y=foot + 0.015 + bottle / 2),
        palette.screen,
        side=[
            glow(lambda canvas: 0.45 * draw.band(0.94)(canvas), palette.second_light),
            glow(within(draw.blobs, 1, 0.94), palette.light),
        ],
    )
    cap = between(0.15, 0.22)
    parts.add(cylinder(neck + 0.004, cap, neck * 0.6).at(y=foot + bottle + cap / 2 - 0.01), shell)


def street_sign(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, pole = between(0.7, 0.95), between(0.32, 0.44), between(0.32, 0.48)
    depth = between(0.13, 0.2)
    parts.add(box(width * 0.8, 0.18, depth + 0.14, 0.02).at(y=0.01), palette.concrete)
    for x in palette.pick([(0.0,), (-width / 4, width / 4)]):
        parts.add(cylinder(0.036, pole + 0.04).at(x, 0.08 + pole / 2), palette.metal)
        parts.add(cylinder(0.07, 0.05, 0.05).at(x, 0.115), palette.steel)
    y = 0.08 + pole + height / 2
    _add_board(parts, palette, (width, height, depth), y)
    radius = between(0.13, 0.18)
    roundel = knob(radius, depth - 0.02).at(
        palette.pick([-1, 0, 1]) * width / 4, y + height / 2 + radius * 0.7
    )
    badge = [
        glow(draw.ring(0.72, 0.9), palette.light),
        glow(within(draw.diamond, 0.52, 0.52), palette.second_light),
    ]
    parts.add(roundel, palette.trim, ends=badge)


def monument_sign(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.65, 0.95), between(0.34, 0.48), between(0.18, 0.26)
    wall = between(0.2, 0.34)
    masonry = palette.pick([palette.brick, palette.brick, palette.concrete, palette.wood])
    parts.add(box(width + 0.04, wall, depth + 0.04).at(y=wall / 2), masonry)
    parts.add(box(width + 0.08, 0.04, depth + 0.07).at(y=wall + 0.01), palette.concrete)
    _add_board(parts, palette, (width, height, depth), wall + 0.02 + height / 2)
    pier, tall = between(0.15, 0.2), wall + height + between(0.04, 0.16)
    for side in palette.pick([SIDES, (-1,), (1,)]):
        x = side * (width + pier - 0.03) / 2
        inlay = glow(within(draw.pill, 0.26, 0.5, y=0.12), palette.light)
        parts.add(box(pier, tall, depth + 0.08).at(x, tall / 2), masonry, flanks=inlay)
        parts.add(box(pier + 0.04, 0.045, depth + 0.12).at(x, tall + 0.015), palette.metal)


def hanging_sign(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.56, 0.74), between(0.36, 0.5), between(0.11, 0.16)
    tall, x = height + between(0.42, 0.58), -width / 2 - 0.12
    timber = palette.pick([palette.wood, palette.wood, palette.steel])
    footing = palette.pick([palette.concrete, palette.clay, palette.brick])
    parts.add(box(0.28, 0.18, 0.28, 0.02).at(x, 0.09), footing)
    stripe = glow(within(draw.pill, 0.4, 0.5, y=0.08), palette.second_light)
    parts.add(box(0.11, tall, 0.11).at(x, tall / 2 + 0.02), timber, left=stripe)
    parts.add(ellipsoid(0.05, 0.05).at(x, tall + 0.055), palette.metal)
    parts.add(box(width + 0.3, 0.075, 0.085).at(-0.07, tall - 0.06), timber)
    for side in SIDES:
        parts.add(cylinder(0.014, 0.14).at(side * width / 3, tall - 0.14), palette.metal)
    _add_board(parts, palette, (width, height, depth), tall - 0.19 - height / 2)


def _add_board(
    parts: Assembly, palette: Palette, size: tuple[float, float, float], y: float
) -> None:
    width, height, depth = size
    edge = glow(within(draw.slots(1, palette.pick([1, 3, 4])), 0.42, 0.7), palette.light)
    casing = palette.pick([palette.paint, palette.plastic, palette.metal])
    parts.add(box(width, height, depth, 0.03).at(y=y), casing, flanks=edge)
    word, light, second_light = decals.word(palette), palette.light, palette.second_light
    neon = [
        glow(within(draw.frame(0.022), 0.95, 0.9), second_light),
        glow(within(word, 0.76, 0.52), light),
    ]
    underlined = [
        glow(within(word, 0.84, 0.5, y=0.14), light),
        glow(within(decals.strip(palette, 6), 0.84, 0.18, y=-0.28), second_light),
    ]
    lightbox = [glow(within(draw.solid, 0.9, 0.72), light), groove(within(word, 0.8, 0.54))]
    face = box(width - 0.08, height - 0.08, depth + 0.016, 0.006).at(y=y)
    backing = palette.pick([palette.screen, palette.dark])
    parts.add(face, backing, faces=palette.pick([neon, neon, underlined, lightbox]))
