"""Samples with one thing wrong, keyed by the reason that curation should give."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glowkit.samples import motifs
from glowkit.samples.baking import Asset
from glowkit.samples.kinds import KINDS, Builder
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette
from glowkit.samples.shapes import box


def _plain_box(model: Model, palette: Palette, bevel: float = 0) -> None:
    width, height, depth = (palette.between(0.5, 0.9) for _ in range(3))
    shape = box(width, height, depth, bevel).at(y=height / 2)
    model.add(shape, palette.paint, walls=motifs.machine_side(palette))


def _rounded_box(model: Model, palette: Palette) -> None:
    """One shell, since Cycles turns opaque after eight transparent surfaces by default."""
    _plain_box(model, palette, bevel=0.05)


def _scattered_crates(model: Model, palette: Palette) -> None:
    left = 0.0
    for _ in range(palette.pick([2, 3])):
        crate = Model()
        # One palette, since the file has one material of each name.
        palette.pick(KINDS["crate"])(crate, palette)
        low, high = crate.bounds()
        model.include(crate, np.array([left - low[0], 0, 0]))
        left += high[0] - low[0] + palette.between(1.2, 1.5) * (high - low).max()


def _one_colour(asset: Asset) -> Asset:
    colour = asset.base_colour.mean(axis=(0, 1)).astype(np.uint8)
    return replace(asset, base_colour=np.full_like(asset.base_colour, colour))


def _transparent(asset: Asset) -> Asset:
    with_alpha = np.pad(asset.base_colour, ((0, 0), (0, 0), (0, 1)))
    return replace(asset, base_colour=with_alpha, alpha_mode="MASK")


def _standby_light(asset: Asset) -> Asset:
    """Switch off all but a speck, so that the map is not blank but nothing much is lit."""
    assert asset.emission is not None
    brightness = asset.emission.max(axis=2)
    rows, columns = np.nonzero(brightness > 0.8 * brightness.max())
    row, column = rows[len(rows) // 2], columns[len(rows) // 2]
    speck = np.s_[row : row + 3, column : column + 3]
    emission = np.zeros_like(asset.emission)
    emission[speck] = asset.emission[speck] // 2
    return replace(asset, emission=emission)


def _glowing_all_over(asset: Asset) -> Asset:
    assert asset.emission is not None
    wash = (0.7 * asset.emission.max(axis=(0, 1))).astype(np.uint8)
    primitives = tuple(replace(primitive, glows=True) for primitive in asset.primitives)
    return replace(asset, primitives=primitives, emission=np.maximum(asset.emission, wash))


# These take the place of a crate.
FLAWED_CRATES: dict[str, Builder] = {
    "too_few_vertices": _plain_box,
    "nothing_visible": _rounded_box,
    "multiple_objects": _scattered_crates,
}
# These spoil an object once it is baked.
SPOILERS: dict[str, Callable[[Asset], Asset]] = {
    "no_materials": lambda asset: replace(asset, has_materials=False),
    "low_texture_entropy": _one_colour,
    "no_emission": lambda asset: replace(asset, emission=None, emissive_factor=None),
    "no_emission_map": lambda asset: replace(asset, emission=None, emissive_factor=(1, 0.6, 0.2)),
    "emission_equals_base_color": lambda asset: replace(asset, emission=asset.base_colour),
    "no_metallic_roughness_map": lambda asset: replace(asset, metallic_roughness=None),
    "nothing_visible": _transparent,
    "emission_too_faint": _standby_light,
    "emission_overwhelming": _glowing_all_over,
}
