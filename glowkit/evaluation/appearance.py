"""An asset's albedo and emission under a dataset's cameras: the truth's, or a prediction's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from glowkit.assets.gltf.framing import frame_scene
from glowkit.assets.gltf.material_values import emissive_strength, highest_emission_factor
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import load_scene, reading_materials
from glowkit.core.arrays import Floats
from glowkit.core.threads import in_chunks
from glowkit.evaluation.cases import CURATED_LIMITS
from glowkit.imaging.colour import linear_to_srgb
from glowkit.imaging.scores import overlap
from glowkit.manifests.reader import Asset
from glowkit.rendering.rasteriser import Raster, Rasteriser

# The paper's range. What a file's strength has beyond it counts as part of the emission map.
STRENGTHS = (1.0, 3.0)
_SAME_OUTLINE = 0.99


@dataclass(frozen=True)
class Appearance:
    """Images are (view, height, width, ...), as a dataset's."""

    albedo: Floats
    emission: Floats
    mask: Floats
    strength: float

    @classmethod
    def true(cls, asset: Asset, strength: float) -> Self:
        albedo, emission, mask = (stacked(asset, name) for name in ("albedo", "emission", "mask"))
        return cls(albedo, emission, mask, strength)

    @classmethod
    def of_nothing(cls, true: "Appearance") -> Self:
        """An empty frame, at glTF's default strength."""
        black = np.zeros_like(true.albedo)
        return cls(black, black, np.zeros_like(true.mask), 1.0)

    @classmethod
    def of_file(cls, path: Path, asset: Asset) -> Self:
        """The mesh may have been moved, scaled, remeshed or unwrapped, but not turned."""
        scene = load_scene(path, CURATED_LIMITS)
        with reading_materials(path):
            colour, emission = MaterialSampler.base_colour(scene), MaterialSampler.emission(scene)
            strength, factor = emissive_strength(scene), highest_emission_factor(scene)
        # As in curation, no map is brighter than 1.
        gain = factor / max(np.clip(strength, *STRENGTHS), factor * emission.peak_light)
        rasters = _best_framed(scene, colour, asset)
        return cls(
            np.stack([_map(raster, colour, 1) for raster in rasters]),
            np.stack([_map(raster, emission, gain) for raster in rasters]),
            np.stack([raster.mask for raster in rasters]),
            strength,
        )


def stacked(asset: Asset, name: str) -> np.ndarray:
    return np.stack([getattr(view, name) for view in asset.views.values()])


def _best_framed(scene: Scene, colour: MaterialSampler, asset: Asset) -> list[Raster]:
    """A bare mesh has lost its ground and specks already; a source file has them still."""
    true, tried = stacked(asset, "mask") > 0, {}
    for whole_scene in (True, False):
        rasteriser = Rasteriser(frame_scene(scene, whole_scene), colour.is_clear)
        rasters = [rasteriser.view(view.camera, view.resolution) for view in asset.views.values()]
        tried[overlap(np.stack([raster.covered for raster in rasters]), true)] = rasters
        if max(tried) >= _SAME_OUTLINE:
            break
    return tried[max(tried)]


def _map(raster: Raster, look: MaterialSampler, gain: float) -> Floats:
    """Averaged as light over each pixel's rays, and rounded to 8 bits, as the dataset's are."""
    faces, weights = raster.rays.faces.ravel(), raster.rays.weights.reshape(-1, 2)
    light = np.zeros((len(faces), 3), np.float32)

    def look_up(rows: slice) -> None:
        hits = rows.start + np.flatnonzero(faces[rows] >= 0)
        light[hits] = look.light_at(faces[hits], weights.take(hits, axis=0))

    in_chunks(look_up, len(faces))
    totals = light.reshape(*raster.rays.faces.shape, 3).sum(axis=0)
    colours = linear_to_srgb(gain * totals / (raster.rays.faces >= 0).sum(axis=0)[:, None])
    return raster.image(np.rint(colours * 255).astype(np.float32) / 255)
