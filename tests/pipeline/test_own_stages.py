"""Stages that users write, on real Ray."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import threading
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from support.pipeline_tools import QUICK, assert_same_dataset, rows_by_name, verdicts

import glowkit
from glowkit.report.funnel import Funnel


class Height(glowkit.Stage):
    """Keeps <tall> assets."""

    needs = "maps"
    columns: ClassVar = {"height": float, "extent": list[float], "side": int}
    axis: int = 1
    least: float = 0.0

    def measure(self, asset):
        extent = np.ptp(asset.mesh.vertices, axis=0)
        side = len(asset.views["front"].alpha)
        return {"height": extent[self.axis], "extent": extent, "side": side}

    def judge(self, row):
        if row["height"] < self.least:
            raise glowkit.Rejection("too_low", f"only {row['height']:.2f}")


class MeanAlbedo(glowkit.Stage):
    needs = "render"
    columns: ClassVar = {"albedo_by_height": float}

    @cached_property
    def network(self):
        return {"mean": np.mean, "lock": threading.Lock()}  # A lock cannot be pickled.

    def measure(self, asset):
        albedo = self.network["mean"](asset.views["front"].albedo)
        return {"albedo_by_height": albedo / asset.record["height"]}


class Faulty(glowkit.Stage):
    columns: ClassVar = {"number": int}
    fault: str

    def measure(self, asset):
        if self.fault in ("raises", asset.asset_id):
            return {"number": 1 // 0}
        if self.fault == "rejects":
            raise glowkit.Rejection("too_early")
        if self.fault == "mesh":
            return {"number": len(asset.mesh.faces)}
        faults = {"undeclared": {"other": 1}, "wrong_type": {"number": 1.5}, "no_dict": 1}
        return faults.get(self.fault, {})

    def judge(self, row):
        return False if self.fault == "returns" else None


def heights(dataset):
    return {key: np.ptp(asset.mesh.vertices[:, 1]) for key, asset in dataset.items()}


def test_a_stage_gets_columns_a_reason_a_cache_and_a_place(few, out, undisturbed, calls, caplog):
    true = heights(undisturbed)
    lowest, second = sorted(true.values())[:2]
    dataset = glowkit.curate(few, out, QUICK, stages=[Height(least=(lowest + second) / 2)])
    assert calls == {"render": 4, "stage": 4}  # The renders are the small ones with maps.
    assert set(dataset) == {key for key in true if true[key] > lowest}
    for key, asset in dataset.items():
        assert asset.record["height"] == asset.record["extent"][1] == pytest.approx(true[key])
        assert (asset.record["stage"], asset.record["side"]) == ("height", 24)
    (low,) = (row for row in rows_by_name(dataset).values() if row["reason"] == "too_low")
    assert (low["stage"], low["detail"]) == ("height", f"only {lowest:.2f}")
    assert low["render_hash"] is None  # It ended before the full render.
    last = Funnel(dataset.folder).steps[-1]
    assert (last.stage.name, last.reached, last.passed) == ("height", 4, 3)
    assert "Keeps &lt;tall&gt; assets." in (out / "report.html").read_text()
    assert "| height | 4 | 3 | `too_low` 1 |" in (out / "README.md").read_text()

    # A threshold repeats no work, but a setting that `measure` reads does.
    calls.clear()
    assert len(glowkit.curate(few, out, QUICK, stages=[Height])) == 4 and not calls
    dataset = glowkit.curate(few, out, QUICK | {"height": {"axis": 0}}, stages=[Height()])
    assert calls == {"stage": 4}
    assert all(it.record["height"] == it.record["extent"][0] for it in dataset.values())

    # A pilot without the stage leaves its mark on the other rows, and a whole run removes it.
    dataset = glowkit.curate(few, out, QUICK, limit=1)
    assert dataset.manifest["height"].count() >= 3
    assert Funnel(dataset.folder).stages[-1].about == "Keeps <tall> assets."
    caplog.clear()
    glowkit.curate(few, out, QUICK)
    assert "This run lacks the stage height" in caplog.text
    assert_same_dataset(out, undisturbed)


def test_an_asset_whose_file_has_gone_is_not_said_to_pass_a_new_stage(few, out, caplog):
    class Nothing(glowkit.Stage):
        def checks(self):
            return [glowkit.Check("vertex_count", "Vertices", least=1, most=float("inf"))]

        def judge(self, row):
            raise glowkit.Rejection("unwanted")

    # The copies' paths sort first, so they become the originals, and reuse the renders.
    copies = shutil.copytree(few, few.parent / "a-copy")
    gone = glowkit.curate(copies, out, QUICK).records.to_pylist()[0]
    Path(gone["source_uri"]).unlink()
    dataset = glowkit.curate(copies, out, QUICK, stages=[Nothing])
    assert list(dataset) == [gone["asset_id"]]
    assert "could not be read again: 1." in caplog.text
    last = Funnel(dataset.folder).steps[-1]
    assert (last.stage.name, last.reached, last.passed) == ("nothing", 3, 0)
    assert last.stage.checks[0].most is None  # The page's JSON cannot hold an infinity.


def test_a_later_stage_sees_the_full_render_and_earlier_columns(few, out):
    stages = [Height(), MeanAlbedo()]
    assert stages[1].network  # as after trying `measure` in this process
    glowkit.curate(few, out, QUICK | {"coarse": {"min_vertices": 10**6}})  # None stays accepted.
    rows = glowkit.curate(few, out, QUICK, stages=stages, until="height").manifest
    assert (rows["status"] == "pending").sum() == rows["height"].count() == 4
    assert rows["albedo_by_height"].count() == 0
    dataset = glowkit.curate(few, out, QUICK, stages=stages)
    assert len(dataset) == 4
    for key, height in heights(dataset).items():
        expected = dataset[key].views["front"].albedo.mean() / height
        assert dataset[key].record["albedo_by_height"] == pytest.approx(expected)


def test_missing_values_and_odd_text_reach_the_manifest(few, out, tmp_path):
    class Gaps(glowkit.Stage):
        columns: ClassVar = {"nan": float, "none": float, "length": int}

        def measure(self, asset):
            return {"nan": np.nan, "none": None, "length": len(asset.record["source_root"])}

    folder = shutil.copytree(few, tmp_path / "caf\udce9")  # Its name is not UTF-8.
    dataset = glowkit.curate(folder, out, QUICK, stages=[Gaps])
    assert len(dataset) == 4
    for row in dataset.records.to_pylist():
        assert np.isnan(row["nan"]) and row["none"] is None
        assert row["length"] == len(row["source_root"])


def test_an_error_on_one_asset_costs_only_that_asset(few, out, undisturbed):
    dataset = glowkit.curate(few, out, QUICK, stages=[Faulty(fault=min(undisturbed))])
    assert set(dataset) == set(undisturbed) - {min(undisturbed)}
    (row,) = (row for row in rows_by_name(dataset).values() if row["status"] == "failed")
    assert (row["stage"], row["reason"]) == ("faulty", "stage_error")
    assert re.fullmatch(r"ZeroDivisionError: .* \(test_own_stages.py, line \d+\)", row["detail"])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raises", r"ZeroDivisionError.*test_own_stages.py, line"),
        ("undeclared", "'other', which `columns` does not declare"),
        ("wrong_type", "number must be int, not 1.5"),
        ("mesh", 'no stored mesh: set `needs` to "maps"'),
        ("rejects", "raise it in `judge`"),
        ("no_dict", "must return a dict"),
        ("returns", "raise glowkit.Rejection"),
    ],
)
def test_a_broken_stage_stops_the_run_and_spoils_nothing(few, out, undisturbed, fault, message):
    with pytest.raises(glowkit.GlowkitError, match=f"faulty failed on every asset: .*{message}"):
        glowkit.curate(few, out, QUICK, stages=[Faulty(fault=fault)])
    assert_same_dataset(out, undisturbed)


def test_workers_get_the_users_modules(few, out, tmp_path, tmp_path_factory, monkeypatch):
    (tmp_path / "face_limits.py").write_text(
        "import functools, triangles\n"
        "@functools.cache\n"
        "def corners(): return triangles.corners()\n"
        "def count(mesh): return mesh.faces.size // corners()\n"
    )
    (tmp_path / "face_stage.py").write_text(
        "import glowkit, face_limits\n"
        "class Faces(glowkit.Stage):\n"
        "    needs, columns = 'render', {'faces': int}\n"
        "    def measure(self, asset): return {'faces': face_limits.count(asset.mesh)}\n"
    )
    # This one is not beside the stage, so workers must look where the driver does.
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "triangles.py").write_text("def corners(): return 3")
    monkeypatch.syspath_prepend(elsewhere)
    dataset = glowkit.curate(few, out, QUICK | {"stages": f"{tmp_path}/face_stage.py:Faces"})
    assert [it.record["faces"] for it in dataset.values()] == [
        it.record["triangle_count"] for it in dataset.values()
    ]
    assert dataset.settings["stages"] == ["face_stage:Faces"]
    # The report needs none of the stage's code.
    (tmp_path / "face_stage.py").write_text("raise SystemExit(1)")
    subprocess.run([sys.executable, "-m", "glowkit", "report", out], cwd=tmp_path, check=True)
    assert "<h3>faces</h3>" in (out / "report.html").read_text()


def test_the_manuals_stage_runs_as_written(pytestconfig, tmp_path):
    page = (pytestconfig.rootpath / "docs/extending.md").read_text()
    section = page.partition("## Write a curation stage")[2]
    program, command = (
        re.search(f"```{kind}\n(.*?)```", section, re.S)[1] for kind in ("python", "sh")
    )
    assert len(program.splitlines()) < 25
    (tmp_path / "warm_glow.py").write_text(program)
    glowkit.write_samples(tmp_path / "out/samples", 3)

    subprocess.run([sys.executable, "warm_glow.py"], cwd=tmp_path, check=True)
    first = glowkit.open_dataset(tmp_path / "out/warm")
    shares = {name: row["blue_share"] for name, row in rows_by_name(first).items()}
    assert verdicts(first) == {
        name: "too_blue" if share > 0.33 else "accepted" for name, share in shares.items()
    }
    assert 0 < len(first) < 3

    # -P keeps the working folder off Python's path, as the installed command does.
    words = shlex.split(command.replace("\\\n", ""))
    subprocess.run([sys.executable, "-P", "-m", *words], cwd=tmp_path, check=True)
    second = glowkit.open_dataset(tmp_path / "out/warm")
    assert len(second) == 3
    assert json.dumps(second.settings["warm_glow"]) == '{"max_blue_share": 0.9}'
    # A cached measurement keeps its time, so an asset that needed no new work has the same.
    for key, asset in first.items():
        assert second[key].record["worker_seconds"] == asset.record["worker_seconds"]
