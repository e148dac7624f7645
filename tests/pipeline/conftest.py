import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from support.pipeline_tools import QUICK

import glowkit
from glowkit.pipeline.executor.cluster import Cluster
from glowkit.pipeline.executor.pools import Executor


@pytest.fixture(scope="session", autouse=True)
def local_ray():
    """One Ray for every test that calls `glowkit.curate` in this process."""
    with closing(Cluster(None)) as cluster:
        assert cluster.size
        yield


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return glowkit.write_samples(tmp_path_factory.mktemp("samples"), 12)


@pytest.fixture(scope="session")
def few(tmp_path_factory):
    """Four assets to accept, and one to reject."""
    folder = tmp_path_factory.mktemp("few")
    glowkit.write_samples(folder, 5)
    return folder


@pytest.fixture(scope="session")
def undisturbed(few, tmp_path_factory):
    return glowkit.curate(few, tmp_path_factory.mktemp("undisturbed"), QUICK, progress=False)


@pytest.fixture
def out(undisturbed, tmp_path):
    """A copy of the finished dataset, to run into again."""
    return Path(shutil.copytree(undisturbed.folder, tmp_path / "out"))


@pytest.fixture
def calls(monkeypatch):
    """Counts the measurements that are sent to actors, by the first word of their keys."""
    counted, real = Counter(), Executor.measure

    def counting(executor, stage, measurements):
        counted.update(measurement.key[0] for measurement in measurements)
        return real(executor, stage, measurements)

    monkeypatch.setattr(Executor, "measure", counting)
    return counted
