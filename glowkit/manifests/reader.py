"""Read a curated dataset. Needs neither Blender, Ray nor torch."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.geometry.lights import Lights
from glowkit.geometry.mesh import Mesh
from glowkit.manifests.manifest import AcceptedRows, read_manifest
from glowkit.manifests.migrations import Description, migrate_description
from glowkit.manifests.schemas import DESCRIPTION_FILE, MANIFEST_FILE
from glowkit.manifests.stored_render import StoredRender, locate_renders
from glowkit.manifests.view import View, views_by_name

if TYPE_CHECKING:
    import pandas as pd


class Asset:
    """An accepted asset. `record` is its manifest row; the rest is read on first use."""

    def __init__(self, record: dict[str, Any], stored: StoredRender) -> None:
        self.record = record
        self.asset_id: str = record["asset_id"]
        self.split: str = record["split"]
        self.valid_strengths: list[float] = record["valid_strengths"]
        self._stored = stored

    def __repr__(self) -> str:
        return f"Asset({self.asset_id!r}, {self.record['source_uri']!r})"

    @property
    def reference_views(self) -> dict[float, list[str]]:
        """For each valid strength, the views whose luminous area makes them fit as references."""
        return dict(zip(self.valid_strengths, self.record["reference_views"], strict=True))

    @cached_property
    def views(self) -> dict[str, View]:
        return views_by_name(self._stored.read("views"))

    @cached_property
    def mesh(self) -> Mesh:
        """Normalised, exactly as the cameras see it."""
        shapes = {
            "vertices": (3,),
            "normals": (3,),
            "uv": (2,),
            "faces": (3,),
            "face_materials": (),
        }
        row = self._stored.read("assets", list(shapes))
        return Mesh(
            **{
                name: row[name][0].values.to_numpy().reshape(-1, *shape).copy()
                for name, shape in shapes.items()
            }
        )

    @cached_property
    def material_names(self) -> list[str]:
        return self._cell("material_names").as_py()

    @cached_property
    def transform(self) -> Floats:
        """(4, 4), from the source's world space, in glTF axes, to the normalised mesh."""
        return self._cell("transform").values.to_numpy().reshape(4, 4).copy()

    @cached_property
    def lights(self) -> Lights:
        return Lights.model_validate(self._cell("lights").as_py())

    def _cell(self, column: str) -> pa.Scalar:
        return self._stored.read("assets", [column])[column][0]


class Dataset(Mapping[str, Asset]):
    """The accepted assets, by `asset_id`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.settings: dict[str, Any] = read_description(folder)["settings"]
        if not files.exists(f"{folder}/{MANIFEST_FILE}"):
            raise GlowkitError(f"{folder} has no manifest yet: run `glowkit curate` to its end")
        self._accepted = AcceptedRows(folder)
        self._renders = locate_renders(folder, self._accepted.shards)

    def __repr__(self) -> str:
        return f"Dataset({self.folder!r}, {len(self)} accepted assets)"

    @cached_property
    def records(self) -> pa.Table:
        """The accepted assets' manifest rows."""
        return self._accepted.table()

    @cached_property
    def manifest(self) -> "pd.DataFrame":
        """One row for every input, whatever became of it."""
        return read_manifest(self.folder).to_pandas()

    def usable_records(self, must_glow: bool) -> pa.Table:
        """One at least. An asset has references only if it glows."""
        has_references = pc.list_value_length(pc.field("valid_strengths")) > 0
        records = self.records.filter(has_references) if must_glow else self.records
        if not len(records):
            wanted = "asset that glows" if must_glow else "asset"
            raise GlowkitError(f"{self.folder} has no accepted {wanted}")
        return records

    def __getitem__(self, asset_id: str) -> Asset:
        if asset_id not in self._accepted.places:
            raise KeyError(f"{asset_id!r} is not an accepted asset of {self.folder}")
        record = self._accepted.record(asset_id)
        return Asset(record, self._renders[record["render_hash"]])

    def __iter__(self) -> Iterator[str]:
        return iter(self._accepted.places)

    def __len__(self) -> int:
        return len(self._accepted.places)


def open_dataset(folder: Dataset | str | Path) -> Dataset:
    """`folder` is a path, or an fsspec URL such as s3://bucket/name."""
    return folder if isinstance(folder, Dataset) else Dataset(files.absolute(folder))


def read_description(folder: str) -> Description:
    """Reads dataset.json, in the current format."""
    try:
        description = json.loads(files.read_bytes(f"{folder}/{DESCRIPTION_FILE}"))
        return migrate_description(description, folder)
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError) as error:
        raise GlowkitError(
            f"{folder} is not a glowkit dataset: it has no valid {DESCRIPTION_FILE}"
        ) from error
