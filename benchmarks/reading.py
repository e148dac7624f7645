"""Times `glowkit --help`, opening a dataset of the paper's size, references and torch examples."""

import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from glowkit import TorchDataset, open_dataset
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.manifests.manifest import read_shard_index
from glowkit.manifests.reader import Dataset
from glowkit.manifests.schemas import DESCRIPTION_FILE, MAP_NAMES, STRENGTHS, Row
from glowkit.manifests.stored_render import StoredRender, locate_renders
from glowkit.manifests.writer import Member, RenderStore

HELP_SECONDS, OPEN_SECONDS, REFERENCES_A_SECOND = 0.3, 2.0, 50
INPUTS_PER_ASSET = 25
REPEATS = 5
READ_ONE_VIEW = """
import sys, glowkit
view = glowkit.open_dataset(sys.argv[1])[sys.argv[2]].views["front"]
view.albedo, view.emission, view.normal, view.position, view.metallic_roughness, view.mask
view.reference()
"""


class OneRenderStore(RenderStore):
    def __init__(self, folder: str, render: StoredRender) -> None:
        super().__init__(folder)
        self._render = render

    def locate(self, render_hash: str) -> StoredRender:
        return self._render


def write_large_dataset(model: Dataset, folder: Path, count: int) -> str:
    """`count` copies of a typical asset among rejected inputs. Returns an id in the first shard,
    which is the only one written: a reader opens no other, and all would take 100 GB.
    """
    records = model.records.to_pylist()
    records.sort(key=lambda record: record["stored_bytes"] + record["mesh_bytes"])
    typical = records[len(records) // 2]
    chance = random.Random(0)
    words = [chance.randbytes(4).hex() for _ in range(50_000)]
    members = [
        Member(chance.randbytes(16).hex(), chance.randbytes(16).hex(), typical["stored_bytes"])
        for _ in range(count)
    ]

    def listed(asset_id: str) -> Row:
        """As varied as Objaverse's rows, so that they compress no better."""
        return {
            "asset_id": asset_id,
            "source_uri": f"https://example.org/glbs/{chance.randrange(160)}/{asset_id}.glb",
            "url": f"https://example.org/3d-models/{asset_id}",
            "license": "by",
            "author": chance.choice(words),
            "title": " ".join(chance.choices(words, k=3)),
            "tags": chance.choices(words, k=6),
            "categories": chance.choices(words[:18], k=1),
            "file_bytes": chance.getrandbits(24),
            "vertex_count": chance.getrandbits(18),
            "triangle_count": chance.getrandbits(18),
            "worker_seconds": chance.random(),
        }

    def rows() -> Iterator[Row]:
        rejected = {"status": "rejected", "stage": "emission", "reason": "no_emission"}
        for member in members:
            measured = {
                "render_hash": member.render_hash,
                "sha256": chance.randbytes(32).hex(),
                "content_hash": chance.randbytes(32).hex(),
                "luminous_ratios": [
                    [chance.random() for _ in views] for views in typical["luminous_ratios"]
                ],
            }
            yield typical | listed(member.asset_id) | measured
            for _ in range(INPUTS_PER_ASSET - 1):
                yield rejected | listed(chance.randbytes(16).hex())

    shutil.copy(Path(model.folder, DESCRIPTION_FILE), folder)
    render = locate_renders(model.folder, read_shard_index(model.folder))[typical["render_hash"]]
    OneRenderStore(str(folder), render).publish(rows(), members, lambda copies: copies[0]())
    return min(member.asset_id for member in members)


def time_python(*arguments: str) -> tuple[float, float]:
    """The median CPU time and wall time of a new process."""
    timings = []
    for _ in range(REPEATS):
        cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
        timings.append((cpu, time.perf_counter() - wall))
    cpu, wall = map(statistics.median, zip(*timings, strict=True))
    return cpu, wall


def reference_rates(dataset: Dataset) -> dict[str, float]:
    """References a CPU-second, over every view of up to 20 assets."""
    assets = [dataset[asset_id] for asset_id in list(dataset)[:20]]
    started = time.process_time()
    views = [view for asset in assets for view in asset.views.values()]
    reading = time.process_time() - started
    first = again = 0.0
    for number, view in enumerate(views):
        light = LIGHT_NAMES[number % len(LIGHT_NAMES)]
        started = time.process_time()
        view.reference(light, STRENGTHS[0])
        decoded = time.process_time()
        view.reference(light, STRENGTHS[-1])
        first, again = first + decoded - started, again + time.process_time() - decoded
    return {
        "reading and decoding included": len(views) / (reading + first),
        "from decoded layers": len(views) / again,
    }


def example_times(dataset: Dataset, maps: list[str], views: list[str]) -> tuple[float, float]:
    """CPU seconds an example: from `TorchDataset`, and as the same tensors from the reader."""
    examples = TorchDataset(dataset, maps=maps, views=views, seed=0)

    def from_reader(index: int) -> list[torch.Tensor]:
        stored = dataset[examples.asset_ids[index]].views
        stacks = [[getattr(stored[view], name) for view in views] for name in maps]
        stacks.append([stored["front_right"].reference()])
        arrays = (np.stack([*map(np.atleast_3d, images)]) for images in stacks)
        return [torch.from_numpy(array).permute(0, 3, 1, 2).contiguous() for array in arrays]

    def once(read: Callable[[int], object]) -> float:
        started, count = time.process_time(), min(len(examples), 20)
        for index in range(count):
            read(index)
        return (time.process_time() - started) / count

    pairs = [(once(examples.__getitem__), once(from_reader)) for _ in range(REPEATS)]
    ours, plain = map(statistics.median, zip(*pairs, strict=True))
    return ours, plain


def main(
    data: Annotated[Path, typer.Argument(help="A dataset of real assets, at 512 px.")],
    count: Annotated[int, typer.Option(min=1, help="Assets in the large dataset.")] = 40_000,
) -> None:
    model = open_dataset(data)
    if not model or model.settings["render"]["resolution"] != 512:
        sys.exit(f"{data} holds no asset at 512 px")
    with tempfile.TemporaryDirectory() as large:
        asset_id = write_large_dataset(model, Path(large), count)
        opening = time_python("-c", READ_ONE_VIEW, large, asset_id)
    timings = {
        "glowkit --help": (*time_python("-m", "glowkit", "--help"), HELP_SECONDS),
        f"Start Python, open {count:,} assets among {count * INPUTS_PER_ASSET:,} rows, "
        "read a view": (*opening, OPEN_SECONDS),
    }
    for name, (cpu, wall, target) in timings.items():
        print(f"{name}: {cpu:.2f} s of CPU, {wall:.2f} s in all. Target: under {target} s.")
    for name, rate in reference_rates(model).items():
        print(f"References a CPU-second, {name}: {rate:.0f}. Target: {REFERENCES_A_SECOND}.")
    for maps, views in ((["emission"], ["front"]), ([*MAP_NAMES, "mask"], list(VIEWS))):
        ours, plain = example_times(model, maps, views)
        print(
            f"An example of {len(maps)} maps and {len(views)} views: {1000 * ours:.0f} ms of CPU "
            f"from TorchDataset, {1000 * plain:.0f} ms from a loop over the reader."
        )


if __name__ == "__main__":
    typer.run(main)
