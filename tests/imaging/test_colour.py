import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from glowkit.imaging import colour

radiances = st.tuples(*[st.floats(0, 1) | st.floats(0, 10_000)] * 3)


def pbr_neutral(rgb):
    """The formula that Khronos publishes, branch for branch. Linear in, linear out."""
    start, desaturation = 0.8 - 0.04, 0.15
    x = min(rgb)
    rgb = np.array(rgb) - (x - 6.25 * x * x if x < 0.08 else 0.04)
    peak = max(rgb)
    if peak < start:
        return rgb
    d = 1 - start
    new_peak = 1 - d * d / (peak + d - start)
    g = 1 - 1 / (desaturation * (peak - new_peak) + 1)
    return rgb * new_peak / peak * (1 - g) + new_peak * g


@pytest.mark.parametrize(
    ("linear", "srgb"),
    [(-1, 0), (0, 0), (0.002, 0.02584), (0.01, 0.09985), (0.5, 0.73536), (1, 1), (9, 1)],
)
def test_known_srgb_values(linear, srgb):
    assert colour.linear_to_srgb(np.array(linear, float)) == pytest.approx(srgb, abs=1e-5)


def test_every_level_survives_a_trip_through_linear():
    levels = np.arange(256, dtype=np.float32)
    back = colour.linear_to_srgb(colour.srgb_to_linear(levels / 255))
    assert back.dtype == np.float32
    assert_allclose(back * 255, levels, atol=1e-3)


@given(radiances)
@example((0.0, 0.0, 0.0))
@example((0.08, 0.5, 0.8))
@example((0.01, 0.02, 3.0))
def test_tone_mapping_is_khronos_pbr_neutral(rgb):
    shown = colour.tone_map(np.array([rgb], np.float32))
    assert shown.dtype == np.float32
    assert 0 <= shown.min() <= shown.max() <= 1
    assert_allclose(colour.srgb_to_linear(shown[0]), pbr_neutral(rgb), atol=1e-5)


def test_a_base_colour_under_white_light_is_shown_as_itself():
    base = np.array([0.1, 0.4, 0.7])
    assert_allclose(colour.tone_map(base + 0.04), colour.linear_to_srgb(base))


@given(radiances)
def test_brightest_channel(rgb):
    assert colour.brightest_channel(np.array(rgb)) == max(rgb)


@pytest.mark.parametrize(
    ("levels", "bits"),
    [
        ([[9, 80, 255]] * 5, 0),
        ([[0, 0, 0], [255, 255, 255]], 1),
        ([[0, 7, 7], [0, 7, 7], [1, 7, 7], [2, 7, 7]], 1.5 / 3),
        ([[level] * 3 for level in range(256)], 8),
        ([], 0),
    ],
)
def test_known_entropies(levels, bits):
    assert colour.colour_entropy(np.array(levels, np.uint8).reshape(-1, 3)) == pytest.approx(bits)
