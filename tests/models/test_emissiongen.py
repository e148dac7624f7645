import shutil
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL
from safetensors.torch import load_file, save_file
from support.paint_files import write_paint
from support.training_tools import geometry_of, train_briefly

from glowkit import GlowkitError
from glowkit.imaging.colour import tone_map
from glowkit.models.config import StrengthConfig, Usage
from glowkit.models.emissiongen.diffusion import alpha_and_sigma, velocity_towards
from glowkit.models.emissiongen.hunyuan import find_paint, load_paint_unet
from glowkit.models.emissiongen.predictor import EmissionGen, sample
from glowkit.models.emissiongen.strength import StrengthEstimator
from glowkit.models.emissiongen.unet import Conditions
from glowkit.models.preprocessing import channels_first


@pytest.fixture(scope="module")
def model(brief_run):
    return EmissionGen.from_pretrained(brief_run)


@pytest.fixture(scope="module")
def paint(tmp_path_factory):
    torch.manual_seed(0)
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=[8] * 3,
        norm_num_groups=4,
    )
    return write_paint(tmp_path_factory.mktemp("paint"), vae, dino_width=32)


def test_generation_is_seeded_and_follows_the_picture(model, asset):
    geometry, picture = geometry_of(asset), asset.views["front"].reference()
    first, again = (model.generate(*geometry, picture, steps=2) for _ in range(2))
    for name in ("albedo", "emission"):
        assert np.array_equal(first[name], again[name])
        assert not first[name][geometry[2] == 0].any()
    for other in (
        model.generate(*geometry, picture, steps=2, seed=1),
        model.generate(*geometry, picture, steps=2, guidance=3),
        model.generate(*geometry, picture[..., [2, 1, 0, 3]], steps=2),
    ):
        assert not np.array_equal(first["albedo"], other["albedo"])


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_half_precision_generates_nearly_the_same(model, brief_run, asset, precision):
    inputs = *geometry_of(asset), asset.views["front"].reference()
    reduced = EmissionGen.from_pretrained(brief_run).to("cpu", precision)
    assert reduced.generate(*inputs)["albedo"] == pytest.approx(
        model.generate(*inputs)["albedo"], abs=0.03
    )
    assert 1 <= reduced.estimate_strength(inputs[-1]) <= 3


def test_the_sampler_arrives_where_an_ideal_model_leads():
    seen = []
    assert alpha_and_sigma(torch.tensor([999])) == (0, 1)

    def ideal(noisy, timesteps, conditions):
        seen.append(int(timesteps))
        clean = 0.25 if conditions.reference is None else 0.5
        return velocity_towards(clean, noisy, timesteps)

    conditions = Conditions(
        geometry=torch.zeros(1, 3, 8, 2, 2),
        voxels=[],
        dino=torch.ones(1, 5, 4),
        reference=torch.zeros(1),
    )
    latents = sample(ideal, conditions, steps=15, guidance=3, seed=0)
    assert latents.numpy() == pytest.approx(np.full((1, 2, 3, 4, 2, 2), 1.0), abs=1e-3)
    assert (len(seen), seen[:6:2], seen[-1]) == (30, [999, 932, 866], 66)


def test_paint_itself_gives_metallic_and_roughness(paint, brief_run, asset, caplog):
    usage = Usage(resolution=32, dino_resolution=28, sampling_steps=2)
    model = EmissionGen.from_paint(paint, dino=brief_run / "dino", usage=usage)
    generated = model.generate(*geometry_of(asset), asset.views["front"].reference())
    assert {name: maps.shape[-1] for name, maps in generated.items()} == {
        "albedo": 3,
        "metallic_roughness": 2,
    }
    assert "South Korea" in caplog.text


def test_fine_tuning_paint_leaves_its_frozen_parts(paint, sample_dataset, tmp_path, caplog):
    for steps in (1, 2):
        caplog.clear()
        train_briefly(sample_dataset, tmp_path, start_from=str(paint), steps=steps)
    before, after = (
        load_paint_unet(find_paint(paint)).state_dict(),
        load_file(tmp_path / "unet.safetensors"),
    )
    kept = {name for name in before if torch.equal(before[name].float(), after[name])}
    assert kept == {name for name in before if name.startswith("reader.") or ".own.0." in name}
    caplog.clear()
    EmissionGen.from_pretrained(tmp_path)
    assert "Community License" in caplog.text


def test_a_full_gpu_gets_one_line(model, asset, monkeypatch):
    monkeypatch.setattr(model.unet, "forward", Mock(side_effect=torch.OutOfMemoryError("a\nb")))
    with pytest.raises(GlowkitError, match="ran out of memory: lower max_views"):
        model.generate(*geometry_of(asset), asset.views["front"].reference())


def cut_short(folder):
    (folder / "unet.safetensors").write_bytes((folder / "unet.safetensors").read_bytes()[:-9])


def from_the_future(folder):
    save_file({}, folder / "unet.safetensors", {"format_version": "99", "config": "{}"})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "unet.safetensors").unlink(), "not an EmissionGen checkpoint"),
        (
            lambda folder: (folder / "autoencoder.safetensors").unlink(),
            "autoencoder.safetensors is missing",
        ),
        (lambda folder: shutil.rmtree(folder / "dino"), "dino: there is no such folder"),
        (cut_short, "damaged"),
        (from_the_future, "format 99"),
    ],
)
def test_a_bad_checkpoint_gets_one_line(brief_run, tmp_path, damage, message):
    damage(shutil.copytree(brief_run, tmp_path / "copy"))
    with pytest.raises(GlowkitError, match=message) as raised:
        EmissionGen.from_pretrained(tmp_path / "copy")
    assert "\n" not in str(raised.value)


def test_compiled_parts_are_whole_graphs_and_generate_the_same(brief_run, asset, monkeypatch):
    """Traced only, since writing kernels takes minutes."""
    graphs, compile_ = [], torch.compile

    def keep(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(compile_, backend=keep, fullgraph=True))
    model = EmissionGen.from_pretrained(brief_run)
    inputs = *geometry_of(asset), asset.views["front"].reference()
    eager = model.generate(*inputs, steps=2)
    model.compile()
    model.generate(*inputs, steps=1)
    count = len(graphs)
    np.testing.assert_allclose(
        model.generate(*inputs, steps=2)["albedo"], eager["albedo"], atol=1e-5
    )
    assert len(graphs) == count > 0


def test_highlights_tell_the_strength_of_any_hue():
    random = np.random.default_rng(0)

    def lamps(count):
        strengths = random.uniform(1, 3, count).astype("f")
        hues = random.permuted(random.random((count, 3)) * [0, 0.6, 0.3] + [1, 0, 0], axis=1)
        images = np.repeat(random.choice([0, 0.5, 1], count), 16 * 16 * 3).reshape(-1, 16, 16, 3)
        images[:, :2, :2] = tone_map(hues * strengths[:, None])[:, None, None]
        return (torch.zeros(count, 2, 4), channels_first(images)), torch.from_numpy(strengths)

    torch.manual_seed(0)
    shape = {"dino_width": 4, "resolution": 16, "dino_resolution": 14, "width": 32}
    estimator = StrengthEstimator(StrengthConfig(**shape, lowest=1, highest=3, highlights=True))
    optimiser = torch.optim.Adam(estimator.parameters(), 3e-3)
    for _ in range(300):
        inputs, strengths = lamps(16)
        optimiser.zero_grad()
        (estimator(*inputs) - strengths).square().mean().backward()
        optimiser.step()
    inputs, strengths = lamps(200)
    assert (estimator.estimate(*inputs) - strengths).square().mean().sqrt() < 0.25
