"""A dataset that the first release wrote is resumed, and gives the same results."""

import json

import pandas as pd
import pytest

import glowkit

SETTINGS = {"render": {"resolution": 32, "samples": 2}, "luminous": {"max_ratio": 0.98}}
# These follow from the path, and the stored dataset's files are elsewhere.
OF_THE_PATH = ["asset_id", "source_uri", "source_root", "worker_seconds"]


def test_its_work_is_reused_and_its_rows_are_the_same(format_1, few, calls):
    before = glowkit.open_dataset(format_1)
    rows = before.manifest
    albedos = {it.record["content_hash"]: it.views["front"].albedo for it in before.values()}
    after = glowkit.curate(few, format_1, SETTINGS)

    assert set(calls) <= {"header", "identity"}  # Nothing is imported or rendered again.
    is_new = after.manifest["source_uri"].str.startswith(str(few))
    resumed = after.manifest[is_new].drop(columns=OF_THE_PATH).reset_index(drop=True)
    # Whichever copy has the lower path is the original, and the other is its duplicate.
    verdict = ["status", "stage", "reason", "detail", "valid_strengths", "reference_views"]
    expected = rows.drop(columns=OF_THE_PATH)
    pd.testing.assert_frame_equal(resumed.drop(columns=verdict), expected.drop(columns=verdict))
    originals = after.manifest[after.manifest["reason"] != "duplicate"]
    pd.testing.assert_frame_equal(
        originals.drop_duplicates("title").sort_values("title")[verdict].reset_index(drop=True),
        rows.sort_values("title")[verdict].reset_index(drop=True),
    )
    assert len(after) == 4
    for asset in after.values():
        assert (asset.views["front"].albedo == albedos[asset.record["content_hash"]]).all()


def test_a_new_stage_reads_its_stored_probes(format_1, few, calls):
    class Glow(glowkit.Stage):
        columns = {"front_coverage": float}  # noqa: RUF012

        def measure(self, asset):
            return {"front_coverage": asset.views["front"].alpha.mean()}

    dataset = glowkit.curate(few, format_1, SETTINGS, stages=[Glow])
    assert calls["stage"] == 4 and not calls["render"]
    rows = [asset.record for asset in dataset.values()]
    assert len(rows) == 4
    for row in rows:
        assert row["front_coverage"] == pytest.approx(row["coverage"][0], abs=0.02)


def test_it_is_reported_with_the_five_stages(format_1):
    assert "stages" not in json.loads((format_1 / "dataset.json").read_text())
    glowkit.report(format_1, viewers=0)
    card = (format_1 / "README.md").read_text()
    assert "| coarse | 5 | 4 | `too_few_vertices` 1 |" in card and "| screen | 4 | 4 |" in card
