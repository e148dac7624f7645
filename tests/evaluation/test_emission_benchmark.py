import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.blender_bench import Bench
from support.evaluation_tools import NO_NETWORKS, PLAIN, repainted, write_predictions

import glowkit
from glowkit.assets import load
from glowkit.assets.gltf.writer import encode_glb
from glowkit.assets.load import load_scene
from glowkit.core.limits import Limits
from glowkit.evaluation.cases import BRIGHT, CURATED_LIMITS, DIM, MAIN, listed_cases
from glowkit.evaluation.emission_benchmark import Appearance
from glowkit.evaluation.run import predict_cases
from glowkit.evaluation.settings import CaseSettings, EvaluationSettings
from glowkit.imaging.colour import srgb_to_linear
from glowkit.imaging.scores import psnr
from glowkit.inference.texturing.texture_pipeline import find_jobs
from glowkit.rendering.supervisor import Blender


def evaluate(predictions, dataset, out, settings=PLAIN):
    return glowkit.evaluate(predictions, dataset, out, "all", settings, progress=False)


@pytest.fixture(scope="module")
def truth(sample_dataset, tmp_path_factory):
    return write_predictions(sample_dataset, tmp_path_factory.mktemp("truth"))


def test_the_truth_scores_perfectly_and_trivial_methods_do_not(truth, sample_dataset, tmp_path):
    result = evaluate(truth, sample_dataset, tmp_path)
    scores = pd.read_parquet(tmp_path / "scores.parquet")
    assert sorted(scores["asset_id"]) == sorted(sample_dataset)
    assert (scores["status"] == "scored").all() and (scores["strength_rmse"] == 0).all()
    # Blender made the dataset's maps and Embree these, so a few levels differ by one.
    assert scores[["albedo_object_psnr", "emission_object_psnr"]].min(axis=None) > 50
    assert scores[["albedo_ssim", "emission_ssim", "emission_dice"]].min(axis=None) > 0.995
    assert result.value("emission_dice", "no emission") == 0
    assert result.value("albedo_object_psnr", "mean colour") < 25
    assert result.value("strength_rmse", "mean strength") == pytest.approx(
        scores["true_strength"].std(ddof=0)
    )
    assert scores["albedo_lpips"].isna().all()
    assert "| FID ↓ | unavailable |" in (tmp_path / "results.md").read_text()
    assert (tmp_path / "results.html").read_text().count("<img") == len(scores)


def test_black_emission_gets_dice_0(sample_dataset, tmp_path):
    def darken(tree):
        for material in tree["materials"]:
            material["emissiveFactor"] = [0, 0, 0]

    result = evaluate(write_predictions(sample_dataset, tmp_path, darken), sample_dataset, tmp_path)
    assert (result.scores["emission_dice"] == 0).all()
    assert result.value("emission_psnr") == result.value("emission_psnr", "no emission")
    assert result.value("albedo_psnr") > 50


def test_scores_fall_steadily_as_damage_grows(sample_dataset, tmp_path):
    rows = []
    for share in (0.004, 0.02, 0.1):
        slide = repainted(lambda it, share=share: np.roll(it, round(share * len(it)), (0, 1)))
        folder = write_predictions(sample_dataset, tmp_path / str(share), slide)
        rows.append(evaluate(folder, sample_dataset, folder).scores.mean(numeric_only=True))
    steps = pd.DataFrame(rows).diff()[1:]
    assert (steps.filter(regex="psnr|ssim|dice") < 0).all(axis=None), steps.T
    assert (steps["albedo_error_near_glow"] > 0).all()


def test_glare_leakage_is_the_error_added_by_a_unit_of_strength(truth, sample_dataset, tmp_path):
    folder = shutil.copytree(truth, tmp_path / "predictions")
    write_predictions(sample_dataset, folder, subfolder=DIM)
    write_predictions(sample_dataset, folder, repainted(lambda it: it * 0 + 255), BRIGHT)
    scores = evaluate(folder, sample_dataset, tmp_path).scores.set_index("asset_id")
    white = evaluate(folder / BRIGHT, sample_dataset, tmp_path).scores.set_index("asset_id")
    for case in listed_cases(sample_dataset, "all", PLAIN):
        span = case.strengths[BRIGHT] - case.strengths[DIM]
        error = white.loc[case.asset_id, "albedo_error_near_glow"]
        assert error > 0.1
        assert scores.loc[case.asset_id, "glare_leakage"] == pytest.approx(error / span, abs=1e-3)


