import pytest
from training_tools import train_briefly


@pytest.fixture(scope="session")
def brief_run(sample_dataset, tmp_path_factory):
    return train_briefly(sample_dataset, tmp_path_factory.mktemp("brief"))


@pytest.fixture(scope="session")
def asset(sample_dataset):
    return sample_dataset[min(sample_dataset)]
