"""The arithmetic of sampling and of training at `paper` size, ours and plain. It needs no GPU.

python benchmarks/flops.py DATASET    # at 512 px; one asset is enough
"""

import sys
from dataclasses import replace

import torch
from accelerate.utils import send_to_device
from paper_size import random_model
from sampling import random_conditions, three_branches
from torch.utils.data import default_collate
from torch.utils.flop_counter import FlopCounterMode
from training import MapStore, PlainTask

import glowkit
from glowkit.models.emissiongen.predictor import without_picture
from glowkit.training.data import TrainingAssets
from glowkit.training.emissiongen.unet_task import EmissionTask
from glowkit.training.settings import EmissionSettings

META = torch.device("meta")


def teraflops(work):
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops() / 1e12


def main():
    settings = EmissionSettings(split="all")
    model = random_model(settings, META, is_reduced=False)
    unet, conditions = (
        model.unet.requires_grad_(False),
        random_conditions(model, settings, META),
    )
    noisy, step = torch.empty(3, 2, 6, 4, 64, 64, device=META), torch.zeros(3, dtype=int).to(META)
    with torch.no_grad():
        branches = three_branches(unet, replace(conditions, contexts=[]))
        both = conditions, without_picture(conditions)
        plain = teraflops(lambda: unet(noisy, step, branches))
        *_, ours = (
            teraflops(lambda: [unet(noisy[:1], step[:1], each) for each in both]) for _ in range(2)
        )
    print(f"A sampling step: {plain:.1f} TFLOP plain, {ours:.1f} ours, {plain / ours:.2f}x")

    unet.requires_grad_().freeze_pretrained_parts()
    model.recompute_activations(settings.gradient_checkpointing)
    given = model, TrainingAssets(glowkit.open_dataset(sys.argv[1]), settings)
    tasks = [kind(*given, MapStore(settings), settings) for kind in (PlainTask, EmissionTask)]
    # The plain task adds the latents to this batch, which is then as ours would be read.
    batch = send_to_device(default_collate([tasks[0].examples[0]]), META)
    plain, ours = (
        teraflops(lambda it=it: it.losses(unet, batch)["loss"].backward()) for it in tasks
    )
    print(f"A training example: {plain:.0f} TFLOP plain, {ours:.0f} ours, {plain / ours:.2f}x")


if __name__ == "__main__":
    main()
