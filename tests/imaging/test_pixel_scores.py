import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from glowkit.imaging.scores import MAX_PSNR, pixel_scores, psnr

C1, C2 = 0.01**2, 0.03**2


def ssim_by_the_paper(first, second):
    """Equation 13 of Wang et al. (2004), for each whole 11 x 11 window: (view, h, w, 3)."""
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    weights = np.outer(bell, bell) / bell.sum() ** 2

    def mean(windows):
        return (windows * weights).sum(axis=(-2, -1), keepdims=True)

    x, y = (sliding_window_view(it, (11, 11), axis=(1, 2)) for it in (first, second))
    mx, my = mean(x), mean(y)
    vx, vy, cov = mean((x - mx) ** 2), mean((y - my) ** 2), mean((x - mx) * (y - my))
    return ((2 * mx * my + C1) * (2 * cov + C2) / (mx**2 + my**2 + C1) / (vx + vy + C2))[..., 0, 0]


@given(st.integers(0, 2**32), st.floats(0.01, 0.5))
def test_ssim_follows_the_papers_formula(seed, noise):
    random = np.random.default_rng(seed)
    true = random.random((2, 4, 4, 3)).repeat(4, 1).repeat(4, 2)
    found = (true + noise * random.standard_normal(true.shape)).clip(0, 1)
    expected = ssim_by_the_paper(found, true)
    inside = random.random(expected.shape[:3]) < 0.5
    scores = pixel_scores(found, true, np.pad(inside, [(0, 0), (5, 5), (5, 5)]))
    assert scores["ssim"] == pytest.approx(expected.mean(), abs=1e-9)
    assert scores["object_ssim"] == pytest.approx(expected[inside].mean(), abs=1e-9)


def test_an_empty_frame_flatters_only_the_whole_frame_scores():
    true, on_object = np.zeros((1, 40, 40, 3), np.float32), np.zeros((1, 40, 40), bool)
    on_object[0, 18:22, 18:22] = True
    scores = pixel_scores(true + 0.1 * on_object[..., None], true, on_object)
    assert (scores["object_psnr"], scores["psnr"]) == pytest.approx((20, 40))
    assert scores["object_ssim"] < 0.1 < 0.8 < scores["ssim"]
    assert pixel_scores(true, true, on_object)["psnr"] == MAX_PSNR


def test_known_psnrs():
    black = np.zeros((4, 3))
    assert psnr(black, black + 0.01) == pytest.approx(40)
    assert psnr(black, black) == psnr(black[:0], black[:0]) == np.inf
