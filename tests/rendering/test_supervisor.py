"""The supervisor, with real Blender children. Signals go only to processes that a test started."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from glowkit.assets.asset_file import AssetFile
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import Limits
from glowkit.manifests.stored_render import StoredRender
from glowkit.rendering import supervisor
from glowkit.rendering.jobs import InspectJob, RenderJob, RenderPlan
from glowkit.rendering.supervisor import Blender

PARENT = """
import pickle, sys
from glowkit.core.limits import Limits
from glowkit.rendering.supervisor import Blender

blender = Blender(Limits())
for job in pickle.load(sys.stdin.buffer):
    blender.run(job)
    print(blender.pid, flush=True)
sys.stdin.read()
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until_busy(process):
    idle = process.cpu_times().user
    wait_until(lambda: process.cpu_times().user > idle + 0.3)


def long_render(asset, folder, resolution=256):
    plan = RenderPlan(
        views=("front",), lights=("point",), maps=False, resolution=resolution, samples=16_384
    )
    return RenderJob(asset, plan, 0, "cpu", 1, StoredRender(folder, "long.parquet"))


def failure_of(blender, job):
    with pytest.raises(AssetError) as caught:
        blender.run(job)
    return caught.value


@pytest.fixture(scope="module")
def triangle(tmp_path_factory):
    """The cheapest job there is."""
    path = tmp_path_factory.mktemp("triangle") / "triangle.obj"
    path.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    return InspectJob(AssetFile(path, path.parent))


@pytest.fixture(scope="module")
def shared_blender():
    with closing(Blender(Limits())) as blender:
        yield blender


@pytest.fixture
def blender(shared_blender, triangle):
    """With its child already running."""
    shared_blender.run(triangle)
    return shared_blender


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder, of this process and of those that it starts."""
    folder = tmp_path / "scratch 'folder' $HOME"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def assert_works(blender, triangle):
    assert blender.run(triangle).summary.triangle_count == 1


def test_one_child_serves_many_assets_and_keeps_nothing_of_them(blender, triangle, lamp):
    pid, before = blender.pid, blender.run(triangle)
    assert blender.run(InspectJob(lamp)).summary.emission_peak > 0
    assert blender.run(triangle) == before
    assert blender.pid == pid


def test_an_unreadable_asset_does_not_cost_the_child(blender, triangle, tmp_path):
    pid, path = blender.pid, tmp_path / "broken.glb"
    path.write_bytes(b"not a model")
    assert failure_of(blender, InspectJob(AssetFile(path, tmp_path))).reason == "unreadable"
    assert_works(blender, triangle)
    assert blender.pid == pid


def test_a_child_is_replaced_after_its_share_of_jobs(triangle, monkeypatch):
    monkeypatch.setattr(supervisor, "JOBS_PER_PROCESS", 2)
    with closing(Blender(Limits())) as blender:
        assert_works(blender, triangle)
        first = psutil.Process(blender.pid)
        assert_works(blender, triangle)
        assert has_ended(first)
        assert_works(blender, triangle)
        assert blender.pid not in (None, first.pid)


def test_a_child_is_replaced_once_it_has_grown(blender, triangle, lamp, monkeypatch):
    child = psutil.Process(blender.pid)
    with monkeypatch.context() as patch:
        patch.setattr(supervisor, "GROWTH_BYTES_PER_PROCESS", 2**20)
        assert blender.run(InspectJob(lamp)).summary.emission_peak > 0
    assert has_ended(child)
    assert_works(blender, triangle)


@pytest.mark.parametrize(
    ("sent", "cause"), [(signal.SIGSEGV, "Segmentation fault"), (signal.SIGKILL, "Killed")]
)
def test_a_crash_costs_one_job(blender, triangle, lamp, tmp_path, sent, cause):
    child, job = psutil.Process(blender.pid), long_render(lamp, tmp_path)
    with ThreadPoolExecutor() as pool:
        failure = pool.submit(failure_of, blender, job)
        wait_until_busy(child)
        child.send_signal(sent)
    assert failure.result().reason == "crashed"
    assert cause in failure.result().detail
    assert not job.target.exists()
    assert_works(blender, triangle)


@pytest.mark.parametrize("waits", [True, False], ids=["long before", "just before"])
def test_a_child_that_died_idle_costs_nothing(blender, triangle, waits):
    child = psutil.Process(blender.pid)
    child.kill()
    if waits:
        wait_until(lambda: has_ended(child))
    assert_works(blender, triangle)
    assert blender.pid != child.pid


def test_a_hang_costs_one_job(blender, triangle, monkeypatch):
    child = psutil.Process(blender.pid)
    child.suspend()
    with monkeypatch.context() as patch:
        # For this job alone, so that the others may be as slow as the machine is.
        patch.setattr(blender, "_limits", Limits(timeout_s=0.5))
        failure = failure_of(blender, triangle)
    assert (failure.reason, failure.detail) == ("timeout", "ran past limits.timeout_s = 0.5")
    assert has_ended(child)
    assert_works(blender, triangle)


def test_a_tiny_timeout_stops_the_job_and_not_the_start(lamp, scratch):
    with closing(Blender(Limits(timeout_s=0.001))) as blender:
        assert failure_of(blender, InspectJob(lamp)).reason == "timeout"
        assert not any(scratch.iterdir())


def test_a_memory_blow_up_costs_one_job(triangle, lamp, tmp_path):
    with closing(Blender(Limits(memory_gb=0.7, timeout_s=120))) as blender:
        assert_works(blender, triangle)
        child = psutil.Process(blender.pid)
        failure = failure_of(blender, long_render(lamp, tmp_path, resolution=4096))
        assert failure.reason == "out_of_memory"
        assert "over limits.memory_gb = 0.7" in failure.detail
        assert has_ended(child)
        assert_works(blender, triangle)


def test_a_blender_that_cannot_start_stops_the_command(triangle, scratch, tmp_path, monkeypatch):
    (tmp_path / "bpy.py").write_text("raise ImportError('libXi.so.6 is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(GlowkitError, match=r"did not start.*libXi\.so\.6 is missing"):
        Blender(Limits()).run(triangle)
    assert not any(scratch.iterdir())


def test_an_interrupted_start_leaves_nothing(triangle, scratch, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before = psutil.Process().children()
    monkeypatch.setattr(psutil.Process, "memory_info", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Blender(Limits()).run(triangle)
    assert set(psutil.Process().children()) <= set(before)
    assert not any(scratch.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can stop a busy orphan")
@pytest.mark.parametrize("end", ["exit", "kill", "kill with its children"])
def test_nothing_outlives_the_parent(triangle, lamp, scratch, tmp_path, end):
    jobs = [triangle] if end == "exit" else [triangle, long_render(lamp, tmp_path)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-c", PARENT], **pipes) as parent:
        parent.stdin.write(pickle.dumps(jobs))
        parent.stdin.flush()
        child = psutil.Process(int(parent.stdout.readline()))
        assert any(scratch.iterdir())
        if end != "exit":
            wait_until_busy(child)
            # Ray kills an actor's direct children along with it.
            for process in [parent, *(parent.children() if end != "kill" else [])]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    wait_until(lambda: has_ended(child))
    wait_until(lambda: not any(scratch.iterdir()))
