"""All that the public reader gives for a dataset, reduced to JSON. As a script, it prints that."""

import json
import sys

import numpy as np

import glowkit

MAPS = "albedo emission metallic_roughness normal position mask alpha material_id"
LIGHTS = ("point", "area", "environment")


def checksum(arrays):
    """A weighted mean, which changes if values change or move."""
    values = np.stack(arrays).ravel().astype(np.float64)
    return float(np.average(values, weights=1 + np.arange(values.size) ** 2 % 1009))


def asset_numbers(asset):
    views = asset.views.values()
    arrays = {name: [getattr(view, name) for view in views] for name in MAPS.split()}
    arrays |= {name: [view.layer(name) for view in views] for name in (*LIGHTS, "glow")}
    arrays |= {f"{name} at 2": [view.reference(name, 2) for view in views] for name in LIGHTS}
    for name in ("vertices", "normals", "uv", "faces", "face_materials"):
        arrays[name] = [getattr(asset.mesh, name)]
    arrays["cameras"] = [view.camera.camera_to_world for view in views]
    arrays["transform"] = [asset.transform]
    return {name: checksum(each) for name, each in arrays.items()} | {
        "split": asset.split,
        "views": " ".join(asset.views),
        "material_names": " ".join(asset.material_names),
        "reference_views": repr(asset.reference_views),
        "lights": asset.lights.model_dump_json(),
    }


def dataset_numbers(dataset):
    verdicts = dataset.manifest.fillna({"reason": "none"}).itertuples()
    return {asset_id: asset_numbers(asset) for asset_id, asset in dataset.items()} | {
        "verdicts": {row.asset_id: f"{row.status} {row.reason}" for row in verdicts}
    }


if __name__ == "__main__":
    print(json.dumps(dataset_numbers(glowkit.open_dataset(sys.argv[1])), indent=1))
