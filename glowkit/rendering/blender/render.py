"""Carry out a render plan, and store the result."""

import time
from pathlib import Path

import pyarrow as pa

from glowkit.manifests import schemas
from glowkit.manifests.folder import write_render
from glowkit.manifests.rows import asset_row, view_row
from glowkit.rendering.blender.studio import Studio
from glowkit.rendering.jobs import RenderJob
from glowkit.rendering.limits import Limits


def render_asset(job: RenderJob, limits: Limits, scratch: Path) -> None:
    started = time.process_time()
    plan = job.plan
    studio = Studio(job, limits, scratch)
    # Light adds linearly, so these layers give every light at every strength.
    layers = studio.layers(plan.lights)
    maps = studio.maps() if plan.maps else {}

    views = [
        view_row(view, plan.resolution, crop, layers[view], maps.get(view))
        for view, crop in studio.crops.items()
    ]
    asset = {}
    if plan.maps:
        names = [reading.outline.name for reading in studio.loaded.materials.values()]
        asset = asset_row(studio.mesh, names, studio.loaded.transform, studio.lights)
    asset.update(
        render_device=studio.cycles.device, render_cpu_seconds=time.process_time() - started
    )
    tables = {
        "views": pa.Table.from_pylist(views, schemas.VIEWS),
        "assets": pa.Table.from_pylist([asset], schemas.ASSETS),
    }
    write_render(job.target, tables)
