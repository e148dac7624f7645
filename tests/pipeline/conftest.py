from contextlib import closing

import pytest
from support.pipeline_tools import QUICK

import glowkit
from glowkit.pipeline.executor.cluster import Cluster


@pytest.fixture(scope="session", autouse=True)
def local_ray():
    """One Ray for every test that calls `glowkit.curate` in this process."""
    with closing(Cluster(None)) as cluster:
        assert cluster.resources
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
