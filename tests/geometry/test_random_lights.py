import numpy as np
import pytest
from hypothesis import given
from support.triangle_shapes import seeds

from glowkit.geometry.lights import Lights, random_lights

IMAGES = ("city.exr", "forest.exr", "night.exr")


@given(seeds)
def test_lights_are_within_the_papers_ranges(seed):
    lights = random_lights(seed, IMAGES)
    assert len(lights.point) == 3
    assert sum(lamp.watts for lamp in lights.point) == pytest.approx(180)
    assert 10 <= lights.area.watts <= 500
    assert 0.5 <= lights.environment.strength <= 2
    for lamp in (*lights.point, lights.area):
        assert 2 <= np.linalg.norm(lamp.position) <= 3
        assert min(lamp.watts, lamp.radius) > 0


def test_every_bit_of_a_content_hash_seeds_the_lights():
    seed = 2**255
    lights = random_lights(seed, IMAGES)
    assert lights == random_lights(seed, IMAGES) == Lights(**lights.model_dump())
    assert lights not in (random_lights(seed + 1, IMAGES), random_lights(seed // 2, IMAGES))


def test_lights_fill_their_ranges():
    many = [random_lights(seed, IMAGES) for seed in range(400)]
    assert {lights.environment.image for lights in many} == set(IMAGES)
    for values, low, high in (
        ([lights.area.watts for lights in many], 10, 500),
        ([lights.environment.strength for lights in many], 0.5, 2),
        ([lights.environment.rotation for lights in many], 0, 360),
        ([np.arctan2(*lights.area.position[::2]) for lights in many], -np.pi, np.pi),
    ):
        assert np.histogram(values, 4, (low, high))[0].min() > 70
