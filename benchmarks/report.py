"""How long a large dataset's report takes to write and to use, and in how much memory.

The large dataset repeats the rows of DATA with made-up ids, titles and tags. Its shards are links
to one made of DATA's renders, under new hashes, so every picture is really decoded.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import typer
from harness.headless import chromium, find_chromium, settle

import glowkit
from glowkit.manifests.manifest import ROWS_PER_GROUP, SHARDS_KEY, read_shard_index
from glowkit.manifests.schemas import MANIFEST_FILE
from glowkit.manifests.stored_render import locate_renders

ASSETS_PER_SHARD = 150  # as at 512 px
VOCABULARY, TAGS_PER_ROW, CATEGORIES = 200_000, 6, 18
LICENSES = ["by", "by-nc", "by-sa", "by-nc-sa", "cc0"]
IS_UP_TO_DATE = "import sys; from glowkit.report.publish import *; "
IS_UP_TO_DATE += "assert is_up_to_date(sys.argv[1])"


def write_dataset(data: Path, folder: Path, rows: int, accepted: int) -> None:
    for name in ("manifest", "views"):
        (folder / name).mkdir(parents=True)
    shutil.copy(data / "dataset.json", folder)
    source = pq.read_table(data / MANIFEST_FILE)
    assets = [*itertools.islice(glowkit.open_dataset(data).values(), ASSETS_PER_SHARD)]
    assets = [*itertools.islice(itertools.cycle(assets), ASSETS_PER_SHARD)]
    renders = locate_renders(str(data), read_shard_index(str(data)))
    tables = [renders[asset.record["render_hash"]].read("views") for asset in assets]
    with pq.ParquetWriter(folder / "shard", tables[0].schema, write_statistics=False) as writer:
        for table in tables:
            writer.write_table(table)
    models = [source["asset_id"].to_pylist().index(asset.asset_id) for asset in assets]
    others = np.flatnonzero(pc.not_equal(source["status"], "accepted"))
    shards = {}
    for start in range(0, accepted, ASSETS_PER_SHARD):
        (folder / f"views/shard-{start}.parquet").symlink_to(folder / "shard")
        shards[f"shard-{start}.parquet"] = [str(start + row) for row in range(ASSETS_PER_SHARD)]

    random = np.random.default_rng(0)
    ranks = random.permutation(rows)  # Those below `accepted` are.
    with pq.ParquetWriter(folder / MANIFEST_FILE, source.schema, compression="zstd") as writer:
        for rank in np.split(ranks, range(ROWS_PER_GROUP, rows, ROWS_PER_GROUP)):
            picks = np.where(
                rank < accepted,
                np.take(models, rank % len(models)),
                random.choice(others, len(rank)),
            )
            columns = made_up_columns(random, len(rank)) | {"render_hash": rank.astype(str)}
            table = source.take(picks)
            writer.write_table(
                pa.table(
                    {name: columns.get(name, table[name]) for name in table.column_names},
                    source.schema,
                )
            )
        writer.add_key_value_metadata({SHARDS_KEY: json.dumps(shards)})


def made_up_columns(random: np.random.Generator, count: int) -> dict[str, object]:
    def words(prefix: str, kinds: int, each: int) -> pa.Array:
        numbers = (kinds ** random.random(count * each)).astype(int)  # Zipf's law
        texts = pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
        return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * each, texts)

    ids = [random.bytes(16).hex() for _ in range(count)]
    return {
        "asset_id": ids,
        "source_uri": [f"https://example.org/glbs/{id_}.glb" for id_ in ids],
        "url": [f"https://example.org/models/{id_}" for id_ in ids],
        "title": pc.binary_join(words("word", VOCABULARY, 3), " "),
        "author": words("author", VOCABULARY, 1).flatten(),
        "license": random.choice(LICENSES, count),
        "tags": words("tag", VOCABULARY, TAGS_PER_ROW),
        "categories": words("category", CATEGORIES + 1, 1),
        "worker_seconds": random.random(count),
    }


def measure(label: str, *arguments: object) -> None:
    started = time.perf_counter()
    child = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    peak = 0  # Sampled, because the kernel's figure includes this process's own memory.
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        peak = max(peak, child.memory_info().rss)
        time.sleep(0.05)
    _, status, usage = ended
    assert status == 0
    print(
        f"  {label:<34}{usage.ru_utime + usage.ru_stime:>7.1f} CPU s"
        f"{time.perf_counter() - started:>7.1f} s{peak / 1e9:>7.2f} GB",
        flush=True,
    )


def browse(folder: Path) -> None:
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(600_000)
        steps = {
            "open": lambda: page.goto((folder / "report.html").as_uri()),
            "filter by a common tag": lambda: page.fill("[name=tags]", "tag1"),
            "filter by a rare tag": lambda: page.fill("[name=tags]", "tag5000"),
            "clear": lambda: page.click("[type=reset]"),
            "filter by status": lambda: page.select_option("[name=status]", "=accepted"),
            "and by licence": lambda: page.select_option("[name=license]", "=cc0"),
            "and search their text": lambda: page.fill("[name=text]", "word777"),
        }
        for label, step in steps.items():
            started = time.perf_counter()
            step()
            settle(page)
            seconds = time.perf_counter() - started
            print(f"  {label:<47}{seconds:>7.2f} s   {page.inner_text('#count')}", flush=True)


def main(
    data: Path, rows: int = 1_000_000, accepted: int = 40_000, keep: Path | None = None
) -> None:
    """DATA needs accepted and rejected assets. A tenth of the size is measured first."""
    resolution = glowkit.open_dataset(data).settings["render"]["resolution"]
    for divisor in (10, 1):
        with tempfile.TemporaryDirectory() as scratch:
            folder = (keep or Path(scratch)).absolute() / f"rows-{rows // divisor}"
            write_dataset(data.absolute(), folder, rows // divisor, accepted // divisor)
            print(f"{rows // divisor:,} rows, {accepted // divisor:,} accepted at {resolution} px")
            measure("first report", "-m", "glowkit", "report", folder)
            measure("again, with its pictures made", "-m", "glowkit", "report", folder)
            measure("a rerun's check that it is current", "-c", IS_UP_TO_DATE, folder)
            page = (folder / "report.html").stat().st_size
            rest = sum(path.stat().st_size for path in folder.glob("report/*/*"))
            print(f"  report.html {page / 1e3:.0f} kB, report/ {rest / 1e6:.0f} MB", flush=True)
            if find_chromium():
                browse(folder)


if __name__ == "__main__":
    typer.run(main)
