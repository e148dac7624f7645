"""A second run does only what is missing."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from support.pipeline_tools import QUICK, assert_same_dataset, rows_by_name, verdicts
from support.vlm_server import vlm_server

import glowkit
from glowkit.manifests import writer


def test_a_rerun_does_nothing(few, out, undisturbed, calls):
    kept = {path: path.stat().st_ino for path in [*out.glob("views/*"), out / "report.html"]}
    glowkit.curate(few, out, QUICK)
    assert not calls
    assert {
        path: path.stat().st_ino for path in [*out.glob("views/*"), out / "report.html"]
    } == kept
    assert_same_dataset(out, undisturbed)


def test_a_report_that_fails_costs_the_run_nothing(few, out, undisturbed, caplog):
    shutil.rmtree(out / "report")
    (out / "report").write_text("a file, where its folder would go")
    (out / "report.html").unlink()
    glowkit.curate(few, out, QUICK)
    assert "its report was not written" in caplog.text
    assert_same_dataset(out, undisturbed)
    (out / "report").unlink()
    glowkit.curate(few, out, QUICK)
    assert (out / "report.html").exists()


def test_a_threshold_can_be_changed_and_changed_back_without_work(few, out, undisturbed, calls):
    counts = sorted(asset.record["vertex_count"] for asset in undisturbed.values())
    stricter = glowkit.curate(few, out, QUICK | {"coarse": {"min_vertices": counts[2]}})
    assert len(stricter) == 2
    assert_same_dataset(out, stricter)
    glowkit.curate(few, out, QUICK)
    assert not calls
    assert_same_dataset(out, undisturbed)


def test_a_new_luminous_threshold_is_measured_from_the_stored_layers(few, out, undisturbed, calls):
    dataset = glowkit.curate(few, out, QUICK | {"luminous": {"threshold": 0.4}})
    assert set(calls) == {"luminous"}
    for asset_id, asset in dataset.items():
        before = undisturbed[asset_id].record["peak_luminous_ratio"]
        assert 0 < asset.record["peak_luminous_ratio"] < before


def test_adding_a_vlm_pays_once_for_each_answer(few, out, calls):
    with vlm_server(["multiple", "single", "single", "who can say"]) as server:
        screen = {"model": "judge", "base_url": server.url, "attempts": 1, "concurrency": 1}
        dataset = glowkit.curate(few, out, QUICK | {"screen": screen})
    assert Counter(verdicts(dataset).values()) == {
        "accepted": 2,
        "multiple_objects": 1,
        "vlm_error": 1,
        "too_few_vertices": 1,
    }
    assert calls == {"render": 4, "vlm": 4}  # The four are previews.

    calls.clear()
    with vlm_server(["single"]) as server:
        dataset = glowkit.curate(few, out, QUICK | {"screen": screen | {"base_url": server.url}})
    assert calls == {"vlm": 1} and len(server.requests) == 1
    assert [asset.record["screened_by"] for asset in dataset.values()] == ["judge"] * 3


def test_added_sources_join_the_dataset(samples, out, undisturbed, tmp_path, calls):
    added = Path(shutil.copy(samples[5].path, tmp_path / "added.glb"))
    dataset = glowkit.curate(added, out, QUICK)
    assert verdicts(dataset) == verdicts(undisturbed) | {"added.glb": "accepted"}
    assert calls["render"] == 2 and calls["inspection"] == 1
    assert len(list(out.glob("views/*"))) == 1  # Small shards are merged.

    # A lower URI for the same content takes over the render, even with the first file gone.
    calls.clear()
    dataset = glowkit.curate(added.rename(tmp_path / "a-copy.glb"), out, QUICK)
    assert (verdicts(dataset)["a-copy.glb"], verdicts(dataset)["added.glb"]) == (
        "accepted",
        "duplicate",
    )
    assert set(calls) == {"header", "identity"}
    assert_same_dataset(out, dataset)


def test_a_changed_file_or_side_file_is_looked_at_again(tmp_path, calls):
    corners = [f"v {x} {y} {x * y % 3}" for x in range(12) for y in range(12)]
    faces = [f"f {n} {n + 1} {n + 12}" for n in range(1, 131)]
    asset = tmp_path / "assets/a.obj"
    asset.parent.mkdir()
    asset.write_text("\n".join(["mtllib a.mtl", "usemtl paint", *corners, *faces]))

    def verdict():
        calls.clear()
        return verdicts(glowkit.curate(asset, tmp_path / "out"))["a.obj"]

    assert verdict() in ("no_materials", "no_emission")
    asset.with_suffix(".mtl").write_text("newmtl paint\nKe 1 1 1\n")
    assert verdict() == "no_emission_map"
    assert verdict() == "no_emission_map" and not calls
    asset.with_suffix(".mtl").write_text("newmtl paint\nKe 0 0 0\n")
    assert verdict() == "no_emission"
    asset.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    assert verdict() == "too_few_vertices"


def test_stages_can_be_run_one_by_one(few, undisturbed, tmp_path, calls):
    for until in ("emission", "luminous"):
        dataset = glowkit.curate(few, tmp_path, QUICK, until=until)
        pending = [row for row in rows_by_name(dataset).values() if row["status"] == "pending"]
        assert [row["stage"] for row in pending] == [until] * 4 and not dataset
    calls.clear()
    glowkit.curate(few, tmp_path, QUICK)
    glowkit.curate(few, tmp_path, QUICK, until="coarse")
    assert not calls
    assert_same_dataset(tmp_path, undisturbed)


def test_shards_are_cut_at_their_size_and_full_ones_stay(few, out, undisturbed, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 1)
    glowkit.curate(few, out, QUICK | {"coarse": {"min_vertices": 10**6}})
    assert not list(out.glob("views/*"))
    glowkit.curate(few, out, QUICK)
    assert len(shards := set(out.glob("views/*"))) == 4
    assert_same_dataset(out, undisturbed)
    fewest = min(asset.record["vertex_count"] for asset in undisturbed.values())
    glowkit.curate(few, out, QUICK | {"coarse": {"min_vertices": fewest + 1}})
    assert len(shards & set(out.glob("views/*"))) == len(list(out.glob("views/*"))) == 3


def test_deleting_the_work_folder_repeats_no_full_render(few, out, undisturbed):
    shutil.rmtree(out / "work")
    dataset = glowkit.curate(few, out, QUICK)
    assert dataset.manifest["render_cpu_seconds"].equals(undisturbed.manifest["render_cpu_seconds"])
    assert_same_dataset(out, undisturbed)


def test_unlike_renders_are_refused(few, out, undisturbed):
    with pytest.raises(glowkit.GlowkitError, match=r"render\.resolution=24, not 32"):
        glowkit.curate(few, out, {"render": {"resolution": 32, "samples": 2}})
    assert_same_dataset(out, undisturbed)


def test_a_moved_folder_is_not_the_duplicate_of_its_unfinished_self(samples, tmp_path):
    (tmp_path / "a").mkdir()
    shutil.copy(samples[0].path, tmp_path / "a")
    glowkit.curate(tmp_path / "a", tmp_path / "out", QUICK, until="emission")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    (asset,) = glowkit.curate(moved, tmp_path / "out", QUICK).values()
    assert asset.record["source_uri"].startswith(str(moved))


def test_a_pilot_works_on_its_sample_alone(few, out, undisturbed, calls):
    glowkit.curate(few, out, QUICK | {"limits": {"texture_pixels": 9999}}, limit=1)
    assert calls["inspection"] <= 1
    assert_same_dataset(out, undisturbed)


def test_a_lists_credit_outlasts_the_list(few, out, undisturbed, tmp_path):
    asset = next(iter(undisturbed.values()))
    (tmp_path / "list.csv").write_text(f"path,author\n{asset.record['source_uri']},Listed\n")
    glowkit.curate(tmp_path / "list.csv", out, QUICK)
    assert glowkit.curate(few, out, QUICK)[asset.asset_id].record["author"] == "Listed"
