"""An asset in the paper's plain form: a PNG for each valid strength, light and view."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import imagecodecs
import numpy as np

from glowkit.core.arrays import Integers
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.imaging.colour import to_levels
from glowkit.manifests.reader import Asset
from glowkit.manifests.schemas import CREDIT_COLUMNS, Row
from glowkit.manifests.view import View


def write_images(asset: Asset, root: Path) -> int:
    """Returns the number of PNGs. `asset` is spent: each view is let go once it is written."""
    folder = root / asset.split / asset.asset_id
    folder.mkdir(parents=True)
    cameras = {name: _camera(view) for name, view in asset.views.items()}
    for name, content in {"cameras": cameras, "asset": _description(asset)}.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n")
    count = 0
    for view_name in cameras:
        (folder / view_name).mkdir()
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
        "lights": asset.lights.model_dump(mode="json"),
        "material_names": asset.material_names,
        "transform": asset.transform.tolist(),
    }
