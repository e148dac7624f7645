"""Fetches Tencent's Hunyuan3D-2.1 Paint, and converts its checkpoint to glowkit's UNet."""

import json
import logging
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from torch import Tensor

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.models.checkpoints import fetching
from glowkit.models.config import Architecture, UNetConfig, Usage
from glowkit.models.emissiongen.encoders import PretrainedAutoencoder
from glowkit.models.emissiongen.unet import DualBranchUNet

LICENCE_NOTICE = (
    "Hunyuan3D-2.1 Paint, and any model trained from it, is under the Tencent Hunyuan 3D 2.1 "
    "Community License, not glowkit's. Neither it nor its outputs may be used in the EU, the UK "
    "or South Korea, or to improve other AI models, and services with over a million monthly "
    "users need Tencent's permission. Read the licence before you use or share the result."
)
_SUBFOLDER = "hunyuan3d-paintpbr-v2-1"
_FILES = ("config.json", "diffusion_pytorch_model.bin")

# These apply in order. The reference UNet has one self-attention, and the generator has two.
_RENAMES = [
    (r"^unet\.learned_text_clip_ref", "reference_text"),
    (r"^unet\.image_proj_model_dino\.proj", "dino_projection"),
    (r"^unet\.image_proj_model_dino\.norm", "dino_norm"),
    (r"^unet\.", "generator."),
    (r"^unet_dual\.", "reader."),
    (r"(down|up)_blocks\.(\d+)\.(?:down|up)samplers\.0", r"\1samplers.\2"),
    (r"(down|up)_blocks", r"\1"),
    (r"mid_block", "middle"),
    (r"resnets\.(\d+)", r"\1.resnet"),
    (r"attentions\.(\d+)", r"\1.block"),
    (r"block\.norm\.", "block.norm_in."),
    (r"block\.proj_", "block.project_"),
    (r"transformer_blocks\.0\.(transformer\.)?", ""),
    (r"\.ff\.", ".feed_forward."),
    (r"attn1\.processor\.(\w+)_mr", r"own.1.\1"),
    (r"^(generator.*)attn1", r"\1own.0"),
    (r"attn1", "own"),
    (r"attn2", "text"),
    (r"attn_refview\.processor\.to_v_mr", "reference.values.1"),
    (r"attn_refview\.processor\.to_out_mr\.0", "reference.outs.1"),
    (r"attn_refview\.to_v", "reference.values.0"),
    (r"attn_refview\.to_out\.0", "reference.outs.0"),
    (r"attn_refview", "reference"),
    (r"attn_(multiview|dino)", r"\1"),
    (r"to_q", "query"),
    (r"to_k", "key"),
    (r"to_v", "value"),
    (r"to_out\.0", "out"),
]


def convert_paint(
    unet_config: Mapping[str, Any], weights: Mapping[str, Tensor], usage: Usage | None = None
) -> DualBranchUNet:
    """Builds a UNet from Paint's `unet/config.json` and weights. Every tensor must be used."""
    converted = {_renamed(key): tensor for key, tensor in weights.items()}
    texts = [converted.pop(f"generator.learned_text_clip_{name}") for name in ("albedo", "mr")]
    converted["material_text"] = torch.stack(texts)
    widths, projection = unet_config["block_out_channels"], converted["dino_projection.weight"]
    text_tokens, context_width = texts[0].shape
    architecture = Architecture(
        widths=widths,
        attention_levels=tuple(
            level for level, kind in enumerate(unet_config["down_block_types"]) if "Attn" in kind
        ),
        layers=unet_config["layers_per_block"],
        head_size=widths[0] // unet_config["attention_head_dim"][0],  # These are head counts.
        norm_groups=unet_config["norm_num_groups"],
        context_width=context_width,
        text_tokens=text_tokens,
        tokens_per_dino_feature=len(projection) // context_width,
    )
    for first in [key for key in converted if key.endswith("reference.values.0.weight")]:
        # Paint joins the two projections and cuts the result into heads of twice the size, half
        # of each for a material. So neither of its matrices belongs to one material.
        second = first.replace("values.0", "values.1")
        joined = torch.cat([converted[first], converted[second]])
        halves = joined.unflatten(0, (-1, 2, architecture.head_size)).unbind(1)
        converted[first], converted[second] = (half.flatten(0, 1).clone() for half in halves)
    config = UNetConfig(
        architecture=architecture,
        usage=usage or Usage(),
        latent_channels=unet_config["out_channels"],
        dino_width=projection.shape[1],
        is_from_paint=True,
    )
    with torch.device("meta"):
        unet = DualBranchUNet(config)
    unet.load_state_dict(converted, assign=True)
    return unet


def find_paint(name_or_folder: str | Path) -> Path:
    """The folder that holds `unet` and `vae`. A download fetches none of Paint's code."""
    tell_licence()
    folder = files.expanded(name_or_folder)
    if not folder.is_dir():
        wanted = [f"{_SUBFOLDER}/{part}/{name}" for part in ("unet", "vae") for name in _FILES]
        with fetching(name_or_folder):
            folder = Path(snapshot_download(str(name_or_folder), allow_patterns=wanted))
    return folder / _SUBFOLDER if (folder / _SUBFOLDER).is_dir() else folder


def load_paint_unet(folder: Path, usage: Usage | None = None) -> DualBranchUNet:
    config, weights = (folder / "unet" / name for name in _FILES)
    try:
        tensors = torch.load(weights, map_location="cpu", weights_only=True, mmap=True)
        return convert_paint(json.loads(config.read_bytes()), tensors, usage)
    except pickle.UnpicklingError as error:
        raise GlowkitError(f"{weights} holds more than tensors, so it is not loaded") from error
    except (OSError, LookupError, RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise GlowkitError(f"{folder} is not a Hunyuan3D-2.1 Paint checkpoint: {cause}") from error


def load_paint_vae(folder: Path) -> PretrainedAutoencoder:
    return PretrainedAutoencoder.load(folder / "vae", is_pickled=True)


def tell_licence() -> None:
    logging.getLogger("glowkit").warning(LICENCE_NOTICE)


def _renamed(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key
