import json
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.paint_files import formula_weights, paint_shapes

from glowkit import GlowkitError
from glowkit.models.emissiongen.hunyuan import convert_paint, load_paint_unet
from glowkit.models.emissiongen.unet import Conditions
from glowkit.models.preprocessing import voxel_indices


@pytest.fixture
def full_size(shared):
    config = json.loads((shared / "paint/unet-config.json").read_text())
    shapes = json.loads((shared / "paint/unet-keys.json").read_text())
    return config, {key: torch.empty(shape, device="meta") for key, shape in shapes.items()}


def test_conversion_consumes_every_key_at_full_size(full_size):
    config, weights = full_size
    assert paint_shapes(config) == {key: tensor.shape for key, tensor in weights.items()}
    unet = convert_paint(config, weights)
    assert sum(weight.numel() for weight in unet.parameters()) == 1_962_246_472
    unet.freeze_pretrained_parts()
    trained = (weight for weight in unet.parameters() if weight.requires_grad)
    assert sum(weight.numel() for weight in trained) == 1_046_761_668


def test_a_stray_or_missing_tensor_is_refused(full_size):
    config, weights = full_size
    with pytest.raises(RuntimeError, match="Unexpected"):
        convert_paint(config, weights | {"unet.stray": torch.empty(1, device="meta")})
    del weights["unet_dual.conv_out.bias"]
    with pytest.raises(RuntimeError, match="Missing"):
        convert_paint(config, weights)


@torch.no_grad()
def test_paint_parity(shared):
    file = np.load(shared / "paint/parity.npz")
    config = json.loads(str(file["unet_config"]))
    known = {key: torch.from_numpy(file[key]) for key in file if key != "unet_config"}
    unet = convert_paint(config, formula_weights(paint_shapes(config)))

    grids = (16, 8, 4, 2)
    voxels = [voxel_indices(known["position_maps"] / 255, grid) for grid in grids]
    for grid, ours in zip(grids, voxels, strict=True):
        assert torch.equal(ours.flatten(1, 2), known[f"voxel_indices_{grid}"])

    geometry = torch.cat([known["normal_latents"], known["position_latents"]], dim=2)
    full = Conditions(geometry, voxels, known["dino"], known["reference_latent"][:, 0])
    dropped = replace(full, dino=0 * full.dino, reference_scale=torch.zeros(1), contexts=[])
    skipped = Conditions(geometry, voxels, 0 * full.dino[:, :1], None)
    for conditions, name in [
        (full, "velocity"),
        (full, "velocity"),  # Now from what the first call left.
        (dropped, "velocity_unconditional"),
        (skipped, "velocity_unconditional"),
    ]:
        velocity = unet(known["noisy"], known["timestep"][None], conditions)
        torch.testing.assert_close(velocity, known[name], atol=1e-4, rtol=0)


class Payload:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_pickled_code_is_not_run(tmp_path):
    (tmp_path / "unet").mkdir()
    torch.save({"a": Payload(tmp_path / "ran")}, tmp_path / "unet/diffusion_pytorch_model.bin")
    with pytest.raises(GlowkitError, match="more than tensors"):
        load_paint_unet(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_another_folder_is_not_paint(tmp_path):
    with pytest.raises(GlowkitError, match=r"not a Hunyuan3D-2\.1 Paint checkpoint"):
        load_paint_unet(tmp_path)
