"""Where a run's settings come from: a preset, a checkpoint, a dict or an object."""

import json
import shutil
import subprocess
import sys

import pytest
from support.training_tools import assert_same_weights, train_briefly

import glowkit
from glowkit import EmissionSettings, GlowkitError, Loss, SegmenterSettings, StrengthSettings
from glowkit.core.settings import describe
from glowkit.models.checkpoints import read_run
from glowkit.training import presets
from glowkit.training.loop import Trainer
from glowkit.training.presets import preset_settings, with_changes


@pytest.fixture
def run(brief_run, tmp_path):
    return shutil.copytree(brief_run, tmp_path / "copy")


def resume(data, out, preset=None, settings=None):
    return glowkit.train("emission", data, out, preset, settings, progress=False)


def test_an_object_changes_only_what_it_sets():
    small = preset_settings("emission", "small")
    # 8 is the class's default, and the preset has another value.
    chosen = with_changes(small, EmissionSettings(batch_size=8, loss=Loss(dice_weight=0)))
    assert chosen == with_changes(small, {"batch_size": 8, "loss": {"dice_weight": 0}})
    assert (chosen.batch_size, chosen.loss.dice_weight) == (8, 0)
    assert (chosen.resolution, chosen.loss.timestep_shift) == (64, small.loss.timestep_shift)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("emission", None, SegmenterSettings()), "EmissionSettings, not SegmenterSettings"),
        (("emission", None, ["steps=1"]), "not list"),
        (("emission", "huge", None), "preset must be one of tiny, small, paper"),
        (("glow", None, None), "model must be one of emission, strength, materials"),
    ],
)
def test_bad_arguments_get_one_line(tmp_path, arguments, message):
    with pytest.raises(GlowkitError, match=message):
        glowkit.train(arguments[0], "no-data", tmp_path / "out", *arguments[1:])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", [EmissionSettings, StrengthSettings, SegmenterSettings])
def test_every_setting_is_described(kind):
    assert [key for key, text in describe(kind()) if "." not in text] == []


def test_settings_and_presets_need_no_torch():
    program = "import sys, glowkit.training.presets; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_run_outlives_a_change_to_its_preset(sample_dataset, brief_run, run, monkeypatch):
    monkeypatch.setitem(presets._EMISSION["tiny"], "learning_rate", 1.0)
    for preset in (None, "tiny"):
        assert_same_weights(resume(sample_dataset, run, preset), brief_run)
    resume(sample_dataset, run, settings=EmissionSettings(steps=5))
    stored = read_run(run, "emission")
    assert stored["preset"] == "tiny"
    assert stored["settings"] == read_run(brief_run, "emission")["settings"] | {"steps": 5}
    with pytest.raises(GlowkitError, match="with the preset tiny, not paper"):
        resume(sample_dataset, run, "paper")


def test_a_run_stopped_in_its_autoencoder_goes_on(sample_dataset, brief_run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr(Trainer, "step")
        train_briefly(sample_dataset, tmp_path)
    assert_same_weights(resume(sample_dataset, tmp_path), brief_run)


def test_a_setting_that_could_not_start_a_run_is_not_kept(sample_dataset, tmp_path):
    with pytest.raises(GlowkitError, match="cannot load"):
        train_briefly(sample_dataset, tmp_path, dino="/no/such/folder")
    assert read_run(tmp_path, "emission") is None


def test_a_run_from_a_checkpoint_resumes_without_it(sample_dataset, run, tmp_path):
    out = train_briefly(sample_dataset, tmp_path / "on", start_from=str(run), network={"layers": 2})
    assert read_run(out, "emission")["settings"]["network"]["layers"] == 1
    shutil.rmtree(run)
    resume(sample_dataset, out, settings={"steps": 5})
    assert read_run(out, "emission")["settings"]["steps"] == 5


@pytest.mark.parametrize(
    ("record", "message"), [({"format_version": 99}, "in format 99.*upgrade"), ({}, "damaged")]
)
def test_an_unreadable_record_is_refused(sample_dataset, run, record, message):
    (run / "emission-run.json").write_text(json.dumps(record))
    with pytest.raises(GlowkitError, match=message):
        resume(sample_dataset, run)
