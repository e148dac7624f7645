import copy
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from numpy.testing import assert_array_equal
from support.sharing_tools import edit_manifest
from torch.utils.data import DataLoader

import glowkit
from glowkit import TorchDataset

CHANNELS = {"albedo": 3, "metallic_roughness": 2, "mask": 1, "depth": 1, "material_id": 1}
SMALL = {"maps": ["mask"], "views": ["front"], "references": 4}


def draws(example):
    keys = ("reference_view", "light", "strength")
    return tuple(zip(*(example[key].flatten().tolist() for key in keys), strict=True))


def epochs_of(dataset, count=2, **options):
    loader, epochs = DataLoader(dataset, **options), []
    for epoch in range(count):
        dataset.set_epoch(epoch)
        epochs.append([draws(batch) for batch in loader])
    return epochs


def test_examples_collate_and_hold_what_the_reader_gives(format_1):
    dataset = TorchDataset(format_1, maps=list(CHANNELS), views=["top", "front"], references=3)
    [batch] = DataLoader(dataset, batch_size=len(dataset))
    assert batch["asset_id"] == list(glowkit.open_dataset(format_1))
    for name, channels in CHANNELS.items():
        assert (batch[name].shape, batch[name].dtype) == ((4, 2, channels, 32, 32), torch.float32)
    for index, asset in enumerate(glowkit.open_dataset(format_1).values()):
        for place, view in enumerate([asset.views["top"], asset.views["front"]]):
            assert np.allclose(batch["camera_to_world"][index, place], view.camera.camera_to_world)
            for name in CHANNELS:
                image = batch[name][index, place].permute(1, 2, 0)
                assert_array_equal(image, np.atleast_3d(getattr(view, name)))
        for picture, view, light, strength in zip(
            *(batch[key][index] for key in ("reference", "reference_view", "light", "strength")),
            strict=True,
        ):
            view = asset.views[dataset.view_names[view]]
            expected = view.reference(dataset.light_names[light], strength.item())
            assert_array_equal(picture.permute(1, 2, 0), expected)


def test_references_cover_exactly_the_fit_views_strengths_and_lights(format_1):
    fit = {"valid_strengths": [1.5, 3.0], "reference_views": [["top"], ["front", "back"]]}
    edit_manifest(format_1, lambda rows: [row | fit for row in rows])
    example = TorchDataset(format_1, maps=[], references=200, seed=0)[0]
    pairs = [(4, 1.5), (0, 3.0), (2, 3.0)]
    assert set(draws(example)) == {(view, light, at) for view, at in pairs for light in range(3)}


def test_assets_that_do_not_glow_are_shown_at_strength_1_from_a_visible_side(format_1):
    dark = {"valid_strengths": [], "reference_views": [], "coverage": [0.3, 0, 0.3] + [0] * 7}
    edit_manifest(format_1, lambda rows: [row | dark for row in rows])
    dataset = TorchDataset(format_1, maps=[], references=40, seed=0)
    assert len(dataset) == 4
    assert {(view, strength) for view, _, strength in draws(dataset[0])} == {(0, 1), (2, 1)}


def test_a_seed_fixes_the_draws_which_differ_by_seed_epoch_and_asset(format_1):
    first, again, other = (epochs_of(TorchDataset(format_1, seed=s, **SMALL)) for s in (0, 0, 1))
    assert first == again
    assert len({each for epoch in first + other for each in epoch}) == 16


@pytest.mark.parametrize("persistent", [False, True])
def test_without_a_seed_every_pass_is_new_and_torchs_seed_repeats_a_run(format_1, persistent):
    def run():
        torch.manual_seed(0)
        dataset = TorchDataset(format_1, **SMALL)
        loader = DataLoader(dataset, num_workers=2, persistent_workers=persistent)
        return [draws(batch) for _ in range(2) for batch in loader]

    first = run()
    assert len(set(first)) == 8 and first == run()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_persistent_workers_follow_the_epoch(format_1, start):
    dataset = copy.deepcopy(TorchDataset(format_1, seed=0, **SMALL))
    workers = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": start}
    assert epochs_of(dataset, **workers) == epochs_of(dataset)


