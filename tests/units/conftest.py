import pytest

from glowkit.formats.asset_file import AssetFile
from glowkit.samples import write_samples


@pytest.fixture(scope="session")
def lamp(tmp_path_factory):
    [sample] = write_samples(tmp_path_factory.mktemp("lamp"), 1)
    return AssetFile(sample.path, sample.path.parent)
