"""Checkpoints that glowkit 0.1.0 wrote. tests/data/format-1/checkpoints.md says how."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.training_tools import geometry_of

import glowkit
from glowkit import GlowkitError
from glowkit.models.checkpoints import read_config, read_run
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.models.segmenter.predictor import Segmenter
from glowkit.training.emissiongen import targets
from glowkit.training.loop import Trainer
from glowkit.training.resume import base_settings

STORED = Path(__file__).parents[1] / "data/format-1"


@pytest.fixture
def old(tmp_path):
    with tarfile.open(STORED / "checkpoints.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def steps_taken(monkeypatch):
    taken, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *given: taken.append(given[1]) or step(*given))
    return taken


def train(model, out, preset=None, **settings):
    return glowkit.train(model, STORED / "dataset", out, preset, settings, progress=False)


def share_as_stored(old, path):
    """A few weights may differ on another CPU: Adam turns rounding near 0 into a whole step."""
    weights = np.concatenate([tensor.ravel() for _, tensor in sorted(load_file(path).items())])
    return np.isclose(weights[::50], np.load(old / "numbers.npz")[path.name], 0, 2e-5).mean()


def test_they_give_the_same_outputs(old):
    numbers, dataset = np.load(old / "numbers.npz"), glowkit.open_dataset(STORED / "dataset")
    asset = dataset[min(dataset)]
    view = next(iter(asset.views.values()))
    model = EmissionGen.from_pretrained(old / "emissiongen", "cpu")
    geometry = [maps[:, ::2, ::2] for maps in geometry_of(asset, 2)]
    outputs = model.generate(*geometry, view.reference(), guidance=2)
    outputs["strength"] = model.estimate_strength(view.reference())
    outputs["votes"] = Segmenter.from_pretrained(old / "segmenter", "cpu").votes(view.albedo, 8)
    for name, output in outputs.items():
        np.testing.assert_allclose(output, numbers[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("model", "preset", "settings", "weights"),
    [
        ("emission", "tiny", {"steps": 4}, "emissiongen/unet.safetensors"),
        ("strength", None, {}, "emissiongen/strength.safetensors"),
        ("materials", None, {}, "segmenter/segmenter.safetensors"),
    ],
)
def test_they_resume_to_the_same_weights(
    old, steps_taken, monkeypatch, model, preset, settings, weights
):
    monkeypatch.delattr(targets.LatentCache, "_encoded")  # The stored latents must be used.
    assert share_as_stored(old, old / weights) < 0.6
    train(model, (old / weights).parent, preset, **settings)
    assert steps_taken == [2, 3]  # For emission, this shows that the refitted estimator was kept.
    assert share_as_stored(old, old / weights) > 0.95


def test_the_autoencoders_state_is_found(old, steps_taken):
    for name in ("unet.safetensors", "training/emission.safetensors"):
        (old / "emissiongen" / name).unlink()
    train("emission", old / "emissiongen")
    assert steps_taken == [0, 1]  # These are the UNet's. The estimator's state is found too.
    assert share_as_stored(old, old / "emissiongen/autoencoder.safetensors") == 1
    assert read_config(old / "emissiongen/training/emission.safetensors")["step"] == 2


@pytest.mark.parametrize("preset", ["tiny", "small", "paper"])
def test_a_runs_preset_is_inferred_and_keeps_its_stored_values(old, preset):
    folder = old / "presets" / preset
    assert read_run(folder, "strength")["preset"] == preset
    for model in ("emission", "materials"):
        for named in (preset, None):
            name, settings = base_settings(folder, model, named)
            assert name == preset
            assert settings == settings.load(folder / f"{model}-settings.json")


def test_another_preset_or_result_is_refused(old):
    with pytest.raises(GlowkitError, match="with the preset tiny, not small"):
        train("emission", old / "emissiongen", "small")
    with pytest.raises(GlowkitError, match="trained with recolour=False"):
        train("emission", old / "emissiongen", recolour=True)
