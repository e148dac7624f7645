"""The views that the segmenter is shown."""

from dataclasses import dataclass

import numpy as np

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.core.arrays import Floats
from glowkit.core.threads import dot, in_chunks
from glowkit.geometry.cameras import VIEWS, Camera, encode_normals
from glowkit.imaging.shading import studio_picture
from glowkit.rendering.rasteriser import Raster

FIXED_CAMERAS = (VIEWS["top"], *(Camera(azimuth, 15) for azimuth in range(0, 360, 90)))
FIXED_WEIGHT = 2.0  # the paper's alpha


@dataclass(frozen=True)
class VotingView:
    camera: Camera
    weight: float = 1.0


def voting_views(seed: int = 0) -> list[VotingView]:
    """The paper's five fixed views, and its three in each of twelve directions; then from below."""
    tilts = np.random.default_rng(seed).uniform(0, 30, (12, 2)).tolist()
    around = [
        VotingView(Camera(30 * turn, elevation))
        for turn, (up, down) in enumerate(tilts)
        for elevation in (up, 0, -down)
    ]
    fixed = [VotingView(camera, FIXED_WEIGHT) for camera in FIXED_CAMERAS]
    return [*fixed, *around, VotingView(VIEWS["bottom"])]


def view_picture(raster: Raster, colour: MaterialSampler) -> Floats:
    """The segmenter's picture, with a pixel for each of the raster's rays."""
    rays, camera, normals = raster.rays, raster.camera, raster.surface.normals
    away = dot(normals, camera.camera_to_world[:3, 2]) < 0
    facing = encode_normals(np.where(away[:, None], -normals, normals))
    faces, weights = rays.faces.ravel(), rays.weights.reshape(-1, 2)
    shaded = np.ones((len(faces), 3), np.float32)

    def shade(rows: slice) -> None:
        hits = rows.start + np.flatnonzero(faces[rows] >= 0)
        albedo = colour.at(faces[hits], weights.take(hits, axis=0))
        mask = np.ones(len(hits), np.float32)
        shaded[hits] = studio_picture(albedo[:, :3], facing.take(faces[hits], 0), mask, camera)

    in_chunks(shade, len(faces))
    return raster.ray_image(shaded.reshape(*rays.faces.shape, 3), background=1)
