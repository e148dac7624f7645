"""A job on a real two-node Ray cluster, writing to a real S3 server."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from support.pipeline_tools import QUICK, QUICK_FLAGS, assert_same_dataset, wait_until

import glowkit
from glowkit.pipeline.output import LEASE_SECONDS, locked

ROOT = Path(__file__).parents[2]


@pytest.fixture
def cluster(s3):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Short, because Ray's sockets live in it.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        # Where this file is absent, Ray's dashboard asks the cloud metadata addresses instead.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0")
        environment = {key: value for key, value in os.environ.items() if "RAY_ADDRESS" not in key}
        environment |= {
            "HOME": home,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            # Ray still reports that reporting is off. This sends that to our own dashboard.
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{port}/",
        }
        command = [sys.executable, Path(__file__).with_name("two_nodes.py"), str(port), home]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as nodes:
            ready = next(line for line in nodes.stdout if line.startswith("ready"))
            nodes.worker = psutil.Process(int(ready.split()[1]))
            nodes.address, nodes.environment = f"http://127.0.0.1:{port}", environment
            yield nodes


def test_a_submitted_job_writes_to_s3_and_outlives_a_node(few, undisturbed, s3, cluster):
    out = "s3://bucket/dataset"
    variables = {
        "BIN": Path(sys.executable).parent,
        "ADDRESS": cluster.address,
        "SOURCE": few,
        "OUT": out,
        "ARGS": " ".join(QUICK_FLAGS),
    }
    make = ["make", "--old-file=.venv/.cluster", "submit"]
    make += [f"{key}={value}" for key, value in variables.items()]

    def is_rendering_on_the_worker():
        assert job.poll() is None
        children = cluster.worker.children()
        with suppress(psutil.Error):
            return any("RenderActor.measure" in " ".join(child.cmdline()) for child in children)
        return False

    with subprocess.Popen(make, cwd=ROOT, env=cluster.environment) as job:
        wait_until(is_rendering_on_the_worker)
        lost = cluster.worker.children(recursive=True)
        print("kill the worker", file=cluster.stdin, flush=True)
        with pytest.raises(glowkit.GlowkitError, match="another run is writing"):
            glowkit.curate(few, out, QUICK)
    assert job.returncode == 0
    assert_same_dataset(out, undisturbed)
    assert not [
        process for process in lost if process.is_running() and process.status() != "zombie"
    ]

    cluster.stdin.close()  # Even idle, it takes a share of the cores.
    cluster.wait()

    # The same output can be resumed from another Ray, and assets can come from S3 too.
    s3.put(str(few / "*"), "bucket/assets/")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "glowkit",
            "curate",
            "s3://bucket/assets",
            "--out",
            out,
            *QUICK_FLAGS,
        ],
        env=cluster.environment,
        check=True,
    )
    manifest = glowkit.open_dataset(out).manifest
    from_s3 = manifest[manifest["source_uri"].str.startswith("s3://")]
    assert sorted(from_s3["reason"]) == ["duplicate"] * 4 + ["too_few_vertices"]


@pytest.mark.parametrize(
    ("host", "age", "is_free"),
    [
        ("elsewhere", 0, False),
        ("elsewhere", LEASE_SECONDS + 1, True),
        (socket.gethostname(), 0, True),
    ],
)
def test_a_dead_runs_lease_is_taken_over(s3, host, age, is_free):
    with subprocess.Popen(["true"]) as finished:
        holder = {"host": host, "pid": finished.pid, "time": time.time() - age}
    s3.pipe("bucket/leased/.lock", json.dumps(holder).encode())
    if is_free:
        with locked("s3://bucket/leased"):
            assert json.loads(s3.cat("bucket/leased/.lock"))["pid"] == os.getpid()
        assert not s3.exists("bucket/leased/.lock")
    else:
        with pytest.raises(glowkit.GlowkitError, match="another run"), locked("s3://bucket/leased"):
            pass


def test_a_run_on_s3_leaves_its_report_there(samples, s3):
    glowkit.curate(samples[6].path, "s3://bucket/reported", QUICK)
    assert b"no_emission" in s3.cat("bucket/reported/report.html")
    assert b"0 assets accepted out of 1" in s3.cat("bucket/reported/README.md")


def test_an_absent_bucket_gets_one_line(few, s3):
    with pytest.raises(glowkit.GlowkitError, match="s3://nowhere/out"):
        glowkit.curate(few, "s3://nowhere/out", QUICK)


def test_the_cluster_file_fits_rays_schema():
    config = prepare_config(yaml.safe_load((ROOT / "infra/cluster.yaml").read_text()))
    validate_config(config)
    assert not [command for command in config["head_setup_commands"] if "pip install" in command]


def test_the_launchers_script_is_the_command():
    script = [sys.executable, ROOT / "infra/run_glowkit.py", "curate", "--help"]
    assert "--address" in subprocess.check_output(script, text=True)
