"""Time and memory of `paper`-size training and sampling, with random weights and no downloads.

python benchmarks/paper_step.py DATASET [--set KEY=VALUE]...

It wants a GPU and a dataset at 512 px; one asset is enough.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from diffusers import AutoencoderKL
from transformers import Dinov2Config, Dinov2Model

import glowkit
from glowkit.models.autoencoders import PretrainedAutoencoder
from glowkit.models.config import UNetConfig
from glowkit.models.dino import Dino
from glowkit.models.painter import Painter
from glowkit.models.unet import DualBranchUNet
from glowkit.training.assets import TrainingAssets
from glowkit.training.emission_task import EmissionTask
from glowkit.training.latents import LatentStore
from glowkit.training.loop import Trainer
from glowkit.training.schedule import example_indices
from glowkit.training.settings import EmissionSettings
from glowkit.training.validation import compare, fixed_reference
from glowkit.training.workshop import Workshop


def random_painter(settings):
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[128, 256, 512, 512],
        layers_per_block=2,
    )
    giant = Dinov2Config(
        hidden_size=1536, num_hidden_layers=40, num_attention_heads=24, use_swiglu_ffn=True
    )
    unet = DualBranchUNet(UNetConfig(architecture=settings.network, usage=settings.usage))
    unet.freeze_pretrained_parts()
    unet.recompute_activations(settings.gradient_checkpointing)
    return Painter(unet, PretrainedAutoencoder(vae), Dino(Dinov2Model(giant)))


def report(name, work):
    """Each kind of work here ends by reading a result, which waits for the GPU."""
    has_gpu = torch.cuda.is_available()
    if has_gpu:
        torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    work()
    memory = f", {torch.cuda.max_memory_reserved() / 1e9:.1f} GB" if has_gpu else ""
    print(f"{name}: {time.perf_counter() - start:.2f} s{memory}", flush=True)


def train(painter, assets, settings, workshop):
    levels = len(settings.network.widths)
    store = LatentStore(workshop.scratch, painter.autoencoder, levels, settings)
    store.fill(assets, settings.steps * settings.batch_size, painter.autoencoder, workshop)
    task = EmissionTask(painter, assets, store, settings)
    trainer = Trainer(task, settings, workshop)
    indices = example_indices(range(settings.steps), trainer.parts, settings.batch_size)
    batches = workshop.load(task.examples, batch_sampler=indices)
    for step in range(settings.steps):
        report(f"training step {step + 1}", lambda step=step: trainer.step(step, batches))
    workshop.accelerator.free_memory()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    settings = EmissionSettings.load(None, ["steps=4", "split=all", *arguments.set])
    assets = TrainingAssets(glowkit.open_dataset(arguments.dataset), settings)

    with tempfile.TemporaryDirectory() as folder:
        workshop = Workshop(Path(folder), settings, progress=False)
        with workshop.device:
            painter = random_painter(settings)
        train(painter, assets, settings, workshop)
    painter.to()
    torch.cuda.empty_cache()
    asset = assets.at(0)
    for attempt in ("first", "second"):
        report(f"{attempt} sampling", lambda: compare(painter, asset, fixed_reference(asset)))


if __name__ == "__main__":
    main()
