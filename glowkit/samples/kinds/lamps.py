"""Lamps for tables, desks and gardens."""

from glowkit.samples import motifs
from glowkit.samples import patterns as draw
from glowkit.samples.decals import glow, groove
from glowkit.samples.kinds.fittings import handle
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import tiled, within
from glowkit.samples.shapes import box, cylinder, ellipsoid, hoop, lathe, tube, vase


def table_lamp(model: Model, palette: Palette) -> None:
    between = palette.between
    height, belly = between(0.45, 0.62), between(0.2, 0.28)
    radii = [between(0.09, 0.13), belly * between(0.8, 1), belly, between(0.06, 0.17), 0.045]
    body = palette.pick([palette.ceramic, palette.ceramic, palette.clay, palette.wood])
    model.add(cylinder(radii[0] + 0.035, 0.04).at(y=0.02), palette.metal)
    model.add(vase(radii, height).at(y=0.035), body)
    model.add(cylinder(0.025, 0.16).at(y=height + 0.07), palette.metal)
    radius, shade_height = between(0.26, 0.34), between(0.28, 0.38)
    top_radius, hem = radius * between(0.76, 1), height + 0.11
    cutouts = [tiled(draw.diamond, 9), draw.slots(14), draw.wave(6, 0.4), draw.keys(10, 2)]
    pattern = within(palette.pick([*cutouts, draw.band(0.7)]), 1, between(0.65, 0.8))
    model.add(
        cylinder(radius, shade_height, top_radius).at(y=hem + shade_height / 2),
        palette.pick([palette.shade, palette.cloth]),
        side=glow(pattern, palette.lamplight),
        top=glow(draw.ring(0.4, 0.54), palette.lamplight),
    )
    for ring_radius, y in ((radius, hem + 0.012), (top_radius, hem + shade_height - 0.012)):
        model.add(hoop(ring_radius + 0.003, 0.026, 0.02).at(y=y), palette.metal)
    model.add(ellipsoid(0.024, 0.034).at(y=hem + shade_height + 0.02), palette.metal)


def lantern(model: Model, palette: Palette) -> None:
    between = palette.between
    facets = palette.pick([0, 4, 6, 8])
    radius, tank, pane = between(0.2, 0.27), between(0.18, 0.26), between(0.27, 0.37)
    shell = palette.pick([palette.paint, palette.paint, palette.metal, palette.steel])
    model.add(cylinder(radius + 0.04, 0.05, facets=facets).at(y=0.025), palette.steel)
    model.add(cylinder(radius + 0.025, tank, radius + 0.01, facets).at(y=0.04 + tank / 2), shell)
    sill, eaves = tank + 0.03, tank + pane + 0.02
    lattice = tiled(
        draw.frame(0.009, 0), palette.pick([1, 2]) if facets else 8, palette.pick([1, 2])
    )
    model.add(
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
    model.add(lathe(profile, facets).at(y=eaves), shell)
    model.add(cylinder(0.11, 0.035, 0.08).at(y=eaves + roof + 0.07), palette.metal)
    model.add(handle(0.13, between(0.1, 0.17)).at(y=eaves + roof + 0.08), palette.metal)
    posts = facets or 4
    for post in range(posts):
        upright = cylinder(0.014, pane + 0.04).at(y=sill + pane / 2, z=radius - 0.002)
        model.add(upright.turned(y=360 * (post + 0.5) / posts), palette.metal)


def desk_lamp(model: Model, palette: Palette) -> None:
    between = palette.between
    base, height, reach = between(0.22, 0.28), between(0.6, 0.8), between(0.16, 0.26)
    shell = palette.pick([palette.paint, palette.plastic, palette.metal])
    model.add(cylinder(base - 0.01, 0.03).at(y=0.015), palette.rubber)
    model.add(
        cylinder(base, 0.15, base - 0.02).at(y=0.1),
        palette.pick([shell, palette.wood, palette.concrete]),
        side=glow(within(motifs.strip(palette, 12), 1, 0.22), palette.lamplight),
    )
    neck = [(0, 0.14, -0.12), (0, 0.55 * height, -between(0.2, 0.3)), (0, height, -0.14)]
    model.add(tube([*neck, (0, height + 0.04, reach - 0.2)], 0.024), palette.steel)
    model.add(cylinder(0.055, 0.07, 0.035).at(0, 0.2, -0.135), palette.metal)
    model.add(cylinder(0.03, 0.03).at(0, 0.18, 0.1), palette.accent)
    mouth, length, dip = between(0.16, 0.2), between(0.36, 0.44), between(-6, 8)
    hood = vase([0.05, 0.085, 0.1, 0.75 * mouth, mouth], length)
    lens = cylinder(mouth + 0.008, 0.05).at(y=length + 0.015)
    hood, lens = (
        part.at(y=-0.08).turned(x=90 + dip).at(0, height + 0.04, reach - 0.2)
        for part in (hood, lens)
    )
    model.add(hood, shell, side=glow(within(draw.slots(9), 1, 0.2, y=0.2), palette.lamplight))
    model.add(lens, palette.glass, top=glow(draw.disc(0.74), palette.lamplight))


def garden_light(model: Model, palette: Palette) -> None:
    between = palette.between
    width, post, head = between(0.28, 0.4), between(0.42, 0.6), between(0.24, 0.32)
    model.add(box(width + 0.08, 0.08, width + 0.08).at(y=0.04), palette.concrete)
    pillar = palette.pick([palette.brick, palette.brick, palette.concrete, palette.wood])
    model.add(box(width, post, width).at(y=0.07 + post / 2), pillar)
    sill = post + 0.08
    model.add(box(width + 0.03, 0.045, width + 0.03).at(y=sill), palette.steel)
    windows = palette.pick(
        [draw.keys(2, 2), draw.slots(1, 3), draw.slots(3), draw.solid, draw.pill]
    )
    model.add(
        box(width, head, width).at(y=sill + head / 2),
        palette.pick([palette.paint, palette.steel, palette.screen]),
        walls=glow(within(windows, 0.84, 0.7), palette.lamplight),
    )
    roof, brim = between(0.08, 0.18), 0.71 * width + 0.05
    profile = [(0, 0), (brim, 0), (brim, 0.03), (0.05, 0.03 + roof), (0, 0.03 + roof)]
    cover = palette.pick([palette.metal, palette.clay, palette.trim])
    model.add(lathe(profile, 4).at(y=sill + head - 0.01), cover)
    model.add(ellipsoid(0.04, 0.04).at(y=sill + head + roof + 0.045), palette.metal)


def lava_lamp(model: Model, palette: Palette) -> None:
    between = palette.between
    radius, foot, bottle = between(0.14, 0.19), between(0.34, 0.44), between(0.4, 0.5)
    neck = radius * between(0.68, 0.82)
    shell = palette.pick([palette.metal, palette.ceramic, palette.plastic])
    model.add(cylinder(radius + 0.05, 0.04).at(y=0.02), palette.wood)
    model.add(vase([radius + 0.03, radius * between(0.25, 0.55), radius], foot).at(y=0.03), shell)
    model.add(
        cylinder(radius, bottle, neck).at(y=foot + 0.015 + bottle / 2),
        palette.screen,
        side=[
            glow(lambda canvas: 0.45 * draw.band(0.94)(canvas), palette.second_light),
            glow(within(draw.blobs, 1, 0.94), palette.light),
        ],
    )
    cap = between(0.15, 0.22)
    model.add(cylinder(neck + 0.004, cap, neck * 0.6).at(y=foot + bottle + cap / 2 - 0.01), shell)
