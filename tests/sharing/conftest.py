import pytest
from sharing_tools import copy_of, edit_manifest, varied_rows

import glowkit
from glowkit.manifests import manifest_file
from glowkit.pipeline.report import facets


@pytest.fixture(scope="session")
def varied(sample_dataset, tmp_path_factory):
    """A reported dataset, whose rows and indexes each span several files. One lacks a viewer."""
    folder = copy_of(sample_dataset.folder, tmp_path_factory.mktemp("varied") / "lamps é #1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manifest_file, "ROWS_PER_GROUP", 700)
        patch.setattr(facets, "ENTRIES_PER_FILE", 400)
        edit_manifest(folder, varied_rows)
        glowkit.report(folder, viewers=3)
    return glowkit.open_dataset(folder)


@pytest.fixture
def bare(sample_dataset, tmp_path):
    return copy_of(sample_dataset.folder, tmp_path / "dataset")
