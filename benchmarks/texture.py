"""Time everything in `glowkit texture` but the network, on a generated mesh.

    python benchmarks/texture.py [--faces N --size PIXELS [--bare]]

Without options, it runs a series of sizes, each in a process of its own.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

from glowkit.assets.load import load_scene
from glowkit.geometry.surface import Surface
from glowkit.inference.prepared_mesh import new_uv
from glowkit.inference.settings import TextureSettings
from glowkit.inference.texturing.texture_pipeline import TexturePipeline

SERIES = [
    "--faces 100000 --size 1024",
    "--faces 100000 --size 2048",
    "--faces 100000 --size 4096",
    "--faces 400000 --size 2048",
    "--faces 125000 --size 2048 --bare",
    "--faces 500000 --size 2048 --bare",
]


class StripeModel:
    """Stands in for the network. Its grain makes the PNGs as slow to compress as real ones."""

    resolution = 512

    def generate(self, normal, position, mask, picture, **sampling):
        grain = np.random.default_rng(0).random(position.shape, np.float32)
        stripes = np.sin(60 * position[..., :1]) > 0.8
        return {"albedo": 0.8 * position + 0.2 * grain, "emission": stripes * normal}

    def estimate_strength(self, picture):
        return 2.0


def write_knot(path, faces):
    """A ribbed trefoil knot, which hides some of itself. Its UVs fill the whole square."""
    around = round((faces / 16) ** 0.5)
    along = -(-faces // (2 * around))
    u, v = np.meshgrid(np.linspace(0, 1, along + 1), np.linspace(0, 1, around + 1), indexing="ij")
    t, turn = 2 * np.pi * u[..., None], 2 * np.pi * v[..., None]
    outward = np.dstack([np.cos(2 * t), np.sin(2 * t), 0 * t])
    radius = 0.7 + 0.05 * np.sin(60 * t) * np.sin(7 * turn)
    across = 2 + np.cos(3 * t) + radius * np.cos(turn)
    vertices = across * outward + (np.sin(3 * t) + radius * np.sin(turn)) * [0, 0, 1]
    first = np.arange(u.size).reshape(u.shape)[:-1, :-1].reshape(-1, 1)
    triangles = first + np.array([0, around + 1, 1, 1, around + 1, around + 2])
    visual = trimesh.visual.TextureVisuals(np.dstack([u, v]).reshape(-1, 2))
    mesh = trimesh.Trimesh(
        vertices.reshape(-1, 3), triangles.reshape(-1, 3), visual=visual, process=False
    )
    mesh.export(path)


def measure(faces, size, bare):
    with tempfile.TemporaryDirectory() as folder:
        mesh = Path(folder, "knot.glb")
        write_knot(mesh, faces)
        wall, cpu = time.perf_counter(), time.process_time()
        if bare:
            new_uv(Surface.frame(load_scene(mesh).mesh), size)
            work = "load and unwrap"
        else:
            settings = TextureSettings(texture_size=size)
            textured = TexturePipeline(StripeModel())(mesh, np.ones((512, 512, 4)), settings)
            textured.save(Path(folder, "out.glb"))
            assert textured.prepared.uv_fault is None
            work = f"load, bake {len(textured.record['views'])} views and export"
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{faces:,} faces, {size} px, {work}: {wall:.1f} s, {cpu:.1f} CPU-s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faces", type=int)
    parser.add_argument("--size", type=int, default=2048)
    parser.add_argument("--bare", action="store_true", help="Time unwrapping instead.")
    arguments = parser.parse_args()
    if arguments.faces:
        measure(arguments.faces, arguments.size, arguments.bare)
    else:
        for options in SERIES:
            subprocess.run([sys.executable, __file__, *options.split()], check=True)
