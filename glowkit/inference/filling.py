"""Spread values from the texels that views saw to the rest, along the surface."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from glowkit.core.arrays import Flags, Floats
from glowkit.inference.atlas import Atlas


def spread(atlas: Atlas, totals: Floats, weights: Floats, pull: float) -> tuple[Floats, Flags]:
    """A smooth estimate of (texels, channels) `totals / weights`, defined at every texel.

    A patch keeps to its own mean where its weights are well above `pull`, and otherwise to its
    neighbours'. A part with no weight at all copies the nearest surface that has some: the flags
    are false on those parts.
    """
    patches = atlas.patches
    sizes = np.bincount(patches.of_texels)
    shares = (1 / sizes).astype(np.float32)[patches.of_texels]
    layout = (shares, patches.of_texels, np.arange(len(shares) + 1))
    mean = csr_array(layout, (len(shares), len(sizes))).T
    patch_weights = mean @ weights

    regions = connected_components(patches.neighbours, directed=False)[1]
    reached = (np.bincount(regions, patch_weights) > 0)[regions]
    values = np.zeros((len(sizes), totals.shape[1]), np.float32)
    if reached.any():
        system = pull * laplacian(patches.neighbours[reached][:, reached])
        system = system + diags_array(patch_weights[reached].astype(float))
        # The ordering and pivoting that SuperLU advises for a symmetric positive definite system.
        factors = splu(
            system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        values[reached] = factors.solve((mean @ totals)[reached].astype(float))
        centres = mean @ atlas.points
        nearest = KDTree(centres[reached]).query(centres[~reached])[1]
        values[~reached] = values[reached][nearest]
    return values.take(patches.of_texels, axis=0), reached[patches.of_texels]
