from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.layer_views import view_of
from support.triangle_shapes import seeds

from glowkit.core.errors import GlowkitError
from glowkit.curation_stages import luminous
from glowkit.curation_stages.luminous import STRENGTHS, LuminousSettings
from glowkit.curation_stages.stage import Rejection
from glowkit.geometry.cameras import VIEWS

DEFAULTS = LuminousSettings()


def ratios(front, others=0.0):
    """Each is one ratio, or one for every strength."""
    table = np.empty((len(STRENGTHS), len(VIEWS)))
    table.T[0], table.T[1:] = front, others
    return table


def rejection(check, table, **values):
    with pytest.raises(Rejection) as caught:
        check(table, LuminousSettings(**values))
    return caught.value.reason, caught.value.detail


def exact_view(alpha, glow):
    """Stored layers are lossy, which blurs ratios whose pixels lie near the threshold."""
    return SimpleNamespace(resolution=len(alpha), alpha=alpha, layer={"glow": glow}.get)


def banded_view():
    """Rows: bright, dim, dark, half opaque and bright, half opaque and dark, and three empty."""
    alpha = np.outer([1, 1, 1, 0.5, 0.5, 0, 0, 0], np.ones(8))
    glow = np.zeros((8, 8, 3))
    glow[0, :, 2] = glow[3, :, 1] = 0.03
    glow[1] = 0.0062  # passes 0.01 at strength 1.75
    return exact_view(alpha, glow)


def test_the_strengths_and_limits_are_the_papers():
    assert STRENGTHS == (1, 1.25, 1.5, 1.75, 2, 2.5, 3)
    assert (DEFAULTS.threshold, DEFAULTS.min_ratio, DEFAULTS.max_ratio) == (0.01, 0.01, 0.8)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, [1.5 / 4] * 3 + [2.5 / 4] * 4),
        ({"relative_to": "frame"}, [1.5 / 8] * 3 + [2.5 / 8] * 4),
        ({"threshold": 0.068}, [0] * 5 + [1.5 / 4] * 2),
    ],
)
def test_known_ratios(values, expected):
    settings = LuminousSettings(**values)
    empty = exact_view(np.zeros((8, 8)), np.ones((8, 8, 3)))
    area = luminous.measure_area([banded_view(), empty], settings.threshold)
    assert area.resolution == 8
    assert_allclose(area.coverage, [0.5, 0])
    assert_allclose(area.ratios(settings).T, [expected, [0] * 7])


def test_a_stored_view_is_measured_from_its_glow_alone():
    glow = np.zeros((64, 64, 3))
    glow[:16] = 0.5
    view = view_of("front", np.ones((64, 64)), glow=glow, point=(5, 5, 5))
    assert_allclose(luminous.measure_area([view], 0.01).ratios(DEFAULTS), 0.25)


def test_valid_strengths_lie_between_faint_and_overwhelming():
    table = ratios([0.009, 0.01, 0.1, 0.5, 0.8, 0.801, 1], others=[0, 0, 0.009, 0.01, 0.1, 0.1, 1])
    assert luminous.valid_strengths(table, DEFAULTS) == {
        1.25: ["front"],
        1.5: ["front"],
        1.75: list(VIEWS),
        2.0: list(VIEWS),
    }
    assert list(luminous.valid_strengths(table, LuminousSettings(visible_in="all"))) == [1.75, 2]
    assert list(
        luminous.valid_strengths(table, LuminousSettings(min_ratio=0.6, max_ratio=0.9))
    ) == [2, 2.5]
    assert (
        tuple(luminous.valid_strengths(table, LuminousSettings(min_ratio=0, max_ratio=1)))
        == STRENGTHS
    )


@pytest.mark.parametrize(
    ("table", "visible_in", "reason", "detail"),
    [
        (ratios(0.005), "any", "emission_too_faint", "only 0.50% of a view glows at strength 3"),
        (
            ratios(0.5, 0.002),
            "all",
            "emission_too_faint",
            "only 0.20% of a view glows at strength 3",
        ),
        (ratios(0.9, 0.5), "any", "emission_overwhelming", "90% of a view glows at strength 1"),
        (
            ratios([0, 0, 0, 0, 0.95, 1, 1]),
            "any",
            "emission_overwhelming",
            "95% of a view glows at strength 2",
        ),
    ],
)
def test_rejections(table, visible_in, reason, detail):
    assert rejection(luminous.valid_strengths, table, visible_in=visible_in) == (reason, detail)


def test_a_probe_rejects_only_clear_misses():
    for near_miss in (0.006, 0.89):
        luminous.check_probe(ratios(near_miss), DEFAULTS)
    assert rejection(luminous.check_probe, ratios(0.004))[0] == "emission_too_faint"
    assert rejection(luminous.check_probe, ratios(0.91))[0] == "emission_overwhelming"


@given(seeds, st.sampled_from(["any", "all"]))
def test_selection_follows_its_definition(seed, visible_in):
    random = np.random.default_rng(seed)
    table = np.sort(random.random((7, 10)) ** random.uniform(0.5, 6), axis=0)
    enough = {"any": any, "all": all}[visible_in]
    expected = {
        strength: [view for view, ratio in zip(VIEWS, row, strict=True) if ratio >= 0.01]
        for strength, row in zip(STRENGTHS, table, strict=True)
        if enough(row >= 0.01) and all(row <= 0.8)
    }
    settings = LuminousSettings(visible_in=visible_in)
    if expected:
        assert luminous.valid_strengths(table, settings) == expected
        luminous.check_probe(table, settings)
    else:
        rejection(luminous.valid_strengths, table, visible_in=visible_in)


def test_an_empty_range_is_refused():
    with pytest.raises(GlowkitError, match="min_ratio is above max_ratio"):
        LuminousSettings.check({"min_ratio": 0.9})
