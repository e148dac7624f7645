"""`glowkit.export`: write a dataset as PNG files, in the paper's layout or in MIO's."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Literal, get_args

import imagecodecs
import numpy as np
from PIL import Image

from glowkit.core.arrays import Integers
from glowkit.core.errors import GlowkitError
from glowkit.core.files import new_folder
from glowkit.core.threads import in_threads
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.imaging.colour import to_levels
from glowkit.imaging.shading import studio_picture
from glowkit.manifests.export.tables import credits_csv
from glowkit.manifests.labels import BACKGROUND, IGNORE, derived_labels
from glowkit.manifests.mio_folder import PICTURE_FOLDER, SPLIT_FOLDERS, Pair
from glowkit.manifests.reader import Asset, Dataset, open_dataset
from glowkit.manifests.schemas import CREDIT_COLUMNS, CREDITS_FILE, Row
from glowkit.manifests.stored_render import damage_named
from glowkit.manifests.view import View

Format = Literal["images", "mio"]
# MIO has a folder for each metaclass. Curated assets have no metaclass, so they share this one.
_CATEGORY = "objects"


def export(
    data: Dataset | str | Path, out: str | Path, format: Format = "mio", *, progress: bool = True
) -> int:
    """Writes the new folder `out` atomically, and returns the number of pictures in it."""
    if format not in get_args(Format):
        raise GlowkitError(f"format must be {' or '.join(get_args(Format))}, not {format!r}")
    dataset = open_dataset(data)
    records = dataset.usable_records(must_glow=False)
    write = _write_images if format == "images" else _write_mio_views

    def write_one(asset_id: str) -> int:
        with damage_named(f"the asset {asset_id} of {dataset.folder}"):
            return write(dataset[asset_id], partial)

    with new_folder(out) as partial:
        counts = in_threads(write_one, list(dataset), "export", progress)
        if not any(counts):
            raise GlowkitError(
                f"{dataset.folder} has no accepted asset whose material names or metallic maps "
                "tell a class"
            )
        (partial / CREDITS_FILE).write_bytes(credits_csv(records))
    return sum(counts)


def _write_mio_views(asset: Asset, folder: Path) -> int:
    pictures = folder / SPLIT_FOLDERS[asset.split] / _CATEGORY / PICTURE_FOLDER
    count = 0
    for name, view in asset.views.items():
        metallic = view.metallic_roughness[..., 0]
        labels = derived_labels(asset.material_names, view.material_id, metallic)
        if np.isin(labels, [BACKGROUND, IGNORE]).all():
            continue
        pair = Pair(pictures / f"{asset.asset_id}_{name}.png")
        picture = studio_picture(view.albedo, view.normal, view.mask, view.camera)
        for path, levels in ((pair.picture, to_levels(picture)), (pair.labels, labels)):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(levels.astype(np.uint8)).save(path)
        count += 1
    return count


def _write_images(asset: Asset, root: Path) -> int:
    """Writes a PNG for each map, valid strength, light and view, and returns their number."""
    folder = root / asset.split / asset.asset_id
    folder.mkdir(parents=True)
    cameras = {name: _camera(view) for name, view in asset.views.items()}
    for name, content in {"cameras": cameras, "asset": _description(asset)}.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n")
    count = 0
    for view_name in cameras:
        (folder / view_name).mkdir()
        # Popping a view frees its decoded layers once it is written.
        for name, levels in _images(asset.views.pop(view_name), asset.valid_strengths):
            (folder / view_name / f"{name}.png").write_bytes(
                imagecodecs.png_encode(levels, level=3)
            )
            count += 1
    return count


def _images(view: View, strengths: list[float]) -> Iterator[tuple[str, Integers]]:
    for name in ("albedo", "emission", "normal", "mask"):
        yield name, to_levels(getattr(view, name))
    metallic, roughness = np.moveaxis(view.metallic_roughness, -1, 0)
    yield "metallic", to_levels(metallic)
    yield "roughness", to_levels(roughness)
    yield "position", to_levels(view.position, np.uint16)
    yield "material_id", (view.material_id + 1).astype(np.uint16)
    for light in LIGHT_NAMES:
        for strength in strengths:
            yield f"{light}_{strength:.2f}", to_levels(view.reference(light, strength))


def _camera(view: View) -> Row:
    return asdict(view.camera) | {
        "projection": "orthographic",
        "resolution": view.resolution,
        "camera_to_world": view.camera.camera_to_world.tolist(),
    }


def _description(asset: Asset) -> Row:
    return {name: asset.record[name] for name in (*CREDIT_COLUMNS, "tags", "categories")} | {
        "valid_strengths": asset.valid_strengths,
        "reference_views": {f"{key:.2f}": views for key, views in asset.reference_views.items()},
        "lights": asset.lights and asset.lights.model_dump(mode="json"),
        "material_names": asset.material_names,
        "transform": None if asset.transform is None else asset.transform.tolist(),
    }
