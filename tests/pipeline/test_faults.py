"""Whatever befalls a run, the next one ends where an undisturbed run would have."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support.pipeline_tools import QUICK, Command, assert_same_dataset, verdicts

import glowkit


def renders(out):
    return len(list(out.glob("work/views/[!.]*")))


def test_the_driver_is_killed_at_several_moments(few, undisturbed, tmp_path):
    out = tmp_path / "out"
    moments = [
        lambda command: command.wait_for(lambda: command.processes("raylet")),
        lambda command: command.wait_for(lambda: command.processes("rendering.blender")),
        lambda command: command.wait_for(lambda: renders(out) >= 5),
        # While shards are being published, which is soon over.
        lambda command: command.wait_for(lambda: any(out.glob("views/*")), every=0.01),
    ]
    for await_moment in moments:
        command = Command(few, "--out", out, log=tmp_path / "log")
        await_moment(command)
        command.process.kill()
        assert command.finish() == -signal.SIGKILL
    glowkit.curate(few, out, QUICK)
    assert_same_dataset(out, undisturbed)
    assert not list(out.rglob("*.partial"))


def test_ctrl_c_stops_it_and_a_second_run_is_refused_meanwhile(few, undisturbed, tmp_path):
    out = tmp_path / "out"
    command = Command(few, "--out", out, log=tmp_path / "log")
    command.wait_for(lambda: renders(out))
    command.process.suspend()  # So that it cannot finish meanwhile.
    try:
        with pytest.raises(glowkit.GlowkitError, match="another run is writing"):
            glowkit.curate(few, out, QUICK)
    finally:
        command.process.resume()
        os.killpg(command.process.pid, signal.SIGINT)
    assert command.finish() == 130
    assert "Traceback" not in command.output
    glowkit.curate(few, out, QUICK)
    assert_same_dataset(out, undisturbed)


def test_a_killed_actor_costs_nothing_and_a_killed_blender_one_row(few, undisturbed, tmp_path):
    out = tmp_path / "out"
    command = Command(few, "--out", out, log=tmp_path / "log")

    def rendering():
        with suppress(psutil.NoSuchProcess):  # The actor that was killed may just be going.
            return [actor for actor in command.processes("RenderActor.measure") if actor.children()]
        return []

    command.wait_for(lambda: renders(out))
    command.wait_for(rendering)[0].kill()
    command.wait_for(lambda: renders(out) >= 4)

    def stop_a_busy_blender():
        for actor in rendering():
            for child in set(actor.children()) & set(command.processes("rendering.blender")):
                with suppress(psutil.NoSuchProcess):
                    # Its scratch folder for a job exists only during the job.
                    scratch = Path(child.environ()["TMPDIR"])
                    child.suspend()
                    if any(scratch.glob("*/render.exr")):
                        return child
                    child.resume()
        return None

    command.wait_for(stop_a_busy_blender).kill()
    assert command.finish() == 0
    found = sorted(verdicts(glowkit.open_dataset(out)).values())
    assert found == ["accepted"] * 3 + ["crashed", "too_few_vertices"]
    glowkit.curate(few, out, QUICK)
    assert_same_dataset(out, undisturbed)


def test_a_full_disk_stops_it_with_one_line(few, undisturbed, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        with pytest.raises(glowkit.GlowkitError, match="No space left on device"):
            glowkit.curate(few, disk / "out", QUICK)
        subprocess.run(["mount", "-o", "remount,size=100m", disk], check=True)
        glowkit.curate(few, disk / "out", QUICK)
        assert_same_dataset(disk / "out", undisturbed)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
