"""Sampling, against the same network run plainly. The weights are random.

    python benchmarks/sampling.py [--compile] [--set KEY=VALUE]...

Plain is Paint's way: three guidance branches in one batch, eager, with the reference's features
kept but DINO's and the text's keys projected at each step.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch
from diffusers import UniPCMultistepScheduler
from paper_size import DEVICE, HAS_GPU, chosen_settings, random_model, timed

from glowkit.models.emissiongen.diffusion import SCHEDULE
from glowkit.models.emissiongen.predictor import sample
from glowkit.models.emissiongen.unet import Conditions
from glowkit.models.preprocessing import level_voxels


def thrice(tensor):
    return torch.cat([tensor] * 3)


def three_branches(unet, conditions):
    dino = conditions.dino
    branches = Conditions(
        geometry=thrice(conditions.geometry),
        voxels=[*map(thrice, conditions.voxels)],
        dino=torch.cat([0 * dino, 0 * dino, dino]),
        reference=thrice(conditions.reference),
        reference_scale=dino.new_tensor([0, 1, 1]),
    )
    for context in unet._contexts(branches):
        context.kv_cache = None
    return branches


@torch.no_grad()
def sample_plainly(unet, conditions, steps, guidance, seed):
    branches = three_branches(unet, conditions)
    _, views, channels, *size = conditions.geometry.shape
    shape = (1, 2, views, channels // 2, *size)
    latents = torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(DEVICE)
    scheduler = UniPCMultistepScheduler(**SCHEDULE)
    scheduler.set_timesteps(steps, DEVICE)
    for timestep in scheduler.timesteps:
        none, reference, both = unet(thrice(latents), timestep.expand(3), branches).float()
        velocity = none + guidance * (reference - none) + guidance * (both - reference)
        latents = scheduler.step(velocity.flatten(0, 1), timestep, latents.flatten(0, 2))[0]
        latents = latents.view(shape)
    return latents


def random_conditions(model, settings, device=DEVICE):
    side, views = settings.resolution, settings.views
    position = torch.rand(views, 3, 8, 8).repeat_interleave(side // 8, 2)
    position = position.repeat_interleave(side // 8, 3).to(device)
    voxels = level_voxels(position, position[:, :1], side // 8, len(settings.network.widths))
    geometry, dino, reference = (
        torch.randn(shape).to(device, model.precision)
        for shape in [(1, views, 8, side // 8, side // 8), (1, 257, 1536), (1, 4, *[side // 8] * 2)]
    )
    voxels = [level[None] for level in voxels]
    return Conditions(geometry=geometry, voxels=voxels, dino=dino, reference=reference)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--compile", action="store_true", default=HAS_GPU)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    settings = chosen_settings(arguments.set)
    model = random_model(settings).to()
    torch.cuda.empty_cache()
    conditions = random_conditions(model, settings)

    def measure(name, sampler, plain=None):
        def run(steps):
            return sampler(model.unet, replace(conditions, contexts=[]), steps, 3.0, 0)

        with timed() as first:
            run(2)
        with timed() as taken:
            latents = run(settings.sampling_steps)
        line = f"{name:9}{taken.seconds:6.2f} s after a warm-up of {first.seconds:.0f} s"
        if plain:
            error = float((latents - plain[0]).norm() / plain[0].norm())
            line += f": {plain[1] / taken.seconds:.2f}x, relative difference {error:.1e}"
        print(line, flush=True)
        torch.cuda.empty_cache()
        return latents, taken.seconds

    def measure_generate(name):
        maps = np.random.default_rng(0).random((settings.views, *[settings.resolution] * 2, 4), "f")
        for steps in (1, None):
            with timed() as taken:
                model.generate(maps[..., :3], maps[..., 1:], maps[..., 0], maps[0], steps=steps)
        print(f"{name:9}{taken.seconds:6.2f} s for all of generate{taken.memory}", flush=True)

    plain = measure("plain", sample_plainly)
    measure("eager", sample, plain)
    measure_generate("eager")
    if arguments.compile:
        model.compile()
        measure("compiled", sample, plain)
        measure_generate("compiled")


if __name__ == "__main__":
    main()
