"""A training step, against a plain one with the same trainable weights. The weights are random.

    python benchmarks/training.py DATASET [--compile] [--set KEY=VALUE]...

The plain step encodes all 26 images of an example, and decodes its target for the segmentation
loss. Both run DINO. Each way is timed with activations recomputed, as by default, and then kept.
One asset is enough for DATASET: at 512 px with a GPU, and at 128 px without.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from paper_size import HAS_GPU, chosen_settings, random_model, timed

import glowkit
from glowkit.models.preprocessing import level_voxels
from glowkit.training.context import TrainContext
from glowkit.training.data import TrainingAssets
from glowkit.training.emissiongen.targets import LatentCache, Maps, read_maps
from glowkit.training.emissiongen.unet_task import EmissionTask
from glowkit.training.loop import Trainer, example_indices

STEPS = 2  # after one that warms up


class MapStore:
    """Gives an example its images, in the place of their latents."""

    def __init__(self, settings):
        self._settings = settings

    def read(self, asset, views, order):
        settings, side = self._settings, self._settings.resolution // 8
        maps = read_maps(asset, [settings.target_view_names[at] for at in views], side * 8)
        return {
            "maps": tuple(maps),
            "latents": torch.empty(2, len(views), 4, side, side),
            "voxels": level_voxels(maps.position, maps.coverage, side, 4),
            "on_object": maps.coverage[:, 0] > 0,
        }


class PlainTask(EmissionTask):
    def losses(self, network, batch):
        vae, count = self._model.autoencoder, len(batch["timestep"])
        maps = Maps(*(images.flatten(0, 1) for images in batch["maps"]))
        with torch.no_grad():
            latents = torch.stack([vae.encode(images) for images in maps.targets()], 1)
            encoded = {
                "geometry": self._model.encode_geometry(maps.normal, maps.position, maps.coverage)[
                    0
                ],
                "brightest": vae.decode(latents[:, 1]).amax(dim=1),
                "latents": latents,
            }
        batch |= {name: it.float().unflatten(0, (count, -1)) for name, it in encoded.items()}
        batch["latents"] = batch["latents"].transpose(1, 2)
        return super().losses(network, batch)


def measure(name, task, settings, context, plain=None):
    context.accelerator.free_memory()
    trainer, waits = Trainer(task, settings, context), []
    indices = example_indices(range(STEPS + 1), trainer.parts, settings.batch_size)

    def watched(batches):
        while True:
            start = time.perf_counter()
            batch = next(batches)
            waits.append(time.perf_counter() - start)
            yield batch

    batches = watched(context.load(task.examples, batch_sampler=indices))
    try:
        with timed() as first:
            losses = trainer.step(0, batches)
        waits.clear()
        with timed() as taken:
            for step in range(STEPS):
                trainer.step(step + 1, batches)
    except torch.OutOfMemoryError:
        print(f"{name:9}does not fit in the GPU's memory", flush=True)
        return None
    finally:
        trainer.optimiser.zero_grad()
        del trainer
    rate, loss = STEPS * settings.batch_size / taken.seconds, losses["albedo"] + losses["emission"]
    line = f"{name:9}{rate:6.3f} examples a second after a warm-up of {first.seconds:.0f} s"
    line += f"{taken.memory}, first velocity loss {loss:.4f}"
    if HAS_GPU:
        line += f", {sum(waits) / taken.seconds:.1%} spent waiting for data"
    print(line + (f": {rate / plain:.2f}x" if plain else ""), flush=True)
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    parser.add_argument("--compile", action="store_true", default=HAS_GPU)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    # So slow a rate that every way starts from the same weights.
    settings = chosen_settings(["learning_rate=1e-20", *arguments.set])
    assets = TrainingAssets(glowkit.open_dataset(arguments.dataset), settings)
    model = random_model(settings)
    model.unet.freeze_pretrained_parts()
    with tempfile.TemporaryDirectory() as folder:
        context = TrainContext(Path(folder), settings, progress=False)
        plain_task = PlainTask(model, assets, MapStore(settings), settings)
        store = LatentCache(context.scratch, model, settings)
        store.fill(assets, (STEPS + 1) * settings.batch_size, model, context)
        task = EmissionTask(model, assets, store, settings)
        plain = None
        for recomputes in (True, False):
            print(f"gradient_checkpointing={str(recomputes).lower()}", flush=True)
            model.recompute_activations(recomputes)
            with torch.compiler.set_stance("force_eager"):
                rate = measure("plain", plain_task, settings, context, plain)
                plain = plain or rate
                measure("eager", task, settings, context, plain)
            if arguments.compile:
                model.compile()
                measure("compiled", task, settings, context, plain)


if __name__ == "__main__":
    main()