def test_missing_broken_and_turned_predictions_are_counted(truth, sample_dataset, tmp_path):
    folder = shutil.copytree(truth, tmp_path / "<b>predictions")
    missing, broken, turned, moved = sorted(folder.iterdir())
    missing.unlink()
    broken.write_bytes(broken.read_bytes()[:500])
    for path, change in [
        (turned, {"rotation": [0.5**0.5, 0, 0, 0.5**0.5]}),
        (moved, {"scale": [7, 7, 7], "translation": [1, 2, 3]}),
    ]:
        tree = load_scene(path).tree
        tree["nodes"].append({"children": tree["scenes"][0]["nodes"], **change})
        tree["scenes"][0]["nodes"] = [len(tree["nodes"]) - 1]
        path.write_bytes(encode_glb(tree))
    moved.rename(moved.with_suffix(".GLB"))
    result = evaluate(folder, sample_dataset, tmp_path / "out")
    scores = result.scores.set_index("asset_id").sort_index()
    assert scores["status"].tolist() == ["missing", "unreadable", "scored", "scored"]
    assert scores["emission_dice"].iloc[[0, 1, 3]].tolist() == pytest.approx([0, 0, 1], abs=0.01)
    assert result.value("emission_dice") == pytest.approx(scores["emission_dice"].sum() / 4)
    notes = " ".join(result.notes)
    assert "2 of 4" in notes and f"perhaps turned: 1 ({turned.stem})" in notes
    assert f"Missing, and scored as an empty frame: 1 ({missing.stem})" in notes


def test_a_mesh_too_large_to_texture_by_default_is_scored(truth, sample_dataset, monkeypatch):
    asset = next(iter(sample_dataset.values()))
    path = truth / f"{asset.asset_id}.glb"
    monkeypatch.setattr(load, "MeshLimits", lambda: CURATED_LIMITS.check({"triangles": 1}))
    with pytest.raises(glowkit.GlowkitError, match=r"over limits\.triangles"):
        load_scene(path)
    assert Appearance.of_file(path, asset).mask.any()
    assert CURATED_LIMITS.triangles >= Limits().triangles


@pytest.mark.parametrize(
    ("factor", "strength", "gain"),
    [(0.5, 0.5, 0.25), (0.5, 2, 0.5), (0.5, 4, 2 / 3), (0.5, 50, None), (5, 1, None)],
)
def test_strength_outside_the_range_counts_towards_the_map(
    sample_dataset, tmp_path, factor, strength, gain
):
    asset = next(iter(sample_dataset.values()))
    tree = load_scene(Path(asset.record["source_uri"])).tree
    for material in tree["materials"]:
        material["emissiveFactor"] = np.multiply(
            material.get("emissiveFactor", [0] * 3), factor
        ).tolist()
        material["extensions"] = {"KHR_materials_emissive_strength": {"emissiveStrength": strength}}
    (tmp_path / "a.glb").write_bytes(encode_glb(tree))
    shown, true = Appearance.of_file(tmp_path / "a.glb", asset), Appearance.true(asset, 1)
    ratio = srgb_to_linear(shown.emission).sum() / srgb_to_linear(true.emission).sum()
    assert ratio == pytest.approx(gain or 1 / asset.record["emission_peak"], rel=0.02)
    assert shown.strength == strength


def test_the_list_is_fixed_and_a_shorter_one_starts_the_longer(sample_dataset):
    cases = listed_cases(sample_dataset, "all", CaseSettings())
    assert cases[:2] == listed_cases(sample_dataset, "all", CaseSettings(count=2))
    assert cases != listed_cases(sample_dataset, "all", CaseSettings(seed=1))
    for case in cases:
        views = sample_dataset[case.asset_id].reference_views
        assert all(case.view in views[strength] for strength in case.strengths.values())


