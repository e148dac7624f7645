import re

import numpy as np
import pytest
import trimesh
from hypothesis import given
from support.triangle_shapes import box, random_turn, seeds

from glowkit.geometry.fingerprint import (
    HASH_STEP,
    SAME_SHAPE_DISTANCE,
    fingerprints,
    shape_descriptor,
)
from glowkit.samples.assembly import Assembly
from glowkit.samples.kinds import KINDS
from glowkit.samples.palette import Palette

BUILDERS = [builder for builders in KINDS.values() for builder in builders]


def sample_triangles(seed):
    parts = Assembly()
    BUILDERS[seed % len(BUILDERS)](parts, Palette(np.random.default_rng(seed)))
    patches = [piece.patch for piece in parts.pieces]
    return np.concatenate([each.positions.reshape(-1, 3)[each.triangles()] for each in patches])


def quantised(triangles, _):
    step = np.ptp(triangles.reshape(-1, 3), axis=0).max() / 2**11
    return np.rint(triangles / step) * step


def reordered(triangles, seed):
    random = np.random.default_rng(seed)
    return random.permutation(triangles)[:, random.permutation(3)]


def partly_subdivided(triangles, seed):
    chosen = np.random.default_rng(seed).random(len(triangles)) < 0.5
    a, b, c = triangles[chosen].swapaxes(0, 1)
    middle = 0.3 * a + 0.7 * b
    halves = [np.stack([a, middle, c], axis=1), np.stack([middle, b, c], axis=1)]
    return np.concatenate([triangles[~chosen], *halves])


def turned_scaled_and_moved(triangles, seed):
    return triangles @ random_turn(seed) * 10.0 ** (seed % 7 - 3) + [1, -2, 3]


def mirrored(triangles, _):
    return triangles * [-1, 1, 1]


def with_collapsed_triangles(triangles, _):
    return np.concatenate([triangles, triangles[:5, [0, 0, 1]]])


def test_a_cubes_descriptor():
    # On the unit cube the mean squared radius is 5/12, and every face is 1/2 from the centre.
    scale = np.sqrt(5 / 12)
    expected = [3**-0.5, 3**-0.5, 1 / 3, 1 / 3, 0.5 / scale, 0.5 / scale]
    expected += [np.log(6 / scale**2) / 4, scale / np.sqrt(0.75)]
    assert shape_descriptor(box()) == pytest.approx(expected)


@given(seeds)
def test_copies_share_a_fingerprint(seed):
    triangles = sample_triangles(seed)
    original = shape_descriptor(triangles)
    for change in (
        reordered,
        partly_subdivided,
        turned_scaled_and_moved,
        mirrored,
        with_collapsed_triangles,
    ):
        assert shape_descriptor(change(triangles, seed)) == pytest.approx(original, abs=1e-6)
    assert len(set(fingerprints([original, shape_descriptor(quantised(triangles, seed))]))) == 1


def test_unlike_shapes_do_not():
    solids = [trimesh.creation.icosphere(), trimesh.creation.cylinder(0.5, 1)]
    shapes = [box(), box((1, 1, 1.1)), box()[:1], *(solid.triangles for solid in solids)]
    shapes += [sample_triangles(seed) for seed in range(len(BUILDERS))]
    hashes = fingerprints([shape_descriptor(shape) for shape in shapes])
    assert len(set(hashes)) == len(shapes)
    assert all(re.fullmatch("[0-9a-f]{16}", each) for each in hashes)


def test_copies_on_either_side_of_a_step_share_one():
    below, above = ([HASH_STEP / 2 + side * SAME_SHAPE_DISTANCE / 4] * 8 for side in (-1, 1))
    apart = fingerprints([below]) + fingerprints([above])
    assert apart[0] != apart[1]
    assert fingerprints([below, above]) == [min(apart)] * 2


@given(seeds)
def test_order_repeats_and_unrelated_company_change_nothing(seed):
    random = np.random.default_rng(seed)
    descriptors = random.random((20, 8)).tolist()
    alone = [fingerprints([descriptor])[0] for descriptor in descriptors]
    picks = random.integers(20, size=seed % 60)
    assert fingerprints([descriptors[pick] for pick in picks]) == [alone[pick] for pick in picks]
