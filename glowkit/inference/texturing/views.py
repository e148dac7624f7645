"""Choose cameras: the six axis views, and more where those leave surface unseen."""

import math
from collections.abc import Iterable

import numpy as np

from glowkit.core.arrays import Flags, Floats
from glowkit.geometry.cameras import AXIS_VIEWS, VIEWS, Camera
from glowkit.geometry.surface import interpolate
from glowkit.imaging.colour import brightest_channel, linear_to_srgb
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.rendering.rasteriser import Raster, Rasteriser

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


# The share of the weight on a texel that must glow for it to. Out of sight, only a hole within a
# glowing area does.
SEEN_QUORUM, UNSEEN_QUORUM = 0.6, 0.9
# In texels. Glow that filled the gaps between islands would leak into dark ones through mipmaps.
GLOW_PADDING = 4


def bake_glow_maps(
    prepared: PreparedMesh, views: Iterable[tuple[Raster, Floats, Floats]], haze: float
) -> tuple[Floats, Floats]:
    """From each view's sRGB albedo and emission to those two maps. `haze` is linear."""
    floor = float(linear_to_srgb(np.array(haze)))

    def glowing(emission: Floats) -> Flags:
        return brightest_channel(emission) > floor

    baker = prepared.baker(channels=7)
    for raster, albedo, emission in views:
        glows = glowing(emission)[..., None]
        baker.add(raster, np.dstack([albedo, emission * glows, glows]), view_weight(raster.camera))
    baked = baker.finish()
    albedo, emission, votes = baked.values[:, :3], baked.values[:, 3:6], baked.values[:, 6]
    agreed = np.where(baked.seen, votes > SEEN_QUORUM, baked.reached & (votes > UNSEEN_QUORUM))
    emission = emission * (agreed & glowing(emission))[:, None]
    return prepared.atlas.image(albedo), prepared.atlas.image(emission, GLOW_PADDING)
