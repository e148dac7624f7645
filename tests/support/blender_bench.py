"""Run assets through the Blender child, and compare what comes back."""

import itertools
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from glowkit.assets.asset_file import AssetFile
from glowkit.core.errors import AssetError
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import views_by_name
from glowkit.rendering.jobs import InspectJob, RenderJob, RenderPlan

MAPS = ("mask", "albedo", "emission", "metallic_roughness", "normal", "position")


@dataclass
class Render:
    views: dict
    asset: dict

    @property
    def vertices(self):
        return np.reshape(self.asset["vertices"], (-1, 3))

    @property
    def faces(self):
        return np.reshape(self.asset["faces"], (-1, 3))

    @property
    def transform(self):
        return np.reshape(self.asset["transform"], (4, 4))


class Bench:
    def __init__(self, blender, folder):
        self._blender, self._folder = blender, folder
        self._names = (f"{number}.parquet" for number in itertools.count())

    def inspect(self, path):
        return self._blender.run(InspectJob(AssetFile(path, path.parent)))

    def failure(self, path):
        with pytest.raises(AssetError) as caught:
            self.inspect(path)
        return caught.value

    def render(self, path, views=("front_right",), lights=(), resolution=32, samples=1):
        plan = RenderPlan(
            views=views, lights=lights, maps=True, resolution=resolution, samples=samples
        )
        target = StoredRender(self._folder, next(self._names))
        self._blender.run(RenderJob(AssetFile(path, path.parent), plan, 7, "cpu", 1, target))
        rows = target.read("views")
        asset = target.read("assets").to_pylist()[0]
        asset["cameras"] = {
            row["view"]: np.reshape(row["camera_to_world"], (4, 4)) for row in rows.to_pylist()
        }
        return Render(views_by_name(rows), asset)

    def examine(self, path):
        return self.inspect(path), self.render(path)


def assert_same_maps(render, expected, names=MAPS):
    """To within rounding, but for a pixel or two where a ray grazes an edge."""
    for (view_name, view), name in itertools.product(render.views.items(), names):
        error = np.abs(getattr(view, name) - getattr(expected.views[view_name], name))
        wrong = (np.atleast_3d(error).max(axis=2) > 2.5 / 255).sum()
        assert wrong <= 2, f"{name} differs at {wrong} pixels, by up to {error.max():.3f}"


def assert_same_asset(examined, expected):
    (inspection, render), (expected_inspection, expected_render) = examined, expected
    outline, expected_outline = inspection.summary, expected_inspection.summary
    assert inspection.missing_textures == (), inspection.missing_textures
    assert outline.vertex_count == expected_outline.vertex_count, outline
    assert outline.triangle_count == expected_outline.triangle_count, outline
    assert [material.model_dump() for material in outline.materials] == [
        pytest.approx(material.model_dump()) for material in expected_outline.materials
    ], outline
    assert_same_maps(render, expected_render)


def run_script(name, *arguments):
    """In a process of its own, since bpy is one global session that tests would share."""
    script = Path(__file__).parent / "scripts" / name
    done = subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
