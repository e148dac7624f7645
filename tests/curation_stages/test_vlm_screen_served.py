"""The protocol, against `transformers serve`. This model is too small to judge the question."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.vlm_server import vlm_server

from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.curation_stages.screen import PREVIEW_PLAN, ScreenSettings, VlmClient
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import views_by_name
from glowkit.rendering.jobs import RenderJob
from glowkit.rendering.supervisor import Blender

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SERVER_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_OFFLINE": "1",
    "OTEL_SDK_DISABLED": "true",
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture(scope="module")
def previews(lamp, tmp_path_factory):
    stored = StoredRender(tmp_path_factory.mktemp("previews"), "lamp.parquet")
    with closing(Blender(Limits())) as blender:
        blender.run(RenderJob(lamp, PREVIEW_PLAN, 0, "cpu", 1, stored))
    return list(views_by_name(stored.read("views")).values())


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Set to see each picture once, and small. Its 17 tiles of each take minutes on a CPU."""
    hub = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    try:
        snapshot = hub.snapshot_download(MODEL, ignore_patterns="onnx/*")
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")
    folder = shutil.copytree(snapshot, tmp_path / "model", copy_function=os.symlink)
    edits = {
        "preprocessor_config.json": {
            "do_image_splitting": False,
            "max_image_size": {"longest_edge": 128},
        },
        "processor_config.json": {"image_seq_len": 4},  # A token for every 64 x 64 pixels.
    }
    for name, edit in edits.items():
        config = json.loads((folder / name).read_text()) | edit
        (folder / name).unlink()
        (folder / name).write_text(json.dumps(config))
    return str(folder)


@pytest.fixture
def served_url(model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device=cpu"]
    command += ["--dtype=float32", "--host=127.0.0.1", f"--port={port}"]
    log = tmp_path / "serve.log"
    with log.open("wb") as file:
        server = subprocess.Popen(
            command, env=os.environ | SERVER_ENVIRONMENT, stdout=file, stderr=file
        )
    try:
        while f"running on http://127.0.0.1:{port}" not in log.read_text(errors="replace"):
            assert server.poll() is None, log.read_text(errors="replace")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def ask(previews, **values):
    settings = ScreenSettings.check(values)
    return VlmClient(settings, *settings.endpoint()).ask(previews)


def test_each_picture_shows_the_whole_object_lit(previews):
    assert tuple(view.name for view in previews) == PREVIEW_PLAN.views
    with vlm_server(["single"]) as server:
        ask(previews, model="eyes", base_url=server.url)
    for view, picture in zip(previews, server.requests[0].pictures, strict=True):
        pixels = np.array(picture)
        assert pixels.shape == (PREVIEW_PLAN.resolution, PREVIEW_PLAN.resolution, 3)
        assert (pixels[[0, -1]] == 128).all()
        assert (pixels[:, [0, -1]] == 128).all()
        assert (view.alpha == 1).mean() > 0.03
        assert 20 < pixels[view.alpha == 1].mean() < 240


def test_a_real_server_accepts_the_request(previews, model, served_url):
    values = {"retries": 0, "attempts": 2, "max_tokens": 24, "timeout_s": 600}
    try:
        outcome = ask(previews, model=model, base_url=served_url, **values).verdict
    except AssetError as error:
        outcome = f"{error.reason}: {error.detail}"
    print(outcome)
    quoted_words = r"vlm_error: no clear answer in 2 attempts: (cut short .*: )?['\"].*\w.*"
    assert re.fullmatch(f"single|multiple|{quoted_words}", outcome)
