import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.triangle_shapes import seeds

from glowkit.geometry import cameras as axes
from glowkit.geometry.cameras import OBJECT_RADIUS, VIEWS, Camera, Crop

X, Y, Z = np.eye(3)
cameras = st.builds(Camera, st.floats(-360, 720), st.floats(-90, 90))


def points_on_object(seed):
    points = np.random.default_rng(seed).normal(size=(20, 3))
    return points / np.linalg.norm(points, axis=1).max() * OBJECT_RADIUS


@pytest.mark.parametrize(
    ("name", "side", "right", "up"),
    [
        ("front", Z, X, Y),
        ("right", X, -Z, Y),
        ("back", -Z, -X, Y),
        ("left", -X, Z, Y),
        ("top", Y, X, -Z),
        ("bottom", -Y, -X, -Z),
    ],
)
def test_axis_cameras_are_paints(name, side, right, up):
    expected = np.column_stack([right, up, side, 1.45 * side])
    assert_allclose(VIEWS[name].camera_to_world, [*expected, [0, 0, 0, 1]], atol=1e-12)
    pixels = VIEWS[name].project(np.array([side, 0.6 * right, 0.3 * up]), 512)
    assert_allclose(pixels, [[256, 256], [512, 256], [256, 128]])


def test_the_other_four_look_from_a_cubes_upper_corners():
    corners = {
        "front_right": X + Z,
        "back_right": X - Z,
        "back_left": -X - Z,
        "front_left": Z - X,
    }
    assert list(VIEWS) == ["front", "right", "back", "left", "top", "bottom", *corners]
    for name, corner in corners.items():
        assert_allclose(VIEWS[name].camera_to_world[:3, 2], (corner + Y) / np.sqrt(3))


@given(cameras)
def test_cameras_are_rigid_level_and_upright(camera):
    turn = camera.camera_to_world[:3, :3]
    assert_allclose(turn @ turn.T, np.eye(3), atol=1e-12)
    assert np.linalg.det(turn) == pytest.approx(1)
    assert turn[1, 0] == 0
    assert turn[1, 1] >= 0


@given(cameras, seeds, st.integers(16, 2048))
def test_a_crop_holds_the_object_and_stays_in_the_frame(camera, seed, resolution):
    points = points_on_object(seed)
    crop, pixels = camera.crop_around(points, resolution), camera.project(points, resolution)
    low = np.array([crop.left, crop.top])
    high = low + np.array([crop.width, crop.height])
    assert ((low >= 0) & (low < pixels) & (pixels < high) & (high <= resolution)).all()


def test_a_crop_has_a_margin_of_two_pixels():
    # Columns 60.5 to 90.5, and rows 39.5 to 49.5.
    crop = VIEWS["front"].crop_around(np.array([[0.005, 0.105, 0], [0.305, 0.205, 0]]), 120)
    assert crop == Crop(left=58, top=37, width=35, height=15)
    assert crop.slices == (slice(37, 52), slice(58, 93))


def test_map_colours_are_paints():
    assert_allclose(axes.encode_normals(np.eye(3)), [[1, 0.5, 0.5], [0.5, 0.5, 1], [0.5, 0, 0.5]])
    colour = axes.encode_positions(np.array([0.1, 0.2, 0.3]))
    assert_allclose(colour, 0.5 + np.array([0.1, -0.3, 0.2]) / 1.15)


@given(seeds)
def test_conversions_undo_each_other(seed):
    points = points_on_object(seed)
    colours = axes.encode_positions(points)
    assert_allclose(colours, colours.clip(0, 1), atol=1e-12)
    assert_allclose(axes.decode_positions(colours), points, atol=1e-12)
    assert_allclose(axes.decode_normals(axes.encode_normals(points)), points, atol=1e-12)
    assert_allclose(axes.to_y_up(points @ axes.Y_UP_TO_Z_UP[:3, :3].T), points)
