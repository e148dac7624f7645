"""Bake views of albedo and emission so that whatever does not glow is exactly black."""

from collections.abc import Iterable

import numpy as np

from glowkit.core.arrays import Flags, Floats
from glowkit.imaging.colour import brightest_channel, linear_to_srgb
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.view_selection import view_weight
from glowkit.rendering.rasteriser import Raster

# The share of the weight on a texel that must glow for it to. Out of sight, only a hole within a
# glowing area does.
SEEN_QUORUM, UNSEEN_QUORUM = 0.6, 0.9
# In texels. Glow that filled the gaps between islands would leak into dark ones through mipmaps.
GLOW_PADDING = 4


def bake_glow_maps(
    prepared_mesh: PreparedMesh, views: Iterable[tuple[Raster, Floats, Floats]], haze: float
) -> tuple[Floats, Floats]:
    """From each view's sRGB albedo and emission to those two maps. `haze` is linear."""
    floor = float(linear_to_srgb(np.array(haze)))

    def glowing(emission: Floats) -> Flags:
        return brightest_channel(emission) > floor

    baker = prepared_mesh.baker(channels=7)
    for raster, albedo, emission in views:
        glows = glowing(emission)[..., None]
        baker.add(raster, np.dstack([albedo, emission * glows, glows]), view_weight(raster.camera))
    baked = baker.finish()
    albedo, emission, votes = baked.values[:, :3], baked.values[:, 3:6], baked.values[:, 6]
    agreed = np.where(baked.seen, votes > SEEN_QUORUM, baked.reached & (votes > UNSEEN_QUORUM))
    emission = emission * (agreed & glowing(emission))[:, None]
    return prepared_mesh.atlas.image(albedo), prepared_mesh.atlas.image(emission, GLOW_PADDING)
