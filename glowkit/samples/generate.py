"""Decide what each sample is, give some of them a flaw for curation to find, and write them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from glowkit.core import files
from glowkit.samples import decals
from glowkit.samples.assembly import Assembly
from glowkit.samples.baking import BakedSample, bake, encode_sample
from glowkit.samples.kinds import KINDS, Builder
from glowkit.samples.palette import Palette
from glowkit.samples.shapes import box

# Flawed samples take these reasons in turn. The first five cover the five curation stages.
REASONS = (
    "too_few_vertices",
    "no_emission",
    "nothing_visible",
    "emission_overwhelming",
    "multiple_objects",
    "low_texture_entropy",
    "emission_equals_base_color",
    "emission_too_faint",
    "no_materials",
    "no_emission_map",
    "no_metallic_roughness_map",
)
_OPENING_REJECTS = (4, 6, 8, 10, 11)
_REJECT_INTERVAL = 10


@dataclass(frozen=True)
class Sample:
    path: Path
    kind: str
    expected_reason: str | None  # why curation should reject it, or None if it should pass


@dataclass(frozen=True)
class Plan:
    kind: str
    build: Builder
    reason: str | None


def plan_sample(index: int, seed: int) -> Plan:
    """The plan does not depend on the count, so a longer run extends a shorter one."""
    rejects_before = _rejects_among_first(index)
    rejected = _rejects_among_first(index + 1) > rejects_before
    reason = REASONS[rejects_before % len(REASONS)] if rejected else None
    if reason in FLAWED_CRATES:
        return Plan("crate", FLAWED_CRATES[reason], reason)
    # Taking kinds and their variants in turn keeps even a small set balanced.
    lap, position = divmod(rejects_before if rejected else index - rejects_before, len(KINDS))
    kind = list(KINDS)[position]
    return Plan(kind, KINDS[kind][(lap + seed) % len(KINDS[kind])], reason)


def write_samples(folder: str | Path, count: int, seed: int = 0) -> list[Sample]:
    """Write `count` self-contained GLB files. Each depends only on `seed` and its own index.

    The first twelve hold one object of every kind and one reject for each curation stage.
    After those, every tenth is a reject.
    """
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}")
    if seed < 0:
        raise ValueError(f"seed must not be negative, but is {seed}")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return [_write_sample(folder, index, seed) for index in range(count)]


def _rejects_among_first(count: int) -> int:
    opening = sum(index < count for index in _OPENING_REJECTS)
    return opening + max(0, count - _OPENING_REJECTS[-1] - 1) // _REJECT_INTERVAL


def _plain_box(parts: Assembly, palette: Palette, bevel: float = 0) -> None:
    width, height, depth = (palette.between(0.5, 0.9) for _ in range(3))
    shape = box(width, height, depth, bevel).at(y=height / 2)
    parts.add(shape, palette.paint, walls=decals.machine_side(palette))


def _rounded_box(parts: Assembly, palette: Palette) -> None:
    """A single shell, because Cycles by default stops a ray at eight transparent surfaces."""
    _plain_box(parts, palette, bevel=0.05)


def _scattered_crates(parts: Assembly, palette: Palette) -> None:
    left = 0.0
    for _ in range(palette.pick([2, 3])):
        crate = Assembly()
        # One palette, since the file has one material of each name.
        palette.pick(KINDS["crate"])(crate, palette)
        low, high = crate.bounds()
        parts.include(crate, np.array([left - low[0], 0, 0]))
        left += high[0] - low[0] + palette.between(1.2, 1.5) * (high - low).max()


def _one_colour(baked: BakedSample) -> BakedSample:
    colour = baked.base_colour.mean(axis=(0, 1)).astype(np.uint8)
    return replace(baked, base_colour=np.full_like(baked.base_colour, colour))


def _transparent(baked: BakedSample) -> BakedSample:
    with_alpha = np.pad(baked.base_colour, ((0, 0), (0, 0), (0, 1)))
    return replace(baked, base_colour=with_alpha, alpha_mode="MASK")


def _standby_light(baked: BakedSample) -> BakedSample:
    """Switch off all but a speck, so that the map is not blank but nothing much is lit."""
    assert baked.emission is not None
    brightness = baked.emission.max(axis=2)
    rows, columns = np.nonzero(brightness > 0.8 * brightness.max())
    row, column = rows[len(rows) // 2], columns[len(rows) // 2]
    speck = np.s_[row : row + 3, column : column + 3]
    emission = np.zeros_like(baked.emission)
    emission[speck] = baked.emission[speck] // 2
    return replace(baked, emission=emission)


def _glowing_all_over(baked: BakedSample) -> BakedSample:
    assert baked.emission is not None
    wash = (0.7 * baked.emission.max(axis=(0, 1))).astype(np.uint8)
    primitives = tuple(replace(primitive, glows=True) for primitive in baked.primitives)
    return replace(baked, primitives=primitives, emission=np.maximum(baked.emission, wash))


def _write_sample(folder: Path, index: int, seed: int) -> Sample:
    plan = plan_sample(index, seed)
    rng = np.random.default_rng([seed, index])
    parts = Assembly()
    plan.build(parts, Palette(rng))
    baked = bake(parts, rng)
    if plan.reason in BAKED_FLAWS:
        baked = BAKED_FLAWS[plan.reason](baked)
    title = f"{plan.build.__name__.replace('_', ' ').strip().capitalize()} {seed}-{index}"
    path = folder / f"{index:04d}-{plan.kind}-seed{seed}.glb"
    files.write_bytes(str(path), encode_sample(baked, title))
    return Sample(path, plan.kind, plan.reason)


# Flaws of shape, by the reason that curation should give. Each is built in place of a crate.
FLAWED_CRATES: dict[str, Builder] = {
    "too_few_vertices": _plain_box,
    "nothing_visible": _rounded_box,
    "multiple_objects": _scattered_crates,
}
# Flaws of material, which are applied to a baked sample.
BAKED_FLAWS: dict[str, Callable[[BakedSample], BakedSample]] = {
    "no_materials": lambda baked: replace(baked, has_materials=False),
    "low_texture_entropy": _one_colour,
    "no_emission": lambda baked: replace(baked, emission=None, emissive_factor=None),
    "no_emission_map": lambda baked: replace(baked, emission=None, emissive_factor=(1, 0.6, 0.2)),
    "emission_equals_base_color": lambda baked: replace(baked, emission=baked.base_colour),
    "no_metallic_roughness_map": lambda baked: replace(baked, metallic_roughness=None),
    "nothing_visible": _transparent,
    "emission_too_faint": _standby_light,
    "emission_overwhelming": _glowing_all_over,
}
