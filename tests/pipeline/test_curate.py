"""One run, from the command line and from Python."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.pipeline_tools import QUICK, Command, edit_glb, glb_as_gltf, rows_by_name, verdicts
from typer.testing import CliRunner

import glowkit
from glowkit.cli.main import app
from glowkit.geometry.cameras import VIEWS
from glowkit.manifests import schemas


@pytest.fixture(scope="module")
def run(samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    command = Command(samples[0].path.parent, "--out", folder / "out", log=folder / "log")
    assert command.finish() == 0, command.output
    return glowkit.open_dataset(folder / "out"), command.output


def test_each_stage_rejects_its_sample(run, samples):
    assert verdicts(run[0]) == {s.path.name: s.expected_reason or "accepted" for s in samples}
    rejected = run[0].manifest.query("status == 'rejected'")
    assert sorted(rejected["stage"]) == ["coarse", "emission", "luminous", "render", "screen"]


def test_the_run_shows_time_left_and_closes_with_a_funnel(run):
    lines = [line.split() for line in run[1].splitlines()]
    assert "<00:00" in run[1]
    assert ["rejected", "multiple_objects", "1"] in lines
    assert [line[1] for line in lines if line[:1] == ["passed"]] == ["11", "10", "9", "8", "7"]
    assert "7 accepted, 5 rejected, 0 failed" in run[1]


def test_the_run_leaves_a_report_and_its_time_by_stage(run):
    folder = Path(run[0].folder)
    assert f"{folder}/report.html" in run[1]
    assert len(pd.read_parquet(folder / "previews")) == 7
    seconds = json.loads((folder / "dataset.json").read_text())["stage_seconds"]
    total = run[0].manifest["worker_seconds"].sum()
    assert sum(seconds.values()) == pytest.approx(total, abs=0.01)
    assert all(seconds[stage] > 0 for stage in ("coarse", "emission", "render", "luminous"))


def test_tables_have_their_declared_schemas_and_open_in_pandas(run):
    dataset = run[0]
    for name, schema in {"manifest": schemas.MANIFEST_SCHEMA, **schemas.SHARD_TABLES}.items():
        table = pq.read_table(f"{dataset.folder}/{name}")
        assert table.schema.equals(schema)
        assert table.schema.metadata[b"glowkit_format_version"] == b"1"
    views = pd.read_parquet(f"{dataset.folder}/views")
    pairs = sorted(zip(views["asset_id"], views["view"], strict=True))
    assert pairs == sorted((asset_id, view) for asset_id in dataset for view in VIEWS)
    assert dataset.settings["render"]["resolution"] == 24


def test_an_asset_holds_all_that_training_needs(run):
    asset = next(iter(run[0].values()))
    assert np.linalg.norm(asset.mesh.vertices, axis=1).max() == pytest.approx(0.575)
    assert asset.mesh.uv.shape == (len(asset.mesh.vertices), 2)
    assert 0 <= asset.views["front"].material_id.max() < len(asset.material_names)
    assert sum(lamp.watts for lamp in asset.lights.point) == pytest.approx(180)
    assert asset.transform.shape == (4, 4)
    assert asset.split in ("train", "validation", "test")
    assert list(asset.reference_views) == asset.valid_strengths != []
    record = asset.record
    assert (record["license"], record["author"]) == ("CC0-1.0", "glowkit samples")
    assert (record["screened_by"], record["luminous_resolution"]) == ("geometry", 24)
    assert record["render_device"]


def test_reading_needs_no_ray_blender_or_torch(run):
    script = (
        "import sys, glowkit; dataset = glowkit.open_dataset(sys.argv[1]);"
        "print(next(iter(dataset.values())).views['top'].reference('area', 2).shape,"
        " {'ray', 'bpy', 'torch'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, run[0].folder], text=True)
    assert printed.strip() == "(24, 24, 4) set()"


def test_the_lowest_uri_of_equal_files_is_kept(samples, tmp_path):
    assets = tmp_path / "assets"
    for name in ("a", "b", "c"):
        glb_as_gltf(samples[0].path, assets / name / f"{name}.gltf", "mesh.bin")
    with (assets / "c/mesh.bin").open("ab") as file:
        file.write(b"the same JSON, but another buffer")
    dataset = glowkit.curate(assets, tmp_path / "out", until="coarse")
    assert verdicts(dataset) == {"a.gltf": "pending", "b.gltf": "duplicate", "c.gltf": "pending"}
    assert dataset.manifest["sha256"].nunique() == 1
    assert set(dataset.manifest["stage"]) == {"coarse"}
    assert pd.read_parquet(tmp_path / "out/views").empty


def test_odd_names_and_text_survive(samples, tmp_path):
    assets = tmp_path / "my [assets] 100%::x"
    title = '=HYPERLINK("x") <b>\ud800'
    edit_glb(samples[6].path, assets / "a.glb", lambda d: d["asset"]["extras"].update(title=title))
    shutil.copy(samples[0].path, os.fsencode(assets) + b"/caf\xe9.glb")
    shutil.copy(samples[6].path, assets / "._a.glb")
    (assets / "gone.glb").symlink_to(assets / "nowhere")
    os.mkfifo(assets / "pipe.glb")
    dataset = glowkit.curate(assets, tmp_path / "out [1]*", until="emission")
    assert verdicts(dataset) == {
        "a.glb": "no_emission",
        "caf\\udce9.glb": "pending",
        "gone.glb": "unreadable",
        "pipe.glb": "unreadable",
    }
    assert rows_by_name(dataset)["a.glb"]["title"] == '=HYPERLINK("x") <b>\\ud800'
    assert rows_by_name(dataset)["a.glb"]["sha256"] is None


def test_malformed_headers_fail_alone(samples, tmp_path):
    edits = {
        "cycle": lambda d: d["nodes"][0].update(children=[0]),
        "no-accessor": lambda d: d.update(accessors=[]),
        "text-factor": lambda d: [m.update(emissiveFactor="abc") for m in d["materials"]],
        "nan-factor": lambda d: [m.update(emissiveFactor=[np.nan] * 3) for m in d["materials"]],
        "vast-count": lambda d: [a.update(count=10**30) for a in d["accessors"]],
        "endless-count": lambda d: [a.update(count=np.inf) for a in d["accessors"]],
    }
    for name, edit in edits.items():
        edit_glb(samples[0].path, tmp_path / f"assets/{name}.glb", edit)
    edit_glb(samples[0].path, tmp_path / "assets/old.glb", lambda d: d["asset"].update(version="1"))
    dataset = glowkit.curate(tmp_path / "assets", tmp_path / "out")
    unreadable = {f"{name}.glb": "unreadable" for name in edits}
    assert verdicts(dataset) == unreadable | {"old.glb": "unsupported_format"}


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"file_bytes": 1000}, "too_large"),
        ({"triangles": 10}, "too_large"),
        ({"texture_pixels": 64}, "too_large"),
        ({"timeout_s": 0.01}, "timeout"),
        ({"memory_gb": 0.01}, "out_of_memory"),
    ],
)
def test_limits_cost_one_failed_row(samples, tmp_path, limits, reason):
    dataset = glowkit.curate(samples[0].path, tmp_path, QUICK | {"limits": limits})
    (row,) = rows_by_name(dataset).values()
    assert (row["status"], row["reason"]) == ("failed", reason)
    assert f"limits.{next(iter(limits))}" in row["detail"]


def test_a_side_file_outside_the_root_is_not_read(samples, tmp_path):
    asset = glb_as_gltf(samples[0].path, tmp_path / "root/inner/a.gltf", "../outside.bin")
    refused = glowkit.curate(asset.parent, tmp_path / "narrow", until="coarse")
    allowed = glowkit.curate(tmp_path / "root", tmp_path / "wide", until="coarse")
    assert (verdicts(refused), verdicts(allowed)) == (
        {"a.gltf": "unreadable"},
        {"a.gltf": "pending"},
    )


def test_the_materials_recipe_keeps_assets_that_do_not_glow(samples, tmp_path):
    def drop_maps(document):
        for material in document["materials"]:
            del material["pbrMetallicRoughness"]["metallicRoughnessTexture"]

    plain = edit_glb(samples[0].path, tmp_path / "plain.glb", drop_maps)
    dark = next(sample.path for sample in samples if sample.expected_reason == "no_emission")
    dataset = glowkit.curate([plain, dark], tmp_path / "out", QUICK | {"recipe": "materials"})
    assert verdicts(dataset) == {"plain.glb": "no_metallic_roughness_map", dark.name: "accepted"}
    (asset,) = dataset.values()
    view = asset.views["front"]
    assert asset.valid_strengths == [] and view.emission.max() == 0
    assert max(view.layer("glow").max() for view in asset.views.values()) < 1e-6
    assert view.metallic_roughness[view.mask > 0].std() > 0.05


def test_a_pilot_is_seeded_nested_and_projected(samples, tmp_path):
    for index in range(40):
        edit_glb(
            samples[0 if index % 4 == 0 else 6].path,
            tmp_path / f"assets/{index}.glb",
            lambda document, index=index: document["asset"].update(generator=str(index)),
        )

    def pilot(name, *flags):
        arguments = ["curate", str(tmp_path / "assets"), "--out", str(tmp_path / name)]
        result = CliRunner().invoke(app, [*arguments, "--until", "emission", *flags])
        assert result.exit_code == 0, result.output
        return verdicts(glowkit.open_dataset(tmp_path / name)), result.stdout

    small, _ = pilot("small", "--limit", "4")
    large, printed = pilot("large", "--limit", "20")
    other, _ = pilot("other", "--limit", "4", "--set", "seed=1")
    assert len(small) == 4 and small.keys() < large.keys() and small.keys() != other.keys()
    projection = json.loads((tmp_path / "large/dataset.json").read_text())["projection"]
    assert projection["passing"] == 2 * list(large.values()).count("pending")
    assert projection["passing_range"][0] < projection["passing"] < projection["passing_range"][1]
    seconds = glowkit.open_dataset(tmp_path / "large").manifest["worker_seconds"].sum()
    assert projection["worker_hours"] == pytest.approx(2 * seconds / 3600)
    assert all(word in printed for word in ("to all 40", "yield", "hours", "disk", "VLM calls"))


def test_it_runs_inside_a_notebooks_event_loop(samples, tmp_path):
    async def cell():
        return glowkit.curate(samples[6].path, tmp_path)

    assert list(verdicts(asyncio.run(cell())).values()) == ["no_emission"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent is not a file"),
        (["{empty}"], "holds no assets"),
        (["objaverse-xl:nowhere"], "has no source 'nowhere'"),
        (["{asset}", "--set", "render.resolutoin=8"], "render.resolutoin: no such setting"),
        (["{asset}", "--set", "render.samples=many"], "render.samples"),
        (["{asset}", "--config", "absent.yaml"], "cannot read settings"),
    ],
)
def test_bad_arguments_get_one_line_before_any_work(samples, tmp_path, arguments, message):
    arguments = [text.format(empty=tmp_path, asset=samples[0].path) for text in arguments]
    result = CliRunner().invoke(app, ["curate", *arguments, "--out", str(tmp_path / "out")])
    assert result.exit_code == 1
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_someone_elses_folder_is_left_alone(samples, tmp_path):
    (tmp_path / "assets").mkdir()
    with pytest.raises(glowkit.GlowkitError, match="is no dataset"):
        glowkit.curate(samples[0].path, tmp_path)
    with pytest.raises(glowkit.GlowkitError, match="not a glowkit dataset"):
        glowkit.open_dataset(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["assets"]
