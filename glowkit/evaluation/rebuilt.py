"""An asset made anew from a dataset, by baking its true views onto its mesh.

So no source file is needed, and relit pictures differ in metallic and roughness alone.
"""

import tempfile
from pathlib import Path

import numpy as np

from glowkit.assets.load import load_scene
from glowkit.core.arrays import Floats, Integers
from glowkit.evaluation.cases import CURATED_LIMITS, bare_mesh
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import MaterialSettings
from glowkit.inference.textured import Textured
from glowkit.manifests.reader import Asset


class Rebuilt:
    def __init__(self, asset: Asset, settings: MaterialSettings) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "bare.glb")).write_bytes(bare_mesh(asset))
            self.prepared_mesh = prepared_mesh = PreparedMesh.prepare(
                load_scene(path, CURATED_LIMITS), settings
            )
        self.rasters, baker = [], prepared_mesh.baker(channels=5)
        for view in asset.views.values():
            self.rasters.append(prepared_mesh.rasteriser.view(view.camera, view.resolution))
            baker.add(self.rasters[-1], np.dstack([view.albedo, view.metallic_roughness]))
        maps = prepared_mesh.atlas.image(baker.finish().values)
        self.albedo, self.metallic_roughness = maps[..., :3], maps[..., 3:]

    def label_views(self, labels: Integers) -> Integers:
        """The class that most of each pixel's rays hit, from a (size, size) label map."""
        uv, present = self.prepared_mesh.atlas.corner_uv, np.unique(labels)
        planes = labels[..., None] == present
        return np.stack(
            [present[it.textured(uv, planes).argmax(axis=2)] * it.covered for it in self.rasters]
        )

    def glb(self, metallic_roughness: Floats) -> bytes:
        black = np.zeros_like(self.albedo)
        return Textured(
            self.prepared_mesh, black, self.albedo, black, metallic_roughness, 1, {}
        ).glb()
