"""Trains `small` on a few assets and a re-textured copy of the first, and scores it on them.

python benchmarks/small_learns.py OUT FIRST.glb OTHER... [--set KEY=VALUE]...
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
import trimesh
from PIL import Image

import glowkit
from glowkit.core.settings import read_values
from glowkit.imaging.sheets import contact_sheet
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.models.preprocessing import channels_last
from glowkit.training.emissiongen.unet_task import generate_and_score

SEEDS = range(5)


def write_retextured(source, target):
    """The same mesh in other colours, glowing in orange stripes."""
    scene = trimesh.load_scene(source)
    for material in {part.visual.material for part in scene.geometry.values()}:
        base = np.asarray(material.baseColorTexture.convert("RGB"))
        stripes = np.zeros_like(base)
        stripes[np.linspace(0, 5, len(base), endpoint=False) % 1 < 0.15] = 255, 120, 0
        material.baseColorTexture = Image.fromarray((base * [0.3, 0.7, 0.2]).astype(np.uint8))
        material.emissiveTexture = Image.fromarray(stripes)
    scene.export(target)


def score(model, asset, pictured):
    """Averages over several references of `pictured`, each with other noise."""
    runs = [generate_and_score(model, asset, pictured, seed) for seed in SEEDS]
    values = {name: [scores[name] for scores, _ in runs] for name in runs[0][0]}
    cells = (f"{name} {np.mean(it):.2f} (lowest {min(it):.2f})" for name, it in values.items())
    return runs[0][1], "  ".join(cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("assets", type=Path, nargs="+")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()

    out, copy = arguments.out, arguments.out / "retextured.glb"
    out.mkdir(parents=True, exist_ok=True)
    write_retextured(arguments.assets[0], copy)
    sources = [path.resolve() for path in [*arguments.assets, copy]]
    dataset = glowkit.curate(sources, out / "dataset", {"render": {"resolution": 64}})
    by_uri = {asset.record["source_uri"]: asset for asset in dataset.values()}
    *real, retextured = (by_uri[str(path)] for path in sources)

    before = os.times()
    settings = read_values(None, ["split=all", *arguments.set])
    checkpoint = glowkit.train("emission", dataset, out / "checkpoint", "small", settings)
    spent = np.subtract(os.times(), before)
    print(f"training: {spent[:4].sum() / 60:.1f} CPU-minutes, {spent[4] / 60:.1f} minutes")

    model = EmissionGen.from_pretrained(checkpoint)
    shown = []
    for path, asset in zip(sources, real, strict=False):
        rows, line = score(model, asset, asset)
        shown.append(rows)
        print(f"{path.parent.name}/{path.name}: {line}")
    contact_sheet(channels_last(torch.cat(shown))).save(out / "real.png")

    textures = {"original": real[0], "retextured": retextured}
    shown = []
    for pictured_name, pictured in textures.items():
        for true_name, true in textures.items():
            rows, line = score(model, true, pictured)
            print(f"shown the {pictured_name}, against the {true_name}: {line}")
            if true is pictured:
                shown.append(rows)
    contact_sheet(channels_last(torch.cat(shown))).save(out / "two-textures.png")


if __name__ == "__main__":
    main()
