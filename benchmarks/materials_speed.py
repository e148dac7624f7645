"""Time `glowkit materials` on a generated mesh with a 2048 px texture.

    python benchmarks/materials_speed.py [--faces N --size PIXELS] [--gpu]

Without --gpu, everything but the network. With it, the whole command once the model is loaded,
with a network of the `paper` size and random weights.
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image
from texture import write_knot

from glowkit.inference.materials.material_pipeline import MaterialPipeline
from glowkit.inference.settings import MaterialSettings
from glowkit.manifests.labels import MIO


class BrightnessSegmenter:
    """Stands in for the network of the `paper` size."""

    labels, resolution = MIO, 1024

    def votes(self, picture, side, metaclass):
        step = len(picture) // side
        classes = (picture[::step, ::step, 0] * (len(MIO.classes) - 1)).astype(int)
        return np.eye(len(MIO.classes), dtype=np.float32)[classes]


def paper_segmenter():
    import torch
    from transformers import SamVisionConfig, SamVisionModel

    from glowkit.models.config import SegmenterConfig
    from glowkit.models.segmenter.network import SegmenterHead, SegmenterNetwork
    from glowkit.models.segmenter.predictor import Segmenter

    if not torch.cuda.is_available():
        sys.exit("Not run: there is no GPU here.")
    sam = SamVisionModel(SamVisionConfig(initializer_range=0.02))  # ViT-B
    head = SegmenterHead(SegmenterConfig(sam_width=sam.config.hidden_size, labels=MIO))
    segmenter = Segmenter(SegmenterNetwork(sam, head).eval().cuda())
    segmenter.votes(np.ones((768, 768, 3), np.float32), 256)  # Loads the kernels.
    return segmenter


def write_textured_knot(path, faces):
    write_knot(path, faces)
    mesh, random = trimesh.load_mesh(path, process=False), np.random.default_rng(0)
    blocks = random.integers(0, 220, (32, 32, 3)).repeat(64, axis=0).repeat(64, axis=1)
    texture = Image.fromarray((blocks + random.integers(0, 30, blocks.shape)).astype(np.uint8))
    mesh.visual.material = trimesh.visual.material.PBRMaterial(baseColorTexture=texture)
    mesh.export(path)


def measure(segmenter, faces, size):
    with tempfile.TemporaryDirectory() as folder:
        write_textured_knot(mesh := Path(folder, "knot.glb"), faces)
        wall, cpu = time.perf_counter(), time.process_time()
        segmented = MaterialPipeline(segmenter)(mesh, MaterialSettings(texture_size=size))
        segmented.save(Path(folder, "out.glb"))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert segmented.prepared.uv_fault is None
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{faces:,} faces, {size} px: {wall:.1f} s, {cpu:.1f} CPU-s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faces", type=int, default=100_000)
    parser.add_argument("--size", type=int, default=2048)
    parser.add_argument("--gpu", action="store_true", help="Include the network.")
    arguments = parser.parse_args()
    chosen = paper_segmenter() if arguments.gpu else BrightnessSegmenter()
    measure(chosen, arguments.faces, arguments.size)
