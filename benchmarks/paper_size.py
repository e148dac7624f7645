"""What the sampling and training benchmarks share: networks of random weights, and a clock."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from diffusers import AutoencoderKL
from transformers import Dinov2Config, Dinov2Model

from glowkit.models.config import UNetConfig
from glowkit.models.emissiongen.encoders import Dino, PretrainedAutoencoder
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.models.emissiongen.unet import DualBranchUNet
from glowkit.training.settings import EmissionSettings

HAS_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if HAS_GPU else "cpu")
# Without a GPU, a fifth of each width and a quarter of the side.
_REDUCED = ["resolution=128", "network.widths=64,128,256,256", "network.context_width=256"]
_REDUCED += ["batch_size=1", "workers=0"]


def chosen_settings(overrides):
    size = "`paper` size, on " + torch.cuda.get_device_name() if HAS_GPU else "reduced, in CPU time"
    print(f"{size}; torch {torch.__version__}", flush=True)
    return EmissionSettings.load(None, ["split=all", *([] if HAS_GPU else _REDUCED), *overrides])


def random_model(settings, device=DEVICE, is_reduced=not HAS_GPU):
    torch.manual_seed(0)
    shrink = 5 if is_reduced else 1
    with device:
        vae = AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * 4,
            up_block_types=["UpDecoderBlock2D"] * 4,
            block_out_channels=[width // shrink for width in (128, 256, 512, 512)],
            norm_num_groups=1 if is_reduced else 32,
            layers_per_block=2,
        )
        giant = Dinov2Config(
            hidden_size=1536,
            num_hidden_layers=1 if is_reduced else 40,
            num_attention_heads=24,
            use_swiglu_ffn=True,
        )
        unet = DualBranchUNet(UNetConfig(architecture=settings.network, usage=settings.usage))
        return EmissionGen(unet, PretrainedAutoencoder(vae), Dino(Dinov2Model(giant)))


@contextmanager
def timed():
    """Gives `seconds`, of the wall with a GPU and else of the CPU, and `memory` as text."""
    clock, taken = time.perf_counter if HAS_GPU else time.process_time, SimpleNamespace(memory="")
    if HAS_GPU:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    start = clock()
    yield taken
    if HAS_GPU:
        torch.cuda.synchronize()
        taken.memory = f", {torch.cuda.max_memory_reserved() / 1e9:.1f} GB"
    taken.seconds = clock() - start
