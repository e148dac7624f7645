"""`glowkit export --format images`."""

import json

import imagecodecs
import numpy as np
import pandas as pd
import pytest
from support.sharing_tools import edit_manifest, other_row
from typer.testing import CliRunner

import glowkit
from glowkit.cli.main import app


def read(path):
    return imagecodecs.png_decode(path.read_bytes())


def test_each_valid_strength_light_and_view_is_a_png(bare, tmp_path):
    def keep_two(rows):
        rows[0].update(valid_strengths=[1.25, 3.0], reference_views=[["front"], ["front", "top"]])
        rows[1].update(valid_strengths=[], reference_views=[])
        return rows[:2]

    edit_manifest(bare, keep_two)
    out = tmp_path / "images"
    result = CliRunner().invoke(app, ["export", str(bare), "--format", "images", "--out", str(out)])
    count = 10 * (8 + 2 * 3) + 10 * 8
    assert f"Wrote {count} pictures" in result.stdout and len([*out.rglob("*.png")]) == count

    dataset = glowkit.open_dataset(bare)
    asset = next(iter(dataset.values()))
    folder, view = out / asset.split / asset.asset_id, asset.views["front_right"]
    images = {path.stem: read(path) for path in folder.glob("front_right/*")}
    expected = {name: getattr(view, name) for name in ("albedo", "emission", "normal", "mask")}
    expected["metallic"], expected["roughness"] = np.moveaxis(view.metallic_roughness, -1, 0)
    expected["area_1.25"] = view.reference("area", 1.25)
    expected["point_3.00"] = view.reference("point", 3)
    for name, image in expected.items():
        np.testing.assert_allclose(images[name], 255 * image, atol=0.501)
    np.testing.assert_allclose(images["position"], 65535 * view.position, atol=0.01)
    np.testing.assert_array_equal(images["material_id"], view.material_id + 1)

    camera = json.loads((folder / "cameras.json").read_text())["front_right"]
    np.testing.assert_allclose(camera["camera_to_world"], view.camera.camera_to_world)
    described = json.loads((folder / "asset.json").read_text())
    assert described["reference_views"] == {"1.25": ["front"], "3.00": ["front", "top"]}
    assert described["license"] == "CC0-1.0"
    assert list(pd.read_csv(out / "credits.csv", dtype=str).asset_id) == list(dataset)


def test_an_export_is_whole_or_absent(bare, tmp_path):
    (shard,) = bare.glob("views/*")
    shard.write_bytes(b"cut short")
    with pytest.raises(glowkit.GlowkitError, match="cannot read the asset"):
        glowkit.export(bare, tmp_path / "images", "images")
    edit_manifest(bare, lambda rows: [other_row(0)])
    with pytest.raises(glowkit.GlowkitError, match="has no accepted asset"):
        glowkit.export(bare, tmp_path / "images", "images")
    assert [*tmp_path.iterdir()] == [bare]
