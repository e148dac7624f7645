"""Connected regions of a surface that are alike in colour and orientation."""

import math

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from glowkit.core.arrays import Floats, Integers

# Of the limits: how much less alike than a region's best match another may be, to join it now.
PATIENCE = 0.25


def find_regions(
    neighbours: csr_array, colours: Floats, normals: Floats, colour_gap: float, crease: float
) -> Integers:
    """(patches,) numbers, from each patch's colour and unit normal.

    In each round, every region joins the neighbour most like it, unless their mean colours are
    over `colour_gap` apart or the surface turns by over `crease` degrees along their border.
    Comparing whole regions, and not single patches, keeps a blurred edge from joining two colours.
    """
    one, other = neighbours.nonzero()
    # A face's two sides are alike here, because files wind their faces either way.
    turns = np.arccos(np.abs(np.einsum("ea,ea->e", normals[one], normals[other])).clip(0, 1))
    regions = np.arange(len(colours))
    while True:
        count = int(regions.max()) + 1
        means = totals_by(regions, colours) / np.bincount(regions)[:, None]
        between = regions[one] != regions[other]
        one, other, turns = one[between], other[between], turns[between]
        borders, of_links = np.unique(regions[one] * count + regions[other], return_inverse=True)
        own, beyond = np.divmod(borders, count)
        gaps = np.linalg.norm(means[own] - means[beyond], axis=1)
        mean_turns = np.bincount(of_links, turns) / np.bincount(of_links)
        unlike = np.maximum(gaps / colour_gap, mean_turns / math.radians(crease))
        least = np.ones(count)
        np.minimum.at(least, own, unlike)
        # Regions that can grow on their own side do so before any bridges a larger gap.
        joins = np.flatnonzero((unlike <= least[own]) & (unlike <= least[beyond] + PATIENCE))
        if not len(joins):
            return regions
        links = coo_array((np.ones(len(joins)), (own[joins], beyond[joins])), (count, count))
        regions = connected_components(links, directed=False)[1].astype(np.int64)[regions]


def totals_by(groups: Integers, values: Floats) -> Floats:
    """(groups, channels) sums of (count, channels) values."""
    return np.column_stack([np.bincount(groups, channel) for channel in values.T])