def test_forked_workers_read_from_s3(format_1, s3):
    s3.put(str(format_1), "bucket/dataset", recursive=True)
    remote = TorchDataset("s3://bucket/dataset", seed=0, **SMALL)
    expected = epochs_of(TorchDataset(format_1, seed=0, **SMALL), 1)
    assert epochs_of(remote, 1) == epochs_of(remote, 1, num_workers=2, timeout=60) == expected


def test_two_ranks_share_each_epoch_and_learn_the_same_weights(format_1, tmp_path):
    command = [sys.executable, Path(__file__).with_name("two_ranks.py"), format_1, tmp_path]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([*command, rank], env=loopback) for rank in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (torch.load(tmp_path / f"{rank}.pt", weights_only=True) for rank in "01")
    assert torch.equal(first["weight"], second["weight"])
    dataset, seen = TorchDataset(format_1, seed=3, **SMALL), first["seen"] + second["seen"]
    assert len({(epoch, asset_id) for epoch, asset_id, _ in seen}) == len(seen) == 8
    for epoch, asset_id, pictures in seen:
        dataset.set_epoch(epoch)
        assert torch.equal(pictures, dataset[dataset.asset_ids.index(asset_id)]["reference"])


def test_only_the_needed_columns_and_row_group_are_read(format_1):
    dataset = TorchDataset(format_1, maps=["depth"], seed=0)
    expected = dataset[0]
    group = sorted(dataset.asset_ids).index(expected["asset_id"])
    unneeded = {"albedo", "emission", "metallic_roughness", "normal", "mask", "material_id"}
    unneeded |= {*dataset.light_names} - {dataset.light_names[expected["light"]]}
    [path] = (format_1 / "views").iterdir()
    metadata, content = pq.read_metadata(path), bytearray(path.read_bytes())
    for index in range(metadata.num_row_groups):
        for chunk in map(metadata.row_group(index).column, range(metadata.num_columns)):
            if index != group or chunk.path_in_schema in unneeded:
                start, size = chunk.data_page_offset, chunk.total_compressed_size
                content[start : start + size] = bytes(size)
    path.write_bytes(content)
    (format_1 / "assets" / path.name).unlink()

    assert all(torch.equal(dataset[0][key], expected[key]) for key in ("depth", "reference"))
    with pytest.raises(glowkit.GlowkitError, match=f"cannot read the asset {dataset.asset_ids[1]}"):
        dataset[1]


def test_a_split_and_no_references(format_1):
    assert len(TorchDataset(format_1, "test")) == 0
    examples = list(TorchDataset(format_1, "train", maps="mask", references=0))
    assert [set(each) for each in examples] == [{"asset_id", "camera_to_world", "mask"}] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maps": ["colour"]}, "maps must be among albedo, .*, not 'colour'"),
        ({"views": ["up"]}, "views must be among front, .*, not 'up'"),
        ({"views": []}, "at least one view"),
        ({"references": -1}, "references must be a whole number"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"split": "dev"}, "split must be"),
    ],
)
def test_a_bad_argument_is_named(format_1, options, message):
    with pytest.raises(glowkit.GlowkitError, match=message):
        TorchDataset(format_1, **options)


def test_the_documented_training_loop_runs_and_learns(format_1, pytestconfig, monkeypatch, capsys):
    page = (pytestconfig.rootpath / "docs/extending.md").read_text()
    [program] = re.search(r"## Train your own model.*?```python\n(.*?)```", page, re.S).groups()
    assert len(program.splitlines()) < 20
    monkeypatch.chdir(format_1.parent)
    Path("out").mkdir()
    format_1.rename("out/sample-dataset")
    torch.manual_seed(0)
    exec(program, {"__name__": "__main__"})
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < losses[0] / 2
