"""Give every accepted asset a preview, and some a viewer, making only those that are missing."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glowkit.errors import GlowkitError
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.manifests import files, schemas
from glowkit.manifests.dataset import Dataset
from glowkit.manifests.folder import StoredRender
from glowkit.manifests.manifest_file import read_shard_index
from glowkit.manifests.store import locate_renders
from glowkit.manifests.threads import in_threads
from glowkit.manifests.view import View
from glowkit.pipeline.report import web_images
from glowkit.pipeline.report.attachments import Attachments, as_script, name_for

# Raise it when `web_images` changes what it writes, and old files are made again.
PICTURE_VERSION = 1
PREFERRED_VIEWS = ("front_right", "front_left", "back_right", "back_left")
PREFERRED_STRENGTH = 2.0
_NOT_IN_PREVIEWS = {*schemas.MAP_NAMES, "material_id", *LIGHT_NAMES} - {web_images.PREVIEW_LIGHT}
_PREVIEW_COLUMNS = [name for name in schemas.VIEWS.names if name not in _NOT_IN_PREVIEWS]
_COLUMNS = pa.schema(
    {"view": pa.string(), "strength": pa.float64(), "picture": pa.string(), "viewer": pa.string()}
)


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
    jobs: dict[str, Callable[[], bytes]] = {}

    def obtain(name: str, render_hash: str, make: Callable[[StoredRender], bytes]) -> str | None:
        if not attachments.keep(name):
            if render_hash not in renders:
                return None
            jobs[name] = partial(_reading, make, renders[render_hash])
        return name

    hashes = records["render_hash"].to_pylist()
    wanted = viewers - sum(attachments.keep(_name("js", key)) for key in hashes)
    rows = []
    for record in _records(records):
        key, (view, strength) = record["render_hash"], _best_shot(record)
        make_preview = partial(_preview, view, strength)
        row = {"view": view, "strength": strength}
        row["picture"] = obtain(_name("webp", key, view, strength), key, make_preview)
        if attachments.keep(name := _name("js", key)):
            row["viewer"] = name
        elif wanted > 0 or record["asset_id"] in named:
            row["viewer"] = obtain(name, key, _viewer)
            wanted -= bool(row["viewer"])
        rows.append(row)
    in_threads(lambda name: attachments.write(name, jobs[name]()), [*jobs], "pictures", progress)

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


def _best_shot(record: schemas.Row) -> tuple[str, float]:
    """A view from a corner, unless it hides most of the glow."""
    glow = np.multiply(record["coverage"], record["luminous_ratios"][0])
    shown = dict(zip(VIEWS, glow if glow.any() else record["coverage"], strict=True))
    best = max(shown, key=shown.__getitem__)
    view = next((name for name in PREFERRED_VIEWS if shown[name] >= shown[best] / 3), best)
    strengths = record["valid_strengths"] or [1.0]
    return view, min(strengths, key=lambda strength: abs(strength - PREFERRED_STRENGTH))


def _reading(make: Callable[[StoredRender], bytes], stored: StoredRender) -> bytes:
    try:
        return make(stored)
    except (pa.ArrowException, OSError, RuntimeError) as error:  # Codecs raise the last.
        cause = " ".join(str(error).split())
        raise GlowkitError(f"cannot read {stored.location('views')}: {cause}") from error


def _preview(view: str, strength: float, stored: StoredRender) -> bytes:
    rows = stored.read("views", _PREVIEW_COLUMNS)
    (row,) = rows.slice(rows["view"].to_pylist().index(view), 1).to_pylist()
    return web_images.preview(View(row), strength)


def _viewer(stored: StoredRender) -> bytes:
    return as_script(web_images.viewer(map(View, stored.read("views").to_pylist())))
