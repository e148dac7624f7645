import itertools

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from support.triangle_shapes import box, random_turn, seeds, sheet

from glowkit.curation_stages.screen import ScreenSettings, check_clusters
from glowkit.curation_stages.stage import Rejection
from glowkit.geometry.clusters import Clusters, measure_clusters

PAIR = [box(at=(-1, 0, 0)), box(at=(1, 0, 0))]
SINGLE = {
    "a cube": [box()],
    "a level sheet": [sheet(1, 0)],
    "one triangle": [box()[:1]],
    "a needle": [box((1, 1e-5, 1e-5))],
    "touching cubes": [box(), box(at=(1, 0, 0))],
    "overlapping cubes": [box(), box(at=(0.5, 0.3, 0.2))],
    "cubes joined by a wire": [*PAIR, box((2, 1e-4, 1e-4))],
    "a core inside a shell": [box(), box((0.6, 0.6, 0.6))],
    "a ring around a handle": [box((0.2, 0.2, 3)), trimesh.creation.torus(0.6, 0.1).triangles],
    "a cube and a spark": [box(), box((0.1, 0.1, 0.1), at=(1.5, 0, 0))],
    "a cube on a floor": [box(), sheet(3, -0.5)],
    "cubes on a thick base": [*PAIR, box((4, 0.3, 2), at=(0, -0.65, 0))],
}
MULTIPLE = {
    "a pair": PAIR,
    "a pair on a floor": [*PAIR, sheet(5, -0.5)],
    "one above another": [box(), box(at=(0, 1.5, 0))],
    "sheets side by side": [sheet(1, 0), sheet(1, 0) + np.array([2, 0, 0])],
    "a tight crowd": [box(at=(1.04 * x, 0, 1.04 * z)) for x, z in np.ndindex(5, 5)],
    "a cube among many small things": [
        box(),
        *(box((0.2, 0.2, 0.2), at) for at in itertools.product((-1, 1), repeat=3)),
    ],
}


def is_rejected(clusters, **values):
    try:
        check_clusters(clusters, ScreenSettings(**values))
    except Rejection as rejection:
        assert rejection.reason == "multiple_objects"
        return True
    return False


@pytest.mark.parametrize("name", SINGLE | MULTIPLE)
def test_verdicts(name):
    clusters = measure_clusters(np.concatenate((SINGLE | MULTIPLE)[name]))
    assert is_rejected(clusters) == (name in MULTIPLE)


@pytest.mark.parametrize("gap", [0.2, 1, 4])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_gap_is_measured_in_sizes_of_the_widest_piece(gap, scale):
    triangles = np.concatenate([box(), box((0.5, 0.5, 0.5), at=(0.75 + gap, 0, 0))])
    assert measure_clusters(triangles * scale + 7) == pytest.approx((gap, 0.8), abs=0.04)


@settings(max_examples=6)
@given(seeds)
def test_a_thin_link_holds_at_any_angle_and_its_absence_shows(seed):
    ends = [box(at=(-2, 0, 0)), box(at=(2, 0, 0))]
    turn = random_turn(seed)
    assert measure_clusters(np.concatenate([*ends, box((4, 1e-4, 1e-4))]) @ turn) == (0, 1)
    assert is_rejected(measure_clusters(np.concatenate(ends) @ turn))


def test_each_limit_is_inclusive_and_can_be_moved():
    assert not is_rejected(Clusters(gap=0.05, largest_piece_share=0.05))
    assert is_rejected(Clusters(0.06, 1))
    assert not is_rejected(Clusters(0.06, 1), max_gap=0.1)
    assert is_rejected(Clusters(0, 0.04))
    assert not is_rejected(Clusters(0, 0.04), min_piece_share=0)
