"""Whether workers grow: the memory of each kind of process, over a run of many generated assets."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import typer

from glowkit import write_samples


def memory_by_kind(driver: psutil.Process) -> Counter[str]:
    """In MB, of the largest process of each kind."""
    largest: Counter[str] = Counter()
    for process in [driver, *driver.children(recursive=True)]:
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            kind = "driver" if process == driver else None
            if "rendering.blender" in command:
                kind = "Blender"
            elif command.startswith("ray::") and "Actor" in command:
                kind = command.removeprefix("ray::").partition("Actor")[0]
            if kind:
                largest[kind] = max(largest[kind], process.memory_info().rss // 10**6)
    return largest


def main(count: int = 500) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_samples(Path(scratch, "assets"), count)
        command = [sys.executable, "-m", "glowkit", "curate", f"{scratch}/assets"]
        command += ["--out", f"{scratch}/out", "--set", "render.resolution=16"]
        # Every sound asset is imported and probed. This sends only the brightest on from there.
        command += ["--set", "render.samples=1", "--set", "luminous.min_ratio=0.8"]
        command += ["--set", "luminous.max_ratio=1"]
        driver = psutil.Popen(command, stderr=subprocess.DEVNULL)
        readings = []
        while driver.poll() is None:
            with suppress(psutil.Error):
                readings.append(memory_by_kind(driver))
            time.sleep(1)
    table = pd.DataFrame(readings)
    print("Peak MB in each fifth of the run:")
    print(table.groupby(table.index * 5 // len(table) + 1).max().astype("Int64").to_string())


if __name__ == "__main__":
    typer.run(main)
