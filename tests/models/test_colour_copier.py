from dataclasses import replace

import pytest
import torch
from support.training_tools import brief_settings

from glowkit import GlowkitError
from glowkit.models.config import UNetConfig
from glowkit.models.emissiongen.unet import ColourCopier, Conditions, DualBranchUNet


def two_tone(count):
    """Pictures with a colour for each half, and views that swap the halves for one material."""
    picture = torch.randn(count, 3, 2, 1).repeat_interleave(2, dim=2).expand(-1, -1, -1, 4)
    is_upper = (torch.arange(4) < 2).float()[:, None].expand(4, 4)
    sides = torch.stack([is_upper, 1 - is_upper])
    features = torch.stack([sides, sides.flip(0)])[None, :, None].expand(count, -1, -1, -1, -1, -1)
    return features, picture, torch.stack([picture, picture.flip(2)], dim=1)[:, :, None]


def test_it_soon_learns_where_to_find_colours_that_it_has_never_seen():
    torch.manual_seed(0)
    copier = ColourCopier(feature_width=2, channels=3)
    optimiser = torch.optim.Adam(copier.parameters(), 3e-3)
    for _ in range(100):
        features, picture, views = two_tone(8)
        optimiser.zero_grad()
        (copier(features, picture) - views).square().mean().backward()
        optimiser.step()
    features, picture, views = two_tone(100)
    # Each picture's mean colour would score 0.5.
    assert (copier(features, picture) - views).square().mean() < 0.02


@torch.no_grad()
def test_a_dropped_reference_gives_no_colours():
    torch.manual_seed(0)
    shape = brief_settings(network={"copies_colours": True}).network
    unet = DualBranchUNet(UNetConfig(architecture=shape, latent_channels=4, dino_width=8))
    voxels = [torch.zeros(2, 2, tokens, 3) for tokens in (16, 4)]
    given = Conditions(
        geometry=torch.randn(2, 2, 8, 4, 4),
        voxels=voxels,
        dino=torch.randn(2, 1, 8),
        reference=torch.randn(2, 4, 4, 4),
    )
    noisy, timesteps = torch.randn(2, 2, 2, 4, 4, 4), torch.tensor([999, 500])
    kept, absent, second_dropped = (
        unet(noisy, timesteps, replace(given, contexts=[], **changes))
        for changes in ({}, {"reference": None}, {"reference_scale": torch.tensor([1.0, 0])})
    )
    torch.testing.assert_close(second_dropped, torch.stack([kept[0], absent[1]]))
    assert not torch.allclose(kept, absent, atol=0.1)


def test_a_network_that_gives_velocities_cannot_copy():
    with pytest.raises(GlowkitError, match="copies_colours needs outputs_clean"):
        brief_settings(network={"copies_colours": True, "outputs_clean": False})
