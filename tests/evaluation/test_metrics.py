import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from support.evaluation_tools import NO_NETWORKS
from torch_fidelity import feature_extractor_inceptionv3 as inception
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from glowkit.evaluation.emission_benchmark import near_glow
from glowkit.evaluation.perceptual import PerceptualMetrics, frechet_distance
from glowkit.evaluation.results import estimate
from glowkit.evaluation.segmenter_benchmark import class_scores
from glowkit.evaluation.settings import Networks
from glowkit.manifests.labels import LabelTable

seeds = st.integers(0, 2**32)


def pictures(seed, noise):
    random = np.random.default_rng(seed)
    true = random.random((2, 8, 8, 3), np.float32).repeat(4, 1).repeat(4, 2)
    found = (true + noise * random.standard_normal(true.shape, np.float32)).clip(0, 1)
    return found, true, np.ones(true.shape[:3], bool)


def perceptual(**networks):
    return PerceptualMetrics(Networks(**NO_NETWORKS | networks), "cpu")


def test_near_glow_is_a_ring_on_the_object():
    emission, on_object = np.zeros((2, 64, 64, 3)), np.ones((2, 64, 64), bool)
    emission[0, 10, 10], on_object[0, :10] = 1, False
    assert near_glow(emission, on_object).sum(axis=(1, 2)).tolist() == [3 * 5 - 1, 0]


@given(seeds)
def test_frechet_distance_is_the_usual_formula(seed):
    random = np.random.default_rng(seed)
    first, second = (random.normal(1, 1, (count, 5)) @ random.random((5, 5)) for count in (30, 50))
    one, other = np.cov(first.T), np.cov(second.T)
    gap = np.square(first.mean(0) - second.mean(0)).sum()
    expected = gap + np.trace(one + other - 2 * sqrtm(one @ other).real)
    assert frechet_distance(first, second) == pytest.approx(expected, rel=1e-5)
    assert frechet_distance(first.T, first.T + 2) == pytest.approx(4 * 30)  # Fewer than features.


def test_intervals_are_those_of_a_mean():
    values = np.random.default_rng(0).normal(5, 2, 400)
    found = estimate(np.append(values, np.nan))
    assert (found["value"], found["assets"]) == (pytest.approx(values.mean()), 400)
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert estimate([3, 4], "strength_rmse")["value"] == pytest.approx(12.5**0.5)


def test_miou_pools_pixels_within_each_metaclass():
    table = LabelTable(classes=[{"name": name, "metallic": 0, "roughness": 0} for name in "abc"])
    car, plant = [[6, 2, 0], [0, 2, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 0], [0, 0, 5]]
    rows, _ = class_scores(np.array([car, plant], float), ["car", "plant"], table)
    assert {row["metric"]: row["value"] for row in rows} == pytest.approx(
        {"miou": (6 / 8 + 2 / 4 + 1) / 3, "car_miou": (6 / 8 + 2 / 4) / 2, "plant_miou": 1}
    )


def test_lpips_keeps_its_values_on_real_weights():
    """They were recorded with torchmetrics 1.9.0, and guard against changes to its private API."""
    real = perceptual(lpips=Networks().lpips)
    assert "lpips" not in real.unavailable, real.unavailable
    found = [real.compare(0, *pictures(0, noise))["lpips"] for noise in (0, 0.05, 0.3)]
    assert found == pytest.approx([0, 0.020287, 0.36373], rel=1e-3)


def test_clip_and_fid_measure_with_the_weights_that_they_get(tmp_path, monkeypatch):
    """Random ones: this checks the path, and not the published values."""
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 64}
    CLIPVisionModelWithProjection(CLIPVisionConfig(**shape)).save_pretrained(tmp_path)
    network = inception.FeatureExtractorInceptionV3
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda _, to, __: torch.save({}, to))
    monkeypatch.setattr(network, "load_state_dict", lambda *_: None)
    both = perceptual(clip=str(tmp_path), inception=True)
    same, spoilt = (both.compare(noise, *pictures(0, noise))["clip_i"] for noise in (0, 0.3))
    assert same == pytest.approx(1) and spoilt < 0.99
    for name in ("fid", "clip_fid"):
        assert both.distances(0)[name] < 1e-3 * both.distances(0.3)[name]


def test_a_network_that_cannot_be_had_is_named_and_not_replaced(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    (tmp_path / "model.safetensors").write_bytes(b"cut off")
    none = perceptual(lpips=str(tmp_path), clip=str(tmp_path), inception=True)
    assert none.compare(0, *pictures(0, 0.1)) == none.distances(0) == {}
    assert len(none.notes) == 3 and none.notes[2].startswith("FID is unavailable")
