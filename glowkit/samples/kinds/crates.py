"""Cargo crates, canisters and trunks."""

from glowkit.samples import decals
from glowkit.samples import patterns as draw
from glowkit.samples.assembly import CORNERS, SIDES, Assembly, add_feet, handle
from glowkit.samples.decals import glow, groove, ink
from glowkit.samples.palette import Palette
from glowkit.samples.patterns import tiled, within
from glowkit.samples.shapes import box, cylinder


def cargo_crate(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.65, 1.05), between(0.48, 0.78), between(0.55, 0.78)
    post = between(0.09, 0.14)
    badge = glow(within(decals.emblem(palette), 0.44, 0.42, y=0.04), palette.light)
    tape = palette.pick([decals.hazard_tape(-0.29), []])
    bars = glow(within(draw.slots(palette.pick([2, 3, 4])), 0.5, 0.46), palette.light)
    parts.add(
        box(width, height, depth, 0.03).at(y=height / 2 + 0.02),
        palette.pick([palette.paint, palette.paint, palette.plastic]),
        faces=[decals.panel_lines(palette), *tape, badge],
        flanks=[decals.panel_lines(palette), bars],
        ends=decals.panel_lines(palette),
    )
    guard = palette.pick([palette.steel, palette.metal, palette.rubber])
    for x, z in CORNERS:
        corner = box(post, height + 0.05, post, 0.024)
        offset = post / 2 - 0.02
        parts.add(
            corner.at(x * (width / 2 - offset), height / 2 + 0.025, z * (depth / 2 - offset)), guard
        )
    for y in (0.06, height - 0.02):
        parts.add(box(width + 0.02, 0.075, depth + 0.02).at(y=y), palette.trim)
    hatch = box(width * 0.58, 0.04, depth * 0.54).at(y=height + 0.025)
    outline = glow(within(draw.frame(0.035), 0.88, 0.84), palette.light)
    stencil = ink(within(decals.code(palette), 0.45, 0.36), palette.accent.colour)
    parts.add(hatch, palette.dark, top=[outline, stencil])


def canister(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    radius, height = between(0.27, 0.38), between(0.7, 0.95)
    facets, core = palette.pick([0, 0, 6, 8]), height * between(0.24, 0.36)
    drum = (height - core) / 2
    seams = groove(tiled(within(draw.frame(0.006, 0.02), 0.86, 0.62), 1 if facets else 6))
    for y, marks in ((drum / 2, decals.hazard_tape(0)), (height - drum / 2, [])):
        shell = cylinder(radius, drum, facets=facets).at(y=y)
        parts.add(shell, palette.paint, side=[seams, *marks])
    windows = palette.pick(
        [draw.slots(2 if facets else 12), decals.strip(palette, 2 if facets else 10)]
    )
    parts.add(
        cylinder(radius - 0.008, core + 0.04, facets=facets).at(y=height / 2),
        palette.screen,
        side=glow(within(windows, 1, 0.72), palette.light),
    )
    for y in (0.025, drum - 0.01, height - drum + 0.01, height - 0.015):
        parts.add(cylinder(radius + 0.016, 0.05, facets=facets).at(y=y), palette.steel)
    lid = cylinder(radius * 0.7, 0.06, radius * 0.64).at(y=height + 0.03)
    parts.add(lid, palette.trim, top=glow(draw.ring(0.62, 0.88), palette.light))
    parts.add(handle(radius * 0.5, 0.08, 0.016).at(y=height + 0.06), palette.metal)


def wooden_crate(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, height, depth = between(0.65, 1), between(0.52, 0.78), between(0.55, 0.75)
    planks, batten = palette.pick([3, 4, 5]), between(0.07, 0.1)
    gaps = tiled(draw.band(0.07, 0.465), 1, planks)
    leak = glow(within(tiled(draw.band(0.26), 1, planks - 1), 0.66, 0.62), palette.light)
    brand = glow(within(decals.emblem(palette), 0.46, 0.46), palette.light)
    body = box(width, height, depth).at(y=height / 2 + 0.01)
    parts.add(body, palette.wood, faces=[groove(gaps), brand], flanks=leak, ends=groove(gaps))
    rivets = groove(within(draw.slots(2, 2), 0.5, 0.5))
    for x, z in CORNERS:
        across, along = x * (width / 2 - batten / 2 + 0.018), z * (depth / 2 - batten / 2 + 0.018)
        parts.add(box(batten, height, batten).at(across, height / 2 + 0.01, along), palette.wood)
        for y in (batten / 2 + 0.006, height - batten / 2 + 0.03):
            cap = box(batten + 0.02, batten + 0.02, batten + 0.02).at(across, y, along)
            parts.add(cap, palette.steel, top=rivets)
    for side, y in (
        (side, y) for side in SIDES for y in (batten / 2 + 0.005, height - batten / 2 + 0.028)
    ):
        parts.add(box(width, batten, 0.04).at(0, y, side * (depth / 2 - 0.004)), palette.wood)
        parts.add(box(0.04, batten, depth).at(side * (width / 2 - 0.004), y), palette.wood)


def travel_trunk(parts: Assembly, palette: Palette) -> None:
    between = palette.between
    width, depth = between(0.8, 1.05), between(0.48, 0.62)
    height, lid = between(0.32, 0.44), between(0.14, 0.22)
    cover = palette.pick([palette.leather, palette.leather, palette.cloth, palette.plastic])
    add_feet(parts, palette.rubber, width, depth, 0.03)
    badge = glow(within(decals.emblem(palette), 0.3, 0.46, y=-0.06), palette.light)
    parts.add(box(width, height, depth, 0.035).at(y=0.03 + height / 2), cover, faces=badge)
    seam = glow(within(decals.strip(palette, 9), 1, 0.66), palette.light)
    parts.add(box(width + 0.01, 0.1, depth + 0.01).at(y=height + 0.035), palette.metal, walls=seam)
    top = height + lid + 0.04
    parts.add(box(width, lid, depth, 0.06).at(y=top - lid / 2), cover)
    spacing = width * between(0.27, 0.34)
    for side in SIDES:
        strap = box(0.075, top - 0.01, depth + 0.035, 0.028).at(side * spacing, top / 2 + 0.017)
        parts.add(strap, palette.rubber if cover is palette.leather else palette.leather)
        buckle = box(0.1, 0.11, 0.03).at(side * spacing, height, depth / 2 + 0.018)
        parts.add(buckle, palette.metal, front=groove(within(draw.keys(1, 2), 0.8, 0.8)))
        grip = handle(0.2, 0.06).turned(y=90).turned(z=-side * 105)
        parts.add(grip.at(side * width / 2, height * 0.62), palette.metal)
    parts.add(handle(0.24, 0.07, 0.018).at(y=top), palette.leather)
