import numpy as np
import pytest
from support.sharing_tools import edit_manifest

import glowkit


@pytest.fixture
def with_splits(format_1):
    """Three assets to train on, and an accepted and a rejected one in the test split."""

    def edit(rows):
        rows = sorted(rows, key=lambda row: (row["status"], row["asset_id"]))
        splits = ["train", "train", "train", "test", "test"]
        return [row | {"split": split} for row, split in zip(rows, splits, strict=True)]

    edit_manifest(format_1, edit)
    return format_1


@pytest.mark.parametrize(
    ("split", "accepted", "inputs"),
    [("train", 3, 3), ("test", 1, 2), ("validation", 0, 0), ("all", 4, 5), (None, 4, 5)],
)
def test_everything_follows_the_split(with_splits, split, accepted, inputs):
    whole = glowkit.open_dataset(with_splits)
    expected = [key for key in whole if split in (whole[key].split, "all", None)]
    for source in (with_splits, whole):
        dataset = glowkit.open_dataset(source, split=split)
        assert list(dataset) == dataset.records["asset_id"].to_pylist() == expected
        assert [key for key in whole if key in dataset] == expected
        assert (len(dataset), len(dataset.manifest)) == (accepted, inputs)
        assert [asset.asset_id for asset in dataset.values()] == expected


def test_an_open_dataset_keeps_its_split_unless_another_is_named(with_splits, tmp_path):
    test = glowkit.open_dataset(with_splits, "test")
    assert glowkit.open_dataset(test) is test
    assert len(glowkit.open_dataset(test, "all")) == 4
    with pytest.raises(glowkit.GlowkitError, match="no accepted asset in the validation split"):
        glowkit.export(glowkit.open_dataset(test, "validation"), tmp_path / "out")


@pytest.mark.parametrize("split", ["val", "", "Train", ["train"]])
def test_a_bad_split_is_named(format_1, split):
    with pytest.raises(glowkit.GlowkitError, match="split must be train, validation, test or all"):
        glowkit.open_dataset(format_1, split)


def test_rendered_depth_lies_within_the_mesh_and_only_on_the_object(format_1):
    for asset in glowkit.open_dataset(format_1).values():
        for view in asset.views.values():
            to_camera = np.linalg.inv(view.camera.camera_to_world)
            depths = -(asset.mesh.vertices @ to_camera[2, :3] + to_camera[2, 3])
            seen = view.depth[view.mask > 0]
            assert depths.min() - 1e-4 <= seen.min() <= seen.max() <= depths.max() + 1e-4
            assert not view.depth[view.mask == 0].any()
