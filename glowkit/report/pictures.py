"""Give every accepted asset a preview, and some a viewer, making only those that are missing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glowkit.core import files
from glowkit.core.threads import in_threads
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.manifests import schemas
from glowkit.manifests.manifest import read_shard_index
from glowkit.manifests.migrations import read_rows
from glowkit.manifests.reader import Dataset
from glowkit.manifests.stored_render import StoredRender, damage_named, locate_renders
from glowkit.manifests.view import View
from glowkit.report import web_images
from glowkit.report.attachments import Attachments, as_script, name_for

# Raise it when `web_images` changes what it writes, and old files are made again.
PICTURE_VERSION = 1
PREFERRED_VIEWS = ("front_right", "front_left", "back_right", "back_left")
PREFERRED_STRENGTH = 2.0
PREVIEWS_PER_TASK = 64
_NOT_IN_PREVIEWS = {*schemas.MAP_NAMES, "material_id", *LIGHT_NAMES} - {web_images.PREVIEW_LIGHT}
_PREVIEW_COLUMNS = [name for name in schemas.VIEWS_SCHEMA.names if name not in _NOT_IN_PREVIEWS]
_COLUMNS = pa.schema(
    {"view": pa.string(), "strength": pa.float64(), "picture": pa.string(), "viewer": pa.string()}
)


class _Job(NamedTuple):
    name: str
    stored: StoredRender
    columns: list[str] | None
    make: Callable[[pa.Table], bytes]


def with_pictures(
    dataset: Dataset, attachments: Attachments, viewers: int, named: Collection[str], progress: bool
) -> pa.Table:
    """The accepted records, those with a viewer first, with the columns of `_COLUMNS` added.

    An asset whose shard is absent, as in a partial download, keeps what it has and gets no more.
    """
    records = dataset.records.sort_by("asset_id")
    shards = set(files.names_in(f"{dataset.folder}/views"))
    index = read_shard_index(dataset.folder)
    renders = locate_renders(dataset.folder, {name: index[name] for name in shards & index.keys()})
    previews: list[_Job] = []
    full: list[_Job] = []

    hashes = records["render_hash"].to_pylist()
    wanted = viewers - sum(attachments.keep(_name("js", key)) for key in hashes)
    rows = []
    for record in _records(records):
        key, (view, strength) = record["render_hash"], _preview_choice(record)
        picture, viewer = _name("webp", key, view, strength), _name("js", key)
        has_picture, has_viewer = attachments.keep(picture), attachments.keep(viewer)
        if stored := renders.get(key):
            if not has_picture:
                make = partial(_preview, view, strength)
                previews.append(_Job(picture, stored, _PREVIEW_COLUMNS, make))
                has_picture = True
            if not has_viewer and (wanted > 0 or record["asset_id"] in named):
                full.append(_Job(viewer, stored, None, _viewer))
                has_viewer, wanted = True, wanted - 1
        rows.append(
            {
                "view": view,
                "strength": strength,
                "picture": picture if has_picture else None,
                "viewer": viewer if has_viewer else None,
            }
        )
    in_threads(partial(_run, attachments), _by_shard(previews), "previews", progress)
    in_threads(partial(_run, attachments), [[job] for job in full], "viewers", progress)

    added = pa.Table.from_pylist(rows, _COLUMNS)
    for field, column in zip(added.schema, added.columns, strict=True):
        records = records.append_column(field, column)
    return records.take(pc.sort_indices(records["viewer"].is_null()))


def _records(records: pa.Table) -> Iterator[schemas.Row]:
    needed = ["asset_id", "render_hash", "valid_strengths", "coverage", "luminous_ratios"]
    for batch in records.select(needed).to_batches(1000):
        yield from batch.to_pylist()


def _name(suffix: str, *inputs: object) -> str:
    return name_for(repr((PICTURE_VERSION, *inputs)).encode(), suffix)


def _preview_choice(record: schemas.Row) -> tuple[str, float]:
    """Chooses a strength and a view: from a corner, unless those hide most of the glow."""
    glow = np.multiply(record["coverage"], record["luminous_ratios"][0])
    shown = dict(zip(VIEWS, glow if glow.any() else record["coverage"], strict=True))
    best = max(shown, key=shown.__getitem__)
    view = next((name for name in PREFERRED_VIEWS if shown[name] >= shown[best] / 3), best)
    strengths = record["valid_strengths"] or [1.0]
    return view, min(strengths, key=lambda strength: abs(strength - PREFERRED_STRENGTH))


def _by_shard(jobs: list[_Job]) -> list[list[_Job]]:
    """Opening a shard can cost more than a preview does, so several share the cost."""
    shards = defaultdict(list)
    for job in jobs:
        shards[job.stored.file_name].append(job)
    return [
        together[start : start + PREVIEWS_PER_TASK]
        for together in shards.values()
        for start in range(0, len(together), PREVIEWS_PER_TASK)
    ]


def _run(attachments: Attachments, jobs: list[_Job]) -> None:
    location = jobs[0].stored.location("views")
    with damage_named(location), files.parquet(location) as shard:
        for job in jobs:
            rows = read_rows(shard, "views", [job.stored.row_group], job.columns)
            attachments.write(job.name, job.make(rows))


def _preview(view: str, strength: float, rows: pa.Table) -> bytes:
    (row,) = rows.slice(rows["view"].to_pylist().index(view), 1).to_pylist()
    return web_images.preview(View(row), strength)


def _viewer(rows: pa.Table) -> bytes:
    return as_script(web_images.viewer(map(View, rows.to_pylist())))
