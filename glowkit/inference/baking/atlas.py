"""The texels that a UV layout uses, where each lies on the surface, and which are neighbours."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, maximum_filter
from scipy.sparse import coo_array, csr_array

from glowkit.core.arrays import Floats, Integers
from glowkit.geometry.mesh import connected_faces, edge_keys, split_by_uv
from glowkit.geometry.surface import Surface, interpolate
from glowkit.rendering.rasteriser import UvRasteriser

# The number of patches along the atlas's side. It is fixed, so a larger map adds no patches.
PATCH_GRID = 256
# A point on an island's outline is moved this share of the way to its face's centre.
INSET = 0.01


@dataclass(frozen=True)
class Patches:
    """Small blocks of texels, each within one island."""

    of_texels: Annotated[Integers, "texels"]
    # An entry is 1 where two patches touch on the surface, even across a UV seam.
    neighbours: Annotated[csr_array, "patches patches"]


class Atlas:
    """Values on an atlas are arrays with a row for each texel in use."""

    cells: Annotated[Integers, "texels"]  # row * resolution + column
    faces: Annotated[Integers, "texels"]
    weights: Annotated[Floats, "texels 2"]  # The barycentric weights of corners 1 and 2.
    points: Annotated[Floats, "texels 3"]

    def __init__(self, surface: Surface, corner_uv: Floats, resolution: int) -> None:
        self.surface, self.corner_uv, self.resolution = surface, corner_uv, resolution
        uv_corners = split_by_uv(surface.corners, corner_uv)[1]
        self._islands = connected_faces(uv_corners)
        _, numbers, uses = np.unique(edge_keys(uv_corners), return_inverse=True, return_counts=True)
        self._outline = np.flatnonzero(uses[numbers] == 1)

        hits = UvRasteriser(corner_uv).texels(resolution)
        faces, weights = hits.faces.ravel(), hits.weights.reshape(-1, 2)
        # Texels that an outline only touches count too, or a thin island might get none.
        edges, shares = _edge_samples(self._outline, self._texel_lengths(self._outline))
        outline_faces, outline_weights, cells = self._edge_points(edges, shares)
        free = faces[cells] < 0
        faces[cells[free]], weights[cells[free]] = outline_faces[free], outline_weights[free]

        self.cells = np.flatnonzero(faces >= 0)
        self.faces, self.weights = faces[self.cells], weights.take(self.cells, axis=0)
        self.points = interpolate(surface.triangles, self.faces, self.weights)

    def texel_areas(self) -> Annotated[Floats, "texels"]:
        """The surface area that each texel covers."""
        return self.surface.areas[self.faces] / np.bincount(self.faces)[self.faces]

    def one_per_patch(self, texels: Integers) -> Self:
        """A copy with only these texels. They must be one of each patch, in the patches' order."""
        thin = copy(self)
        vars(thin).pop("_nearest_texels", None)
        for name in ("cells", "faces", "weights", "points"):
            setattr(thin, name, getattr(self, name)[texels])
        thin.patches = Patches(np.arange(len(texels)), self.patches.neighbours)
        return thin

    def image(self, values: NDArray, padding: int | None = None) -> NDArray:
        """Lays the texels' values out as a square image.

        Unused texels copy the nearest island, for filtering and mipmaps. If `padding` is given,
        those more than that many texels from an island are zero.
        """
        image = values.take(self._nearest_texels, axis=0)
        if padding is not None:
            used = self._on_grid(np.zeros_like(self.cells)).reshape(self.resolution, -1) == 0
            image[~maximum_filter(used, 2 * padding + 1)] = 0
        return image

    @cached_property
    def patches(self) -> Patches:
        rows, columns = (
            axis * PATCH_GRID // self.resolution for axis in np.divmod(self.cells, self.resolution)
        )
        islands = self._islands[self.faces].astype(np.int64)
        keys, of_texels = np.unique(
            (rows * (PATCH_GRID + 1) + columns) * len(self._islands) + islands, return_inverse=True
        )
        grid = self._on_grid(of_texels)
        pairs = [np.stack([grid[cells] for cells in self._seam_cells()])]
        grid = grid.reshape(self.resolution, -1)
        island_of = keys % len(self._islands)
        for one, other in ((grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1])):
            pair = np.stack([one[one != other], other[one != other]])
            pairs.append(pair[:, island_of[pair[0]] == island_of[pair[1]]])
        ends = np.hstack(pairs)
        part_of = np.zeros(len(keys), int)
        part_of[of_texels] = self.surface.parts[self.faces]
        # Where islands touch in the atlas, a texel on a seam may belong to another part.
        valid = (ends >= 0).all(axis=0) & (part_of[ends[0]] == part_of[ends[1]])
        ends = ends[:, valid & (ends[0] != ends[1])]
        links = coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(keys), len(keys)))
        return Patches(of_texels, (links + links.T).sign().tocsr())

    @cached_property
    def _nearest_texels(self) -> Integers:
        grid = self._on_grid(np.arange(len(self.cells))).reshape(self.resolution, -1)
        rows, columns = distance_transform_edt(
            grid < 0, return_distances=False, return_indices=True
        )
        return grid[rows, columns]

    def _on_grid(self, numbers: Integers) -> Integers:
        grid = np.full(self.resolution**2, -1, np.int32)
        grid[self.cells] = numbers
        return grid

    def _seam_cells(self) -> tuple[Integers, Integers]:
        """Pairs of cells that face each other across a seam."""
        keys = edge_keys(self.surface.corners)[self._outline]
        order = np.argsort(keys)
        twins = np.flatnonzero(np.diff(keys[order]) == 0)
        one, other = self._outline[order[twins]], self._outline[order[twins + 1]]
        pairs, shares = _edge_samples(np.arange(len(one)), self._texel_lengths(one))
        one, other = one[pairs], other[pairs]
        starts = self.surface.corners.ravel()
        other_shares = np.where(starts[one] == starts[other], shares, 1 - shares)
        return self._edge_points(one, shares)[2], self._edge_points(other, other_shares)[2]

    def _texel_lengths(self, edges: Integers) -> Floats:
        faces, corners = np.divmod(edges, 3)
        sides = self.corner_uv[faces, corners] - self.corner_uv[faces, (corners + 1) % 3]
        return np.linalg.norm(sides, axis=1) * self.resolution

    def _edge_points(self, edges: Integers, shares: Floats) -> tuple[Integers, Floats, Integers]:
        """The face, weights and cell of a point on each edge, `shares` of the way along it."""
        faces, corners = np.divmod(edges, 3)
        unit = np.eye(3)[:, 1:]
        weights = unit[corners] * (1 - shares[:, None]) + unit[(corners + 1) % 3] * shares[:, None]
        weights += INSET * (1 / 3 - weights)
        places = interpolate(self.corner_uv, faces, weights) * self.resolution
        columns, rows = places.astype(int).clip(0, self.resolution - 1).T
        return faces, weights, rows * self.resolution + columns


def _edge_samples(items: Integers, lengths: Floats) -> tuple[Integers, Floats]:
    """Repeats each item for every half texel of its length, with the share of the way along it."""
    counts = np.ceil(2 * lengths).astype(int)
    steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(items, counts), (steps + 0.5) / np.repeat(counts, counts)
