"""Helpers for running the command, and for comparing what it writes."""

import json
import os
import signal
import struct
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

import glowkit
from glowkit.assets.gltf.document import GltfDocument

# At this size glare blurs over more of an object.
QUICK = {"render": {"resolution": 24, "samples": 2}, "luminous": {"max_ratio": 0.98}}
QUICK_FLAGS = ["--set", "render.resolution=24", "--set", "render.samples=2"]
QUICK_FLAGS += ["--set", "luminous.max_ratio=0.98"]
# Starting a Blender costs more than a small asset does. Commands render with several, and what
# they write is compared with what one wrote.
QUICK["workers"] = {"inspect": 1, "render": 1}
QUICK_FLAGS += ["--set", "workers.inspect=1", "--set", "workers.render=2"]


class Command:
    """`glowkit curate` in a process group of its own. Even its orphans can be found."""

    def __init__(self, *arguments, log):
        self._mark = uuid.uuid4().hex
        self._log = Path(log)
        environment = {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"}
        with self._log.open("w") as file:
            self.process = psutil.Popen(
                [sys.executable, "-m", "glowkit", "curate", *map(str, arguments), *QUICK_FLAGS],
                env=environment | {"GLOWKIT_TEST_MARK": self._mark, "SPT_NOENV": "1"},
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                # A shell's background job ignores Ctrl-C, and so would all that it starts.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self):
        return self._log.read_text()

    def processes(self, named=""):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_named = named in " ".join(process.cmdline())
                if is_named and process.environ().get("GLOWKIT_TEST_MARK") == self._mark:
                    found.append(process)
        return found

    def wait_for(self, condition, every=0.1):
        def holds():
            result = condition()
            assert result or self.process.poll() is None, self.output
            return result

        return wait_until(holds, every=every)

    def finish(self):
        """The exit code, once nothing that the run started is left."""
        code = self.process.wait(600)
        wait_until(lambda: not self.processes(), 120)
        return code


def wait_until(condition, seconds=300, every=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(every)
    return result


def rows_by_name(dataset):
    rows = dataset.manifest.astype(object).where(dataset.manifest.notna(), None).to_dict("records")
    return {row["source_uri"].rpartition("/")[2]: row for row in rows}


def verdicts(dataset):
    return {name: row["reason"] or row["status"] for name, row in rows_by_name(dataset).items()}


def assert_same_manifest(dataset, expected):
    timings = [name for name in dataset.manifest if name.endswith("_seconds")]
    pd.testing.assert_frame_equal(
        dataset.manifest.drop(columns=timings), expected.manifest.drop(columns=timings)
    )


def assert_same_dataset(folder, expected):
    """The same manifest, timings aside, and shards that hold exactly its accepted assets."""
    dataset = glowkit.open_dataset(folder)
    assert_same_manifest(dataset, expected)
    views = pd.read_parquet(f"{folder}/views", columns=["asset_id"])["asset_id"]
    assert views.value_counts().to_dict() == dict.fromkeys(dataset, 10)
    for asset in dataset.values():
        assert asset.views["front"].reference("point", 2).max() > 0
        assert len(asset.mesh.faces) == asset.record["triangle_count"]


def edit_glb(source, target, edit):
    document = GltfDocument.read(Path(source))
    edit(document.json)
    text = json.dumps(document.json).encode()
    text += b" " * (-len(text) % 4)
    binary = Path(source).read_bytes()[document.binary_offset :]
    header = struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text) + len(binary), len(text), b"JSON")
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    Path(target).write_bytes(header + text + binary)
    return target


def glb_as_gltf(source, target, buffer_uri):
    """A .gltf whose buffer is a side file."""
    document = GltfDocument.read(Path(source))
    document.json["buffers"][0]["uri"] = buffer_uri
    buffer = Path(os.path.normpath(target.parent / buffer_uri))
    for path in (target, buffer):
        path.parent.mkdir(parents=True, exist_ok=True)
    buffer.write_bytes(Path(source).read_bytes()[document.binary_offset + 8 :])
    target.write_text(json.dumps(document.json))
    return target
