import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from filelock import FileLock
from PIL import Image
from safetensors.torch import load_file
from support.training_tools import BRIEF, assert_same_weights, curve, geometry_of, train_briefly

import glowkit
from glowkit import GlowkitError
from glowkit.models.checkpoints import read_config
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.training.emissiongen import targets
from glowkit.training.emissiongen.unet_task import EmissionTask, soft_glow
from glowkit.training.settings import Loss


def test_the_command_trains_and_reports(tiny_checkpoint):
    for name in ("autoencoder/reconstruction", "emission/albedo"):
        values = list(curve(tiny_checkpoint, name).values())
        assert sum(values[-10:]) < 0.9 * sum(values[:10])
    assert list(curve(tiny_checkpoint, "emission/dice")) == list(range(1, 31))
    [picture] = tiny_checkpoint.glob("pictures/emission-*.png")
    assert Image.open(picture).width == 13 * 32
    assert json.loads((tiny_checkpoint / "emission-settings.json").read_text())["steps"] == 30
    modes = {path.stat().st_mode for path in tiny_checkpoint.rglob("[!.]*.*") if path.is_file()}
    assert modes == {picture.stat().st_mode}


def test_a_killed_run_resumes_to_the_same_weights(sample_dataset, tmp_path):
    changes = {"steps": 12, "checkpoint_every": 2}
    (tmp_path / "settings.json").write_text(json.dumps(BRIEF | changes))
    out, state = tmp_path / "killed", tmp_path / "killed/training/emission.safetensors"
    command = [sys.executable, "-m", "glowkit", "train", "emission", "--preset", "tiny"]
    command += [
        "--data",
        sample_dataset.folder,
        "--out",
        out,
        "--config",
        tmp_path / "settings.json",
    ]
    with subprocess.Popen(command) as run:
        while not state.exists():
            assert run.poll() is None
            time.sleep(0.01)
        run.send_signal(signal.SIGKILL)
    assert 0 < read_config(state)["step"] < 12
    time.sleep(1)  # TensorBoard orders its files by the whole second in which each began.

    glowkit.train("emission", sample_dataset, out, settings={"workers": 2}, progress=False)
    unbroken = train_briefly(sample_dataset, tmp_path / "unbroken", steps=12)
    assert_same_weights(out, unbroken)
    assert curve(out, "emission/loss")[12] == curve(unbroken, "emission/loss")[12]
    assert not list(out.rglob("*.partial"))


