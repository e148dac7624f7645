"""Choose cameras: the six axis views, and more where those leave surface unseen."""

import math

import numpy as np

from glowkit.core.arrays import Flags
from glowkit.geometry.cameras import AXIS_VIEWS, VIEWS, Camera
from glowkit.geometry.surface import interpolate
from glowkit.rendering.rasteriser import Rasteriser

AXIS_CAMERAS = tuple(AXIS_VIEWS.values())
CANDIDATES = (
    *tuple(VIEWS.values())[6:],
    *(Camera(azimuth, elevation) for elevation in (20, -20) for azimuth in range(0, 360, 30)),
    *(Camera(azimuth, elevation) for elevation in (55, -55) for azimuth in range(0, 360, 45)),
)
# Both are Hunyuan3D Paint's: the steepest useful angle, and the share of the surface that a view
# must add.
LEAST_COSINE = math.cos(math.radians(75))
LEAST_GAIN = 0.01
TEST_POINTS = 20_000
# A model paints worse from a camera that no dataset has, so such a view only fills gaps.
UNFAMILIAR_WEIGHT = 0.03


def view_weight(camera: Camera) -> float:
    return 1.0 if camera in VIEWS.values() else UNFAMILIAR_WEIGHT


def choose_cameras(rasteriser: Rasteriser, most: int) -> list[Camera]:
    """After the axis views, whichever adds the most unseen area, for as long as one is worth it."""
    surface = rasteriser.surface
    faces, weights = surface.scatter(TEST_POINTS)
    points = interpolate(surface.triangles, faces, weights)

    def seen_by(camera: Camera) -> Flags:
        cosines = np.abs(surface.normals[faces] @ camera.camera_to_world[:3, 2])
        return (cosines > LEAST_COSINE) & rasteriser.sees(camera, points, faces)

    cameras = list(AXIS_CAMERAS)
    unseen = ~np.any([seen_by(camera) for camera in cameras], axis=0)
    gains = np.array([seen_by(camera) & unseen for camera in CANDIDATES])
    while len(cameras) < most and gains.mean(axis=1).max() > LEAST_GAIN:
        best = gains.sum(axis=1).argmax()
        cameras.append(CANDIDATES[best])
        gains &= ~gains[best]
    return cameras
