import pytest

import glowkit


@pytest.fixture(scope="session")
def mio_folder(sample_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "mio"
    glowkit.export(sample_dataset, folder)
    return folder


@pytest.fixture(scope="session")
def mio_segmenter(mio_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("segmenter")
    return glowkit.train("materials", mio_folder, out, "tiny", {"steps": 60}, progress=False)
