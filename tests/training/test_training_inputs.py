import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from transformers import AutoImageProcessor

from glowkit import GlowkitError
from glowkit.imaging.colour import srgb_to_linear
from glowkit.models import preprocessing
from glowkit.models.emissiongen.blocks import apply_rope, rope_angles
from glowkit.models.emissiongen.encoders import Dino
from glowkit.training.data import TrainingAssets
from glowkit.training.emissiongen.references import augmented, draw_shots
from glowkit.training.emissiongen.targets import read_maps
from glowkit.training.loop import learning_rate, micro_batches
from glowkit.training.presets import preset_settings
from glowkit.training.settings import DataChoice, Optimisation, References

FAINT = SimpleNamespace(reference_views={1.5: ["top"], 2.0: ["top", "left"], 3.0: ["left"]})


def drawn(asset, **settings):
    random = np.random.default_rng(0)
    return [draw_shots(asset, 2, References(**settings), random) for _ in range(200)]


def test_references_span_the_valid_views_lights_and_strengths():
    pairs = drawn(FAINT)
    assert all(one.view == other.view and one.light != other.light for one, other in pairs)
    assert all(one.strength != other.strength for one, other in pairs)
    assert len({(one.view, one.light) for one, _ in pairs}) == 6
    for view, bounds in {"top": (1.5, 2), "left": (2, 3)}.items():
        strengths = [one.strength for one, _ in pairs if one.view == view]
        assert (min(strengths), max(strengths)) == pytest.approx(bounds, abs=0.05)
        assert bounds[0] <= min(strengths) and max(strengths) <= bounds[1]


def test_the_switches_narrow_the_strengths():
    listed = {(one.view, one.strength) for one, _ in drawn(FAINT, between_strengths=False)}
    assert listed == {("top", 1.5), ("top", 2), ("left", 2), ("left", 3)}
    assert {shot.strength for pair in drawn(FAINT, disentangle=False) for shot in pair} == {1}
    bright = SimpleNamespace(reference_views={1.0: ["top"], 2.0: ["top", "left"]})
    assert {one.view for one, _ in drawn(bright, disentangle=False)} == {"top"}


@given(st.integers(0, 1000))
def test_augmentation_keeps_the_object_in_the_picture(seed):
    cut_out = preprocessing.framed(
        np.pad(np.full((8, 8, 4), [1.0, 0, 0, 1]), [(1, 1), (1, 1), (0, 0)]), 32
    )
    plain, changed = (augmented(cut_out, 0.0, it, np.random.default_rng(seed)) for it in (0, 1))
    assert torch.equal(plain, cut_out[:3].clamp(0, 1))
    assert not torch.equal(changed, plain)
    assert changed[:, 16, 16].tolist() == pytest.approx([1, 0, 0], abs=1e-5)
    assert 0.4 < changed[0].sum() / plain[0].sum() < 1.4


@given(st.integers(0, 40), st.integers(1, 40))
def test_framing_ignores_margins_and_hidden_colours(left, bottom):
    cut_out = np.random.default_rng(0).random((9, 20, 4)) * [1, 1, 1, 0] + [0, 0, 0, 1]
    tight, loose = (np.pad(cut_out, [(1, b), (a, 1), (0, 0)]) for a, b in ((1, 1), (left, bottom)))
    loose[loose[..., 3] == 0, :3] = 1
    assert torch.equal(preprocessing.framed(tight, 32), preprocessing.framed(loose, 32))
    assert preprocessing.framed(loose, 32)[3].sum().item() == pytest.approx(27 * 12)


def test_an_opaque_picture_keeps_its_shape_and_backdrop():
    picture = np.full((10, 40, 4), [0.2, 0.4, 0.6, 1])
    picture[3:7, 18:22] = 1
    image = preprocessing.framed(picture, 40)
    assert image[:, 0, 0].tolist() == pytest.approx([0.2, 0.4, 0.6, 1])
    assert (image[0] > 0.9).sum() == 16
    with pytest.raises(GlowkitError, match="transparent"):
        preprocessing.framed(0 * picture, 40)


@pytest.mark.filterwarnings("ignore")
def test_dino_is_fed_as_its_own_processor_feeds_it(asset):
    name = "facebook/dinov2-small"
    picture = preprocessing.over(preprocessing.framed(asset.views["front"].reference(), 512), 0.5)
    levels = (picture.clamp(0, 1) * 255).round()
    image = Image.fromarray(levels.byte().permute(1, 2, 0).numpy())
    dino = Dino.load(name)
    theirs = dino.model(**AutoImageProcessor.from_pretrained(name)(image, return_tensors="pt"))[0]
    ours = dino(levels[None] / 255, 224)
    assert ours.shape == (1, 257, 384)
    assert torch.cosine_similarity(ours, theirs, dim=-1).mean() > 0.99


def test_smaller_maps_keep_the_light_and_the_coverage(asset):
    full, half = (read_maps(asset, ["front", "top"], side) for side in (32, 16))
    assert torch.equal(full.albedo[1], preprocessing.channels_first(asset.views["top"].albedo))
    light = [
        (srgb_to_linear(maps.emission.numpy()) * maps.coverage.numpy()).mean()
        for maps in (full, half)
    ]
    assert light[0] > 0 and light[1] == pytest.approx(light[0], rel=1e-3)
    off_object = half.targets().movedim(2, -1)[:, half.coverage[:, 0] == 0]
    assert [material.unique().item() for material in off_object] == pytest.approx([127 / 255, 0])


@given(st.tuples(*[st.integers(0, 100)] * 3))
def test_rope_scores_depend_on_the_offset_alone(shift):
    heads = torch.randn(2, 32, generator=torch.Generator().manual_seed(0))
    voxels = torch.tensor([[3, 40, 7], [20, 2, 9]])
    rotated = [
        apply_rope(heads, rope_angles(at, 32)) for at in (voxels, voxels + torch.tensor(shift))
    ]
    here, there = (float(pair[0] @ pair[1]) for pair in rotated)
    assert here == pytest.approx(there, abs=1e-3)
    assert here != pytest.approx(float(heads[0] @ heads[1]), abs=0.1)


def test_every_asset_comes_once_an_epoch(sample_dataset):
    assets = TrainingAssets(sample_dataset, DataChoice(resolution=32, split="all"))
    epochs = [tuple(assets.at(4 * epoch + at).asset_id for at in range(4)) for epoch in range(5)]
    assert all(sorted(epoch) == sorted(sample_dataset) for epoch in epochs)
    assert len(set(epochs)) > 1


@given(st.integers(1, 8), st.integers(1, 5), st.integers(1, 6))
def test_processes_share_each_batch_exactly(processes, each, at_once):
    settings = Optimisation(batch_size=processes * each, examples_at_once=at_once)
    parts = [part for rank in range(processes) for part in micro_batches(settings, rank, processes)]
    assert sorted(place for part in parts for place in part) == list(range(processes * each))
    assert max(map(len, parts)) <= at_once


def test_the_paper_preset_is_the_papers():
    paper = preset_settings("emission", "paper")
    assert (paper.views, paper.resolution, paper.batch_size, paper.steps) == (6, 512, 8, 50_000)
    shares = {499: 0.5, 999: 1, 5500: 0.55, 9999: 0.1, 10_499: 0.5, 11_000: 0.9, 21_000: 0.81}
    for step, share in shares.items():
        assert math.isclose(learning_rate(step, paper), 5e-5 * share, rel_tol=1e-3)
    with pytest.raises(GlowkitError, match="cannot be shared by 3"):
        micro_batches(paper, 0, 3)
