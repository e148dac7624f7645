from unittest.mock import patch

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler
from support.training_tools import brief_settings, train_briefly
from torch.utils.data import default_collate

from glowkit.imaging.scores import SRGB_GLOW_THRESHOLD, emission_dice
from glowkit.models.emissiongen.diffusion import SCHEDULE, velocity_towards
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.training.data import TrainingAssets
from glowkit.training.emissiongen.targets import LatentCache, read_maps
from glowkit.training.emissiongen.unet_task import (
    EmissionTask,
    dice_loss,
    soft_glow,
    velocity_losses,
)
from glowkit.training.settings import Loss

STEEPNESS = Loss().dice_steepness


def strip(start, end, level=1.0):
    image = torch.zeros(1, 1, 100, 100)
    image[..., start:end] = level
    return image


def test_black_is_near_0_and_a_dim_glow_near_1():
    black, threshold, dim = soft_glow(torch.tensor([0, SRGB_GLOW_THRESHOLD, 0.2]), STEEPNESS)
    assert (black < 0.01, threshold == 0.5, dim > 0.99) == (True, True, True)


@pytest.mark.parametrize(
    ("predicted", "true", "loss"),
    [
        (strip(0, 10), strip(0, 10), 0),
        (strip(0, 10, 0.11), strip(0, 10, 0.11), 0),
        (strip(0, 0), strip(0, 0), 0),
        (strip(5, 15), strip(0, 10), 0.5),
        (strip(0, 0), strip(0, 1), 1),
        (strip(20, 30), strip(0, 10), 1),
    ],
)
def test_dice_loss_has_known_answers(predicted, true, loss):
    assert float(dice_loss(predicted, true, strip(0, 100), STEEPNESS)) == pytest.approx(
        loss, abs=0.035
    )


def test_the_background_never_counts():
    predicted = (strip(0, 10) + strip(50, 100, 0.12)).requires_grad_()
    loss = dice_loss(predicted, strip(0, 10), strip(0, 50), STEEPNESS)
    loss.backward()
    assert loss.item() == pytest.approx(0, abs=1e-6)
    assert not predicted.grad[..., 50:].any()


def test_the_velocity_loss_is_paints():
    predicted = torch.tensor([[[1.0, 2.0], [3.0, 2.0]]])
    losses = velocity_losses(predicted, torch.tensor([[0.0, 1.0]]), 0.15)
    assert float(losses["loss"]) == pytest.approx(0.85 * ((1 + 9) / 2 + 1) + 0.15 * (4 + 0) / 2)


@pytest.mark.parametrize("timestep", [0, 66, 500, 999])
def test_a_clean_latent_gives_the_schedules_velocity(timestep):
    clean, noise = torch.randn(2, 1, 2, 1, 4, 3, 3, generator=torch.Generator().manual_seed(0))
    scheduler, timesteps = DDIMScheduler(**SCHEDULE), torch.tensor([timestep])
    ours = velocity_towards(clean, scheduler.add_noise(clean, noise, timesteps), timesteps)
    theirs = scheduler.get_velocity(clean, noise, timesteps)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


def test_emission_dice_counts_linear_light_on_the_object():
    true = np.array([[0, 0, 0.11], [0.5, 0, 0], [0.09, 0.09, 0.09], [0, 0, 0]])
    predicted = np.array([[1, 1, 1], [0, 0, 0], [0, 0, 0], [1, 1, 1]], float)
    assert emission_dice(predicted, true) == 0.5
    assert emission_dice(predicted, true, np.array([1, 0.2, 1, 0])) == 2 / 3
    assert emission_dice(0 * true, 0 * true) == 1


@pytest.fixture
def task(sample_dataset, brief_run):
    settings = brief_settings()
    model = EmissionGen.from_pretrained(brief_run)
    cache = LatentCache(brief_run / "training/latents", model, settings)
    return EmissionTask(model, TrainingAssets(sample_dataset, settings), cache, settings)


def test_the_dice_term_alone_reaches_the_unet(task):
    losses = task.losses(task.network, default_collate([task.examples[0], task.examples[1]]))
    velocity = 0.85 * (losses["albedo"] + losses["emission"]) + 0.15 * losses["consistency"]
    assert losses["loss"].item() == pytest.approx((velocity + 0.1 * losses["dice"]).item())
    losses["dice"].backward()
    for trunk in (task.network.generator, task.network.reader):
        assert trunk.conv_in.weight.grad.abs().sum() > 0


def test_dice_is_taken_on_the_predicted_clean_latent(task, monkeypatch):
    batch, decoded = default_collate([task.examples[0]]), []
    velocity = DDIMScheduler(**SCHEDULE).get_velocity(
        batch["latents"], batch["noise"], batch["timestep"]
    )
    decode = task._model.autoencoder.decode
    monkeypatch.setattr(
        task._model.autoencoder, "decode", lambda it: decoded.append(it) or decode(it)
    )
    losses = task.losses(lambda *_: velocity.repeat_interleave(2, dim=0), batch)
    assert losses["albedo"] == losses["emission"] == losses["consistency"] == 0
    torch.testing.assert_close(decoded[0], batch["latents"][0, 1])


def test_recolouring_swaps_the_references_and_the_targets_alike(sample_dataset, tmp_path):
    changes = {"recolour": True}
    run = train_briefly(sample_dataset, tmp_path, **changes)
    settings = brief_settings(**changes)
    model, assets = EmissionGen.from_pretrained(run), TrainingAssets(sample_dataset, settings)
    cache = LatentCache(run / "training/latents", model, settings)
    examples, orders = EmissionTask(model, assets, cache, settings).examples, set()
    channel_numbers = torch.arange(3).view(1, 3, 1, 1)
    for index in range(8):
        with patch(
            "glowkit.training.emissiongen.unet_task.reference_images", return_value=channel_numbers
        ):
            example = examples[index]
        order = example["references"].ravel().tolist()
        maps = read_maps(assets.at(index), settings.target_view_names, 32)
        wanted = model.autoencoder.encode(maps.targets()[0][:, order])
        gaps = (wanted - example["latents"][0, 0]).flatten(1).abs().amax(dim=1)
        assert gaps.min() < 0.01
        orders.add(tuple(order))
    assert len(orders) > 2
