import pytest
from hypothesis import settings

from glowkit.formats.asset_file import AssetFile
from glowkit.samples import write_samples

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def lamp(tmp_path_factory):
    [sample] = write_samples(tmp_path_factory.mktemp("lamp"), 1)
    return AssetFile(sample.path, sample.path.parent)
