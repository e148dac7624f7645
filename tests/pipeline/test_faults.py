"""Whatever befalls a run, the next one ends where an undisturbed run would have."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from pipeline_tools import QUICK, Command, assert_same_dataset, verdicts, wait_until

import glowkit


def renders(out):
    return len(list(out.glob("work/views/[!.]*")))


def test_the_driver_is_killed_at_several_moments(few, undisturbed, tmp_path):
    out = tmp_path / "out"
    moments = [
        lambda command: command.processes("raylet"),
        lambda command: command.processes("rendering.blender"),
        lambda command: renders(out) >= 5,
        lambda command: list(out.glob("views/*")),  # while shards are being published
    ]
    for moment in moments:
        command = Command(few, "--out", out, log=tmp_path / "log")
        wait_until(lambda: moment(command))  # noqa: B023
        command.process.kill()
        assert command.finish() == -signal.SIGKILL
    glowkit.curate(few, out, QUICK)
    assert_same_dataset(out, undisturbed)
    assert not list(out.rglob("*.partial"))


def test_ctrl_c_stops_it_and_a_second_run_is_refused_meanwhile(few, undisturbed, tmp_path):
    out = tmp_path / "out"
    command = Command(few, "--out", out, log=tmp_path / "log")
    wait_until(lambda: renders(out))
    with pytest.raises(glowkit.GlowkitError, match="another run is writing"):
        glowkit.curate(few, out, QUICK)
    os.killpg(command.process.pid, signal.SIGINT)
    assert command.finish() == 130
    assert "Traceback" not in command.output
    glowkit.curate(few, out, QUICK)
    assert_same_dataset(out, undisturbed)


def test_a_killed_actor_costs_nothing_and_a_killed_blender_one_row(few, undisturbed, tmp_path):
    out = tmp_path / "out"
    command = Command(few, "--out", out, log=tmp_path / "log")

    def rendering():
        actors = command.processes("RenderActor.render")
        return [actor for actor in actors if any(actor.children())]

    wait_until(lambda: renders(out))
    wait_until(rendering)[0].kill()
    wait_until(lambda: renders(out) >= 4)

    def stop_a_busy_blender():
        for actor in rendering():
            for child in actor.children():
                # Its scratch folder for a job exists only during the job.
                scratch = Path(child.environ().get("TMPDIR", "/absent"))
                if "rendering.blender" in " ".join(child.cmdline()):
                    child.suspend()
                    if any(scratch.glob("*/render.exr")):
                        return child
                    child.resume()
        return None

    wait_until(stop_a_busy_blender).kill()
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
