"""Chooses the views that the model generates, and bakes them into albedo and emission maps."""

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
# Both are Hunyuan3D Paint's: the steepest useful angle, and the share of the surface that a
# further view must add.
MIN_COSINE = math.cos(math.radians(75))
MIN_GAIN = 0.01
TEST_POINTS = 20_000
# The model does worse from a camera that no dataset has, so such a view only fills gaps.
UNFAMILIAR_WEIGHT = 0.03
# A texel glows if more than this share of its views' weight glows. An unseen texel needs more of
# its surroundings to glow, so that only holes inside a glowing area are filled.
SEEN_GLOW_SHARE, UNSEEN_GLOW_SHARE = 0.6, 0.9
# Glow is padded by only this many texels. More would leak into dark islands through mipmaps.
GLOW_PADDING = 4


def view_weight(camera: Camera) -> float:
    return 1.0 if camera in VIEWS.values() else UNFAMILIAR_WEIGHT


def choose_cameras(rasteriser: Rasteriser, most: int) -> list[Camera]:
    """Starts with the six axis views, then greedily adds those that show the most unseen area."""
    surface = rasteriser.surface
    faces, weights = surface.scatter(TEST_POINTS)
    points = interpolate(surface.triangles, faces, weights)

    def seen_by(camera: Camera) -> Flags:
        cosines = np.abs(surface.normals[faces] @ camera.camera_to_world[:3, 2])
        return (cosines > MIN_COSINE) & rasteriser.sees(camera, points, faces)

    cameras = list(AXIS_CAMERAS)
    unseen = ~np.any([seen_by(camera) for camera in cameras], axis=0)
    gains = np.array([seen_by(camera) & unseen for camera in CANDIDATES])
    while len(cameras) < most and gains.mean(axis=1).max() > MIN_GAIN:
        best = gains.sum(axis=1).argmax()
        cameras.append(CANDIDATES[best])
        gains &= ~gains[best]
    return cameras


def bake_glow_maps(
    prepared: PreparedMesh, views: Iterable[tuple[Raster, Floats, Floats]], haze: float
) -> tuple[Floats, Floats]:
    """Bakes each view's sRGB albedo and emission into those two maps.

    Linear emission up to `haze` does not glow, and whatever does not glow is exactly black.
    """
    floor = float(linear_to_srgb(np.array(haze)))

    def glowing(emission: Floats) -> Flags:
        return brightest_channel(emission) > floor

    baker = prepared.baker(channels=7)
    for raster, albedo, emission in views:
        glows = glowing(emission)[..., None]
        baker.add(raster, np.dstack([albedo, emission * glows, glows]), view_weight(raster.camera))
    baked = baker.finish()
    albedo, emission, votes = baked.values[:, :3], baked.values[:, 3:6], baked.values[:, 6]
    agreed = np.where(
        baked.seen, votes > SEEN_GLOW_SHARE, baked.reached & (votes > UNSEEN_GLOW_SHARE)
    )
    emission = emission * (agreed & glowing(emission))[:, None]
    return prepared.atlas.image(albedo), prepared.atlas.image(emission, GLOW_PADDING)
