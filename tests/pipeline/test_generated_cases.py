"""Verdicts and maps of small generated files, each with one oddity."""

import numpy as np
import pytest
from support.listed_assets import CASES, curate_listed


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return curate_listed(CASES, "expected.csv", tmp_path_factory.mktemp("cases"), 32, 2)


def test_every_case_gets_its_status_and_reason(cases):
    found = {name: (row["status"], row["reason"]) for name, (_, row) in cases[1].items()}
    assert found == {name: (row["status"], row["reason"]) for name, (row, _) in cases[1].items()}


def test_cases_have_the_maps_of_the_one_they_vary(cases):
    dataset, rows = cases
    pairs = [(name, row["same_maps_as"]) for name, (row, _) in rows.items() if row["same_maps_as"]]
    assert pairs
    for pair in pairs:
        one, other = (dataset[rows[name][1]["asset_id"]].views for name in pair)
        for view in one:
            for kind in ("albedo", "emission", "normal", "position", "mask"):
                difference = np.abs(getattr(one[view], kind) - getattr(other[view], kind))
                assert difference.max() < 2.5 / 255, (pair, view, kind)
