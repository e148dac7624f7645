import os
import shutil
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
from filelock import FileLock
from hypothesis import settings
from moto.server import ThreadedMotoServer
from support.blender_bench import Bench, run_script
from support.gltf_builder import TEXTURES, lantern, png
from support.gltf_validator import validator_errors  # noqa: F401 (a fixture)
from support.sharing_tools import copy_of, edit_manifest, varied_rows
from support.training_tools import train_briefly

import glowkit
from glowkit.assets.asset_file import AssetFile
from glowkit.core.limits import Limits
from glowkit.manifests import manifest
from glowkit.rendering.supervisor import Blender
from glowkit.report import gallery
from glowkit.samples import write_samples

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


@pytest.fixture
def format_1(tmp_path):
    """A copy of the stored dataset in format 1, with its work folder."""
    return shutil.copytree(Path(__file__).parent / "data/format-1/dataset", tmp_path / "format-1")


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


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    blender = Blender(Limits(timeout_s=120))
    yield Bench(blender, tmp_path_factory.mktemp("renders"))
    blender.close()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A folder with the lantern as Blender saves it in each format. Tests must not change it."""
    folder = tmp_path_factory.mktemp("exported")
    lantern().save(folder / "lantern.glb")
    (folder / "textures").mkdir()
    for name, texels in TEXTURES.items():
        (folder / "textures" / f"{name}.png").write_bytes(png(texels))
    run_script("export_formats.py", folder)
    return folder


@pytest.fixture(scope="session")
def plain(bench, tmp_path_factory):
    """The lantern as a plain GLB: what every variant of it must equal."""
    return bench.examine(lantern().save(tmp_path_factory.mktemp("plain") / "lantern.glb"))


@pytest.fixture(scope="session")
def mio_folder(sample_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "mio"
    glowkit.export(sample_dataset, folder)
    return folder


@pytest.fixture(scope="session")
def mio_segmenter(mio_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("segmenter")
    return glowkit.train("materials", mio_folder, out, "tiny", {"steps": 60}, progress=False)


@pytest.fixture(scope="session")
def brief_run(sample_dataset, tmp_path_factory):
    return train_briefly(sample_dataset, tmp_path_factory.mktemp("brief"))


@pytest.fixture(scope="session")
def asset(sample_dataset):
    return sample_dataset[min(sample_dataset)]


@pytest.fixture(scope="session")
def varied(sample_dataset, tmp_path_factory):
    """A reported dataset, whose rows and indexes each span several files. One lacks a viewer."""
    folder = copy_of(sample_dataset.folder, tmp_path_factory.mktemp("varied") / "lamps é #1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manifest, "ROWS_PER_GROUP", 700)
        patch.setattr(gallery, "ENTRIES_PER_FILE", 400)
        edit_manifest(folder, varied_rows)
        glowkit.report(folder, viewers=3)
    return glowkit.open_dataset(folder)


@pytest.fixture
def bare(sample_dataset, tmp_path):
    return copy_of(sample_dataset.folder, tmp_path / "dataset")


@pytest.fixture(scope="session")
def lamp(tmp_path_factory):
    [sample] = write_samples(tmp_path_factory.mktemp("lamp"), 1)
    return AssetFile(sample.path, sample.path.parent)
