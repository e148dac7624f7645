"""How quickly, and in how much memory, `glowkit curate` rejects assets that do not glow.

Times the real command, start-up included, on distinct 3 MB GLBs (sparse files).
"""

import json
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
import typer
from harness.file_server import serving

from glowkit import write_samples
from glowkit.assets.gltf.document import GltfDocument

FILE_BYTES = 3_000_000


def write_assets(folder: Path, count: int) -> None:
    templates = []
    for sample in write_samples(folder / ".templates", 4):
        document = GltfDocument.read(sample.path).json
        for material in document["materials"]:
            material.pop("emissiveFactor", None)
        document["asset"]["extras"]["title"] = "TITLE000"
        text = json.dumps(document).encode()
        templates.append(text + b" " * (-len(text) % 4))
    for index in range(count):
        text = templates[index % 4].replace(b"TITLE000", b"%08d" % index)
        path = folder / f"{index // 5000:03}" / f"{index:08}.glb"
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            file.write(struct.pack("<4sIII4s", b"glTF", 2, FILE_BYTES, len(text), b"JSON") + text)
            file.write(struct.pack("<I4s", FILE_BYTES - 28 - len(text), b"BIN\0"))
            file.truncate(FILE_BYTES)


def curate(label: str, source: Path, out: Path, count: int) -> None:
    started = time.perf_counter()
    command = [sys.executable, "-m", "glowkit", "curate", str(source), "--out", str(out)]
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while driver.poll() is None:
        peak = max(peak, driver.memory_info().rss)
        time.sleep(0.05)
    seconds = time.perf_counter() - started
    reasons = pd.read_parquet(out / "manifest", columns=["reason"])["reason"]
    assert driver.returncode == 0 and list(reasons) == ["no_emission"] * count
    print(
        f"{label:<8}{count:>9,} assets {seconds:>7.1f} s {count / seconds:>7,.0f} a second"
        f"   driver {peak / 1e9:.2f} GB",
        flush=True,
    )


def main(small: int = 20_000, large: int = 200_000, over_http: int = 5_000) -> None:
    for count in (small, large):
        with tempfile.TemporaryDirectory() as scratch:
            assets, out = Path(scratch, "assets"), Path(scratch, "out")
            write_assets(assets, count)
            curate("local", assets, out, count)
            curate("rerun", assets, out, count)

    with tempfile.TemporaryDirectory() as scratch, serving(scratch) as server:
        write_assets(Path(scratch), over_http)
        paths = (path.relative_to(scratch) for path in Path(scratch).glob("[0-9]*/*.glb"))
        urls = Path(scratch, "urls.txt")
        urls.write_text("\n".join(f"{server.url}/{path}" for path in paths))
        curate("http", urls, Path(scratch, "out"), over_http)
        sent = sum(request.sent_bytes for request in server.requests)
        print(
            f"http: {len(server.requests) / over_http:.2f} requests an asset,"
            f" {sent / (over_http * FILE_BYTES):.2%} of the bytes"
        )


if __name__ == "__main__":
    typer.run(main)
