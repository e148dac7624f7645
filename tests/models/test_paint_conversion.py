import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support.paint_files import formula_weights, paint_shapes

from glowkit import GlowkitError
from glowkit.models.emissiongen.hunyuan import convert_paint, load_paint_unet
from glowkit.models.emissiongen.predictor import without_picture
from glowkit.models.emissiongen.unet import Conditions
from glowkit.models.preprocessing import voxel_indices

PARITY = dict(np.load(Path(__file__).parents[1] / "data/parity.npz"))
REDUCED = json.loads(str(PARITY.pop("unet_config")))


@pytest.fixture
def full_size():
    """Paint differs from the reduced network of the parity file only in these sizes."""
    config = REDUCED | {
        "block_out_channels": [320, 640, 1280, 1280],
        "attention_head_dim": [5, 10, 20, 20],
        "layers_per_block": 2,
    }
    shapes = paint_shapes(config)
    return config, {key: torch.empty(shape, device="meta") for key, shape in shapes.items()}


def test_the_derived_layout_is_the_real_checkpoints(full_size, shared):
    config, weights = full_size
    assert config == json.loads((shared / "paint/unet-config.json").read_text())
    shapes = json.loads((shared / "paint/unet-keys.json").read_text())
    assert {key: list(tensor.shape) for key, tensor in weights.items()} == shapes


def test_conversion_consumes_every_key_at_full_size(full_size):
    config, weights = full_size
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
def test_paint_parity():
    """The known outputs are those of Tencent's own UNet, on weights that follow a formula."""
    known = {key: torch.from_numpy(array) for key, array in PARITY.items()}
    unet = convert_paint(REDUCED, formula_weights(paint_shapes(REDUCED)))

    grids = (16, 8, 4, 2)
    voxels = [voxel_indices(known["position_maps"] / 255, grid) for grid in grids]
    for grid, ours in zip(grids, voxels, strict=True):
        assert torch.equal(ours.flatten(1, 2), known[f"voxel_indices_{grid}"])

    geometry = torch.cat([known["normal_latents"], known["position_latents"]], dim=2)
    full = Conditions(
        geometry=geometry,
        voxels=voxels,
        dino=known["dino"],
        reference=known["reference_latent"][:, 0],
    )
    dropped = replace(full, dino=0 * full.dino, reference_scale=torch.zeros(1), contexts=[])
    skipped = without_picture(full)
    for conditions, name in [
        (full, "velocity"),
        (full, "velocity"),  # This call uses the KV cache that the first one filled.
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