def test_the_test_set_is_bare_and_ready_to_texture(sample_dataset, tmp_path, validator_errors):
    kit = tmp_path / "kit"
    assert glowkit.write_test_set(sample_dataset, kit, "all") == 4
    assert len(find_jobs(kit, tmp_path / "out")) == 12
    assert glowkit.write_test_set(sample_dataset, tmp_path / "short", "all", {"count": 1}) == 1
    assert "true_strength" not in pd.read_csv(kit / "cases.csv")
    case = listed_cases(sample_dataset, "all", PLAIN)[0]
    asset, mesh = sample_dataset[case.asset_id], kit / f"{case.asset_id}.glb"
    scene = load_scene(mesh)
    assert not scene.mesh.uv.any() and not scene.tree.get("images")
    np.testing.assert_allclose(scene.mesh.triangles, asset.mesh.triangles, atol=1e-6)
    assert not validator_errors(mesh)
    picture = np.asarray(Image.open(mesh.with_suffix(".png"))) / 255
    expected = asset.views[case.view].reference(case.light, case.strengths[MAIN])
    np.testing.assert_allclose(picture, expected, atol=0.51 / 255)
    with pytest.raises(glowkit.GlowkitError, match="not an empty folder"):
        glowkit.write_test_set(sample_dataset, kit, "all")


def test_a_checkpoint_is_run_once_for_the_same_weights(tiny_checkpoint, sample_dataset, tmp_path):
    def run(**changes):
        settings = {"networks": NO_NETWORKS, "count": 1, **changes}
        return evaluate(tiny_checkpoint, sample_dataset, tmp_path, settings).scores

    first = run(texture_size=64)
    assert first["outline_iou"][0] > 0.99 and first["glare_leakage"].notna().all()
    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("predictions/**/*.glb")}
    lost = next(iter(made))
    lost.unlink()
    pd.testing.assert_frame_equal(run(texture_size=64), first)
    assert [path for path, time in made.items() if path.stat().st_mtime_ns != time] == [lost]
    assert run(texture_size=128, glare=False)["albedo_psnr"][0] != first["albedo_psnr"][0]

    [main] = tmp_path.glob("predictions/*.glb")
    before, dataset = main.read_bytes(), sample_dataset
    settings = EvaluationSettings(texture_size=128, glare=False)
    [case] = listed_cases(dataset, "all", CaseSettings(count=1, glare=False))
    other = replace(case, view="top" if case.view == "front" else "front")
    predict_cases(tiny_checkpoint, dataset, [other], main.parent, settings, None, False)
    assert main.read_bytes() != before

    theirs = Path(dataset[case.asset_id].record["source_uri"]).read_bytes()
    main.write_bytes(theirs)
    with pytest.raises(glowkit.GlowkitError, match="not written by `glowkit evaluate`"):
        run()
    assert main.read_bytes() == theirs


def test_bad_input_gets_one_line(truth, sample_dataset, tmp_path):
    with pytest.raises(glowkit.GlowkitError, match="no file for any of the 4 listed assets"):
        evaluate(tmp_path, sample_dataset, tmp_path)
    with pytest.raises(glowkit.GlowkitError, match="not a folder of predictions"):
        evaluate(tmp_path / "absent", sample_dataset, tmp_path)
    command = ["evaluate", truth, "--data", sample_dataset.folder, "--out", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "glowkit", *command], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "--split all" in done.stderr


@pytest.mark.parametrize("name", ["geothermal-power-station", "thor-midgard-serpent"])
def test_artists_files_look_as_curation_drew_them(shared, tmp_path, name):
    """The first has an unblended palette; the second, more Draco vertices than it declares."""
    [path] = (shared / "assets" / name).glob("*.gl*")
    with closing(Blender(Limits())) as blender:
        asset = SimpleNamespace(views=Bench(blender, tmp_path).render(path, resolution=48).views)
    shown, true = Appearance.of_file(path, asset), Appearance.true(asset, 1)
    assert psnr(shown.albedo[true.mask > 0], true.albedo[true.mask > 0]) > 35


def test_the_split_argument_alone_chooses_the_assets(format_1, tmp_path):
    empty = glowkit.open_dataset(format_1, "validation")
    assert not empty and glowkit.write_test_set(empty, tmp_path / "set", "all") == 4
    with pytest.raises(glowkit.GlowkitError, match="split must be one of"):
        glowkit.evaluate(tmp_path / "set", empty, tmp_path / "scores", "val")
    assert not (tmp_path / "scores").exists()
