import os
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
from filelock import FileLock
from gltf_validator import validator_errors  # noqa: F401 (a fixture)
from hypothesis import settings
from moto.server import ThreadedMotoServer

import glowkit

# These tests start hundreds of Pythons. With no bytecode on disk, as in many container images,
# compiling their imports anew takes most of the time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Ray's workers would otherwise give way to every other test on the machine, and starve.
os.environ.setdefault("RAY_worker_niceness", "0")
# Tests run in as many processes as there are cores, and equal weights need equal thread counts.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("GLOWKIT_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip(f"no shared material at {folder}; set GLOWKIT_SHARED")
    return folder.resolve()


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Runs a command whose last argument is its output, once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent

    def made(name, *arguments):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                command = [sys.executable, "-m", "glowkit", *map(str, arguments), base / name]
                subprocess.run(command, check=True)
                (base / f"{name}.done").touch()
        return base / name

    return made


@pytest.fixture(scope="session")
def sample_dataset(made_once):
    """Four generated assets, curated at 32 px."""
    samples = made_once("glowing-samples", "samples", "--count", 4)
    quick = ["render.resolution=32", "render.samples=2", "luminous.max_ratio=0.98"]
    flags = [word for setting in quick for word in ("--set", setting)]
    return glowkit.open_dataset(made_once("sample-dataset", "curate", samples, *flags, "--out"))


@pytest.fixture(scope="session")
def tiny_checkpoint(made_once, sample_dataset):
    train = ["train", "emission", "--data", sample_dataset.folder, "--preset", "tiny"]
    return made_once("tiny-checkpoint", *train, "--out")


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        # A remembered client would still point at the last module's server.
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        system = fsspec.filesystem("s3", use_listings_cache=False)
        system.mkdirs("bucket", exist_ok=True)
        yield system
        # Every server in a process shares one store.
        if left := system.find("bucket"):
            system.rm(left)
    server.stop()
