"""Predictions whose right scores are known."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from glowkit.assets.gltf.writer import encode_glb
from glowkit.assets.load import load_scene
from glowkit.evaluation.cases import MAIN, listed_cases
from glowkit.evaluation.settings import EvaluationSettings

NO_NETWORKS = {"lpips": None, "clip": None, "inception": False}
PLAIN = EvaluationSettings(networks=NO_NETWORKS)


def write_predictions(dataset, folder, change=lambda tree: None, subfolder=MAIN):
    """Each asset's source, at its case's true strength, with `change` made to its glTF tree."""
    (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for case in listed_cases(dataset, "all", PLAIN):
        tree = load_scene(Path(dataset[case.asset_id].record["source_uri"])).tree
        for material in tree["materials"]:
            strength = {"emissiveStrength": case.strengths[MAIN]}
            material["extensions"] = {"KHR_materials_emissive_strength": strength}
        change(tree)
        (folder / subfolder / f"{case.asset_id}.glb").write_bytes(encode_glb(tree))
    return folder


def repainted(paint):
    """A change that gives `paint` the levels of every texture."""

    def change(tree):
        for image in tree["images"]:
            levels = np.asarray(Image.open(io.BytesIO(image["data"])).convert("RGB"))
            stream = io.BytesIO()
            Image.fromarray(paint(levels).astype(np.uint8)).save(stream, "PNG", compress_level=0)
            image.update(data=stream.getvalue(), mimeType="image/png")

    return change
