"""Read a curated dataset, without Blender, Ray or torch."""

import json
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError, NotStoredError
from glowkit.geometry.lights import Lights
from glowkit.geometry.mesh import Mesh
from glowkit.manifests.manifest import AcceptedRows, read_manifest
from glowkit.manifests.migrations import Description, migrate_description
from glowkit.manifests.schemas import (
    DESCRIPTION_FILE,
    IMAGE_COLUMNS,
    MANIFEST_FILE,
    SPLITS,
    VIEWS_SCHEMA,
    Row,
)
from glowkit.manifests.stored_render import StoredRender, locate_renders
from glowkit.manifests.view import View, views_by_name

if TYPE_CHECKING:
    import pandas as pd

_MESH_SHAPES = {"vertices": (3,), "normals": (3,), "uv": (2,), "faces": (3,), "face_materials": ()}


class Asset:
    """An accepted asset. `record` is its manifest row, and the rest is read on first use.

    A value is None if the dataset was written without its column.
    """

    def __init__(self, record: Row, stored: StoredRender) -> None:
        self.record = record
        self.asset_id: str = record["asset_id"]
        self.split: str = record["split"]
        self.valid_strengths: list[float] = record["valid_strengths"] or []
        self._stored = stored

    def __repr__(self) -> str:
        return f"Asset({self.asset_id!r}, {self.record['source_uri']!r})"

    @property
    def reference_views(self) -> dict[float, list[str]]:
        """For each valid strength, the views whose luminous area makes them fit as references."""
        return dict(zip(self.valid_strengths, self.record["reference_views"] or [], strict=False))

    @cached_property
    def views(self) -> dict[str, View]:
        return self.read_views(IMAGE_COLUMNS)

    def read_views(self, images: Collection[str]) -> dict[str, View]:
        """Like `views`, but reads only the named image columns, and caches nothing."""
        wanted = (
            name for name in VIEWS_SCHEMA.names if name in images or name not in IMAGE_COLUMNS
        )
        return views_by_name(self._stored.read("views", list(wanted)))

    @cached_property
    def mesh(self) -> Mesh:
        """The normalised mesh, exactly as the cameras see it."""
        row = self._stored.read("assets", list(_MESH_SHAPES))
        if row["vertices"].null_count:
            raise NotStoredError(f"the asset {self.asset_id} has no stored mesh")
        return Mesh(**{name: _array(row[name][0], *each) for name, each in _MESH_SHAPES.items()})

    @cached_property
    def material_names(self) -> list[str]:
        return self._cell("material_names").as_py()

    @cached_property
    def transform(self) -> Annotated[Floats, "4 4"]:
        """Maps the source's world space, in glTF's axes, to the normalised mesh."""
        return _array(self._cell("transform"), 4)

    @cached_property
    def lights(self) -> Lights:
        values = self._cell("lights").as_py()
        return values and Lights.model_validate(values)

    def _cell(self, column: str) -> pa.Scalar:
        return self._stored.read("assets", [column])[column][0]


class Dataset(Mapping[str, Asset]):
    """The accepted assets of one split or of all, by `asset_id`."""

    def __init__(self, folder: str | Path, split: str | None = None) -> None:
        if split not in (None, "all", *SPLITS):
            raise GlowkitError(f"split must be {', '.join(SPLITS)} or all, not {split!r}")
        self.folder = folder = files.absolute(folder)
        self.split = None if split == "all" else split
        self.settings: dict[str, Any] = read_description(folder)["settings"]
        if not files.exists(f"{folder}/{MANIFEST_FILE}"):
            raise GlowkitError(f"{folder} has no manifest yet: run `glowkit curate` to its end")
        self._accepted = AcceptedRows(folder, self.split)
        self._renders = locate_renders(folder, self._accepted.shards)

    def __repr__(self) -> str:
        return f"Dataset({self.folder!r}, {len(self)} accepted assets{self._in_split})"

    @cached_property
    def records(self) -> pa.Table:
        """The accepted assets' manifest rows."""
        return self._accepted.table()

    @cached_property
    def manifest(self) -> "pd.DataFrame":
        """One row for every input, or for every input of the split, accepted or not."""
        rows = read_manifest(self.folder)
        return (rows.filter(pc.field("split") == self.split) if self.split else rows).to_pandas()

    def usable_records(self, must_glow: bool) -> pa.Table:
        """The accepted rows, or only the glowing ones. Raises if there are none."""
        has_strengths = pc.list_value_length(pc.field("valid_strengths")) > 0
        has_references = has_strengths & pc.field("reference_views").is_valid()
        records = self.records.filter(has_references) if must_glow else self.records
        if not len(records):
            wanted = "asset that glows" if must_glow else "asset"
            raise GlowkitError(f"{self.folder} has no accepted {wanted}{self._in_split}")
        return records

    def __getitem__(self, asset_id: str) -> Asset:
        if asset_id not in self._accepted.places:
            raise KeyError(
                f"{asset_id!r} is not an accepted asset of {self.folder}{self._in_split}"
            )
        record = self._accepted.record(asset_id)
        return Asset(record, self._renders[record["render_hash"]])

    def __iter__(self) -> Iterator[str]:
        return iter(self._accepted.places)

    def __len__(self) -> int:
        return len(self._accepted.places)

    @property
    def _in_split(self) -> str:
        return f" in the {self.split} split" if self.split else ""


def open_dataset(folder: Dataset | str | Path, split: str | None = None) -> Dataset:
    """Opens a path, or an fsspec URL such as s3://bucket/name.

    `split` is "train", "validation", "test" or "all". An open dataset is returned as it is, unless
    `split` is given.
    """
    if isinstance(folder, Dataset):
        return folder if split in (None, folder.split or "all") else Dataset(folder.folder, split)
    return Dataset(folder, split)


def read_description(folder: str) -> Description:
    """Reads dataset.json, in the current format."""
    try:
        description = json.loads(files.read_bytes(f"{folder}/{DESCRIPTION_FILE}"))
        return migrate_description(description, folder)
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError) as error:
        raise GlowkitError(
            f"{folder} is not a glowkit dataset: it has no valid {DESCRIPTION_FILE}"
        ) from error


def _array(cell: pa.Scalar, *row_shape: int) -> Any:
    return cell.values.to_numpy().reshape(-1, *row_shape).copy() if cell.is_valid else None
