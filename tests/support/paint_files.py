"""Checkpoints in Paint's layout, whose weights follow a formula."""

import json
import re
import zlib

import numpy as np
import torch
from diffusers import UNet2DConditionModel


def paint_shapes(unet_config, dino_width=1536):
    """Each key of Paint's layout at this size, built on diffusers' stock UNet."""
    with torch.device("meta"):
        stock = UNet2DConditionModel.from_config(unet_config).state_dict()
    context = unet_config["cross_attention_dim"]
    shapes = {f"unet.learned_text_clip_{name}": (77, context) for name in ("albedo", "mr", "ref")}
    dino = "unet.image_proj_model_dino"
    shapes |= {
        f"{dino}.proj.weight": (4 * context, dino_width),
        f"{dino}.proj.bias": (4 * context,),
    }
    shapes |= {f"{dino}.norm.weight": (context,), f"{dino}.norm.bias": (context,)}
    for key, tensor in stock.items():
        nested = key.replace("transformer_blocks.0.", "transformer_blocks.0.transformer.")
        keys = [f"unet.{nested}", f"unet_dual.{nested}"]
        if found := re.fullmatch(r"(.*)\.attn1\.(to_[a-z]+)(.*)", key):
            block, part, rest = found.groups()
            keys += [f"unet.{block}.transformer.attn1.processor.{part}_mr{rest}"]
            keys += [f"unet.{block}.attn_{name}.{part}{rest}" for name in ("multiview", "refview")]
            if part in ("to_v", "to_out"):
                keys += [f"unet.{block}.attn_refview.processor.{part}_mr{rest}"]
        if ".attn2." in key:
            keys += ["unet." + key.replace("attn2", "attn_dino")]
        shapes |= dict.fromkeys(keys, tuple(tensor.shape))
    shapes["unet.conv_in.weight"] = (unet_config["block_out_channels"][0], 12, 3, 3)
    return shapes


def formula_weights(shapes):
    def weight(key, shape):
        normal = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
        normal = torch.from_numpy(normal.astype(np.float32))
        if key.endswith(".bias"):
            return 0.02 * normal
        if len(shape) == 1:
            return 1 + 0.1 * normal
        return normal if "learned_text" in key else normal / np.prod(shape[1:]) ** 0.5

    return {key: weight(key, shape) for key, shape in shapes.items()}


def write_paint(root, vae, dino_width):
    """A miniature of the Hub's repository, pickled in half precision as the original is."""
    folder = root / "hunyuan3d-paintpbr-v2-1"
    config = {
        "attention_head_dim": [2, 2],
        "block_out_channels": [32, 32],
        "cross_attention_dim": 16,
        "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
        "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
        "layers_per_block": 1,
        "norm_num_groups": 8,
        "out_channels": 4,
        "use_linear_projection": True,
    }
    weights = formula_weights(paint_shapes(config, dino_width))
    (folder / "unet").mkdir(parents=True)
    (folder / "unet/config.json").write_text(json.dumps(config))
    halves = {key: tensor.half() for key, tensor in weights.items()}
    torch.save(halves, folder / "unet/diffusion_pytorch_model.bin")
    vae.save_config(folder / "vae")
    torch.save(vae.state_dict(), folder / "vae/diffusion_pytorch_model.bin")
    return root
