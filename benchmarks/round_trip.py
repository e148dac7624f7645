"""Bake a dataset's true views onto its bare meshes, export them, and render them again in Blender.

    python benchmarks/round_trip.py DATASET [--count N] [--keep DIR]

Each mesh is saved as an STL, so it has no UVs, materials or shared vertices. The rasteriser's maps
are compared with the dataset's too.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import trimesh

import glowkit
from glowkit.assets.asset_file import AssetFile
from glowkit.assets.load import load_scene
from glowkit.core.limits import Limits
from glowkit.geometry.cameras import decode_normals, decode_positions
from glowkit.imaging.scores import emission_dice, psnr
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import TextureSettings
from glowkit.inference.texturing.textured import Textured
from glowkit.inference.texturing.views import bake_glow_maps
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import views_by_name
from glowkit.rendering.jobs import RenderJob, RenderPlan
from glowkit.rendering.supervisor import Blender


def stacked(views, name):
    return np.stack([getattr(view, name) for view in views])


def compare_geometry(views, rasters):
    """In the worst view, the share of object pixels that agree."""
    true_mask, mask = stacked(views, "mask"), stacked(rasters, "mask")
    both, either = (true_mask > 0) & (mask > 0), (true_mask > 0) | (mask > 0)

    def distance(decode, name):
        return np.linalg.norm(decode(stacked(views, name)) - decode(stacked(rasters, name)), axis=3)

    pixel = views[0].camera.frame_size / views[0].resolution
    agreeing = {
        "normal": distance(decode_normals, "normal") < np.radians(1),
        "position": distance(decode_positions, "position") < pixel / 10,
    }
    return {
        name: ((agree & both).sum(axis=(1, 2)) / either.sum(axis=(1, 2))).min()
        for name, agree in agreeing.items()
    }


def round_trip(asset, blender, folder):
    views = list(asset.views.values())
    resolution = views[0].resolution
    bare, out = folder / f"{asset.asset_id}.stl", folder / f"{asset.asset_id}.glb"
    trimesh.Trimesh(asset.mesh.vertices, asset.mesh.faces, process=False).export(bare)
    settings = TextureSettings()
    prepared = PreparedMesh.prepare(load_scene(bare), settings)
    rasters = [prepared.rasteriser.view(view.camera, resolution) for view in views]
    true = {name: stacked(views, name) for name in ("albedo", "emission", "mask")}
    painted = zip(rasters, true["albedo"], true["emission"], strict=True)
    albedo, emission = bake_glow_maps(prepared, painted, settings.haze)
    Textured(prepared, views[0].reference(), albedo, emission, None, 1.0, {}).save(out)

    plan = RenderPlan(
        views=tuple(asset.views), lights=(), maps=True, resolution=resolution, samples=1
    )
    target = StoredRender(folder, f"{asset.asset_id}.parquet")
    blender.run(RenderJob(AssetFile(out, folder), plan, 0, "cpu", 1, target))
    again = list(views_by_name(target.read("views")).values())
    on_object = true["mask"] > 0
    return {
        "asset": Path(asset.record["source_uri"]).parent.name,
        "faces": len(asset.mesh.faces),
        "albedo_psnr": psnr(stacked(again, "albedo")[on_object], true["albedo"][on_object]),
        "emission_dice": emission_dice(stacked(again, "emission"), true["emission"], on_object),
        **compare_geometry(views, rasters),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    parser.add_argument("--count", type=int, help="Only the first N assets.")
    parser.add_argument("--keep", type=Path, help="Leave the GLBs and previews here.")
    arguments = parser.parse_args()
    assets = itertools.islice(glowkit.open_dataset(arguments.dataset).values(), arguments.count)
    blender = Blender(Limits())
    try:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (arguments.keep or Path(scratch)).absolute()
            folder.mkdir(parents=True, exist_ok=True)
            table = pd.DataFrame(round_trip(asset, blender, folder) for asset in assets)
    finally:
        blender.close()
    table = table.set_index("asset").sort_index()
    print(pd.concat([table, table.agg(["median", "min"])]).round(3).to_string())


if __name__ == "__main__":
    main()
