"""Verdicts on files that this project did not make."""

import numpy as np
import pytest
from support.listed_assets import curate_listed

# Every real asset is rendered, but small. That blurs these three past a luminous threshold,
BLURRED = ("porsche-911", "scifi-crate-kelvar", "stylized-lightpost")
# and it would flatter these two, which lie on either side of the faintest glow allowed.
BORDERLINE = ("kamdo-drone", "portal-frame")


@pytest.fixture(scope="module")
def assets(shared, tmp_path_factory):
    return curate_listed(shared / "assets", "index.csv", tmp_path_factory.mktemp("assets"), 32, 2)


@pytest.fixture(scope="module")
def in_detail(shared, tmp_path_factory):
    out = tmp_path_factory.mktemp("in_detail")
    return curate_listed(shared / "assets", "index.csv", out, 128, 16, BLURRED + BORDERLINE)


def test_real_assets_get_their_expected_verdicts(assets, in_detail):
    assert all(assets[1][name][1]["stage"] in ("luminous", "screen") for name in BLURRED)
    rows = assets[1] | in_detail[1]
    found = {name: row["status"] for name, (listed, row) in rows.items() if listed["expected"]}
    assert found == {name: rows[name][0]["expected"] for name in found}
    assert not [name for name, (_, row) in rows.items() if row["status"] == "failed"]


def test_twins_share_a_fingerprint_and_others_do_not(assets):
    by_fingerprint = {}
    for name, (listed, row) in assets[1].items():
        if isinstance(row["geometry_fingerprint"], str):
            by_fingerprint.setdefault(row["geometry_fingerprint"], []).append(
                listed["twin_of"] or name
            )
    emissive = [
        group
        for group in by_fingerprint.values()
        if assets[1][group[0]][0]["emission_map"] == "true"
    ]
    assert all(len(set(group)) == 1 for group in emissive)
    twins = {listed["twin_of"] for listed, _ in assets[1].values()} - {""}
    assert {group[0] for group in emissive if len(group) > 1} == twins


def test_every_accepted_asset_fills_its_frame(assets, in_detail):
    for asset in [*assets[0].values(), *in_detail[0].values()]:
        masks = np.stack([view.mask for view in asset.views.values()]) > 0
        spans = [np.ptp(np.flatnonzero(mask.any(axis))) for mask in masks for axis in (0, 1)]
        assert 0.6 < max(spans) / masks.shape[1] < 1, asset