def test_two_processes_share_the_examples_and_match_one(sample_dataset, brief_run, tmp_path):
    command = [
        sys.executable,
        Path(__file__).with_name("one_of_two.py"),
        sample_dataset.folder,
        tmp_path,
    ]
    group = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    group |= {"MASTER_ADDR": "127.0.0.1", "CUDA_VISIBLE_DEVICES": ""}
    group["PYTHONPATH"] = os.pathsep.join(sys.path)
    runs = [
        subprocess.Popen(command, env=os.environ | group | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    assert [run.wait() for run in runs] == [0, 0]

    first, second = ((tmp_path / f"seen-by-{rank}").read_text().splitlines() for rank in "01")
    assert len({*first, *second}) == 16
    assert {line.split()[0] for line in first} == {"DistributedDataParallel", "FSDPDualBranchUNet"}
    for name in ("ddp", "fsdp"):
        assert_trained_alike(tmp_path / name, brief_run)


def assert_trained_alike(folder, expected, tolerance=1e-3):
    """By the curves: Adam turns the rounding of a gradient near 0 into a whole step."""
    for tag in ("emission/loss", "emission/gradient_norm", "strength/loss"):
        assert curve(folder, tag) == pytest.approx(curve(expected, tag), rel=tolerance)


def test_accumulating_and_recomputing_change_nothing(sample_dataset, brief_run, tmp_path):
    changes = {"examples_at_once": 1, "gradient_checkpointing": True}
    train_briefly(sample_dataset, tmp_path, **changes, strength={"examples_at_once": 3})
    assert_trained_alike(tmp_path, brief_run)


def test_bf16_gives_nearly_the_same_loss(sample_dataset, brief_run, tmp_path):
    train_briefly(sample_dataset, tmp_path, precision="bf16", steps=1)
    reduced, full = (curve(folder, "emission/loss")[1] for folder in (tmp_path, brief_run))
    assert reduced != full
    assert reduced == pytest.approx(full, rel=0.05)
    assert {it.dtype for it in load_file(tmp_path / "unet.safetensors").values()} == {torch.float32}


def test_a_dataset_on_s3_trains_the_same(sample_dataset, brief_run, s3, tmp_path):
    s3.put(sample_dataset.folder, "bucket/for-training", recursive=True)
    train_briefly("s3://bucket/for-training", tmp_path, workers=1)
    assert_same_weights(tmp_path, brief_run)


def test_a_longer_run_goes_on_and_encodes_no_map_again(
    sample_dataset, brief_run, tmp_path, monkeypatch
):
    out = shutil.copytree(brief_run, tmp_path / "copy")
    monkeypatch.delattr(targets, "read_maps")
    train_briefly(sample_dataset, out)
    assert_same_weights(out, brief_run)
    train_briefly(sample_dataset, out, steps=5, guidance=2)
    assert list(curve(out, "emission/loss")) == [1, 2, 3, 4, 5]
    assert EmissionGen.from_pretrained(out).unet.config.usage.guidance == 2
    with pytest.raises(GlowkitError, match="at step 5, past steps=4"):
        train_briefly(sample_dataset, out)
    assert json.loads((out / "emission-settings.json").read_text())["steps"] == 5


def test_another_run_is_never_mixed_in(sample_dataset, brief_run, tmp_path):
    out = shutil.copytree(brief_run, tmp_path / "copy")
    with pytest.raises(GlowkitError, match=r"trained with loss.dice_weight=0.1: choose another"):
        train_briefly(sample_dataset, out, loss={"dice_weight": 0})
    fewer = glowkit.open_dataset(sample_dataset.folder)
    fewer.records = fewer.records.slice(0, 2)
    with pytest.raises(GlowkitError, match="trained with other assets"):
        train_briefly(fewer, out)
    with FileLock(out / "training/.lock"), pytest.raises(GlowkitError, match="another run"):
        train_briefly(sample_dataset, out)
    shutil.rmtree(out / "training")
    with pytest.raises(GlowkitError, match="training state is gone"):
        train_briefly(sample_dataset, out)
    assert_same_weights(out, brief_run)

    changes = {"start_from": str(out), "learning_rate": 1e-9, "loss": {"dice_weight": 0}}
    onward = train_briefly(sample_dataset, tmp_path / "onward", **changes)
    assert_same_weights(onward, brief_run, atol=1e-6)
    with pytest.raises(KeyError):
        curve(onward, "emission/dice")


def test_a_users_files_are_not_overwritten(sample_dataset, tmp_path):
    (tmp_path / "vae").mkdir()
    (tmp_path / "ui-settings.json").write_text('{"theme": "dark"}')
    with pytest.raises(GlowkitError, match="holds vae"):
        train_briefly(sample_dataset, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"vae", "ui-settings.json"}


def test_nan_stops_the_run_before_it_is_saved(sample_dataset, brief_run, tmp_path, monkeypatch):
    losses, calls = EmissionTask.losses, []

    def spoilt(task, network, batch):
        calls.append(batch)
        if len(calls) == 3:
            batch["latents"][0, 0, 0, 0, 0, 0] = torch.nan
        return losses(task, network, batch)

    monkeypatch.setattr(EmissionTask, "losses", spoilt)
    with pytest.raises(GlowkitError, match=r"step 3, where .* not a number"):
        train_briefly(sample_dataset, tmp_path, checkpoint_every=1)
    assert_same_weights(train_briefly(sample_dataset, tmp_path), brief_run)


def test_an_empty_split_is_named(sample_dataset, tmp_path):
    dataset = glowkit.open_dataset(sample_dataset.folder)
    column = dataset.records.column_names.index("split")
    dataset.records = dataset.records.set_column(column, "split", pa.repeat("test", len(dataset)))
    with pytest.raises(GlowkitError, match=r"train split .* is empty"):
        train_briefly(dataset, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stepz": 1}, "stepz: no such setting"),
        ({"resolution": 64}, "rendered at 32 px"),
        ({"resolution": 28}, "multiple of 8"),
        ({"views": 7, "target_views": "axes"}, "views is more than"),
        ({"network": {"widths": "40,40"}}, "multiple of head_size"),
        ({"dino": "/no/such/folder"}, "cannot load /no/such/folder"),
    ],
)
def test_bad_settings_get_one_line(sample_dataset, tmp_path, changes, message):
    with pytest.raises(GlowkitError, match=message) as raised:
        train_briefly(sample_dataset, tmp_path, **changes)
    assert "\n" not in str(raised.value)


def test_strength_is_refitted_alone(sample_dataset, brief_run, asset, tmp_path):
    out = shutil.copytree(brief_run, tmp_path / "copy")
    picture = asset.views["front"].reference()
    before = EmissionGen.from_pretrained(out).estimate_strength(picture)
    for folder, preset in ((out, None), (tmp_path / "new", "tiny")):
        glowkit.train("strength", sample_dataset, folder, preset, {"steps": 3}, progress=False)
        assert read_config(folder / "strength.safetensors")["dino_resolution"] == 28
    refitted = EmissionGen.from_pretrained(out).estimate_strength(picture)
    assert refitted != before
    train_briefly(sample_dataset, out)
    assert EmissionGen.from_pretrained(out).estimate_strength(picture) == refitted
    unets = (load_file(folder / "unet.safetensors") for folder in (out, brief_run))
    torch.testing.assert_close(*unets, atol=0, rtol=0)


def test_a_step_runs_with_the_real_vae_and_dino(sample_dataset, asset, tmp_path):
    one = glowkit.open_dataset(sample_dataset.folder)
    one.records = one.records.slice(0, 1)
    changes = {"split": "all", "steps": 1, "batch_size": 1, "views": 1, "target_views": "axes"}
    vae = {"pretrained": "stabilityai/sd-vae-ft-mse"}
    train_briefly(one, tmp_path, **changes, dino="facebook/dinov2-small", autoencoder=vae)
    assert 0 < curve(tmp_path, "emission/dice")[1] <= 1

    model = EmissionGen.from_pretrained(tmp_path)
    assert (model.unet.config.latent_channels, model.dino.width) == (4, 384)
    painted = model.generate(*geometry_of(asset, 1), asset.views["front"].reference())
    assert painted["emission"].shape == (1, 32, 32, 3)
    with torch.no_grad():
        black = model.autoencoder.decode(model.autoencoder.encode(torch.zeros(1, 3, 32, 32)))
    glow = soft_glow(black.amax(dim=1), Loss().dice_steepness)
    assert glow.mean() < 0.02 and glow.max() < 0.5
