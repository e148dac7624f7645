"""A triangle mesh as plain arrays, its connectivity, and the triangulation of polygons.

The dataset reader imports this module, so SciPy and earcut are imported only where they are used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from glowkit.core.arrays import Flags, Floats, Integers

Triangles = Annotated[Floats, "faces 3 3"]  # the position of each corner


def triangle_areas(triangles: Triangles) -> Annotated[Floats, "faces"]:
    sides = triangles[:, 1:] - triangles[:, :1]
    return np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2


@dataclass(frozen=True)
class Mesh:
    """Vertices are split wherever UVs or normals differ, as in glTF."""

    vertices: Annotated[Floats, "vertices 3"]
    normals: Annotated[Floats, "vertices 3"]  # the artist's shading normals
    uv: Annotated[Floats, "vertices 2"]  # from the image's top left; zero for parts without UVs
    faces: Annotated[Integers, "faces 3"]  # anticlockwise seen from outside
    face_materials: Annotated[Integers, "faces"]  # indices into the asset's material names

    @property
    def triangles(self) -> Triangles:
        return self.vertices[self.faces]

    def transformed(self, matrix: Annotated[Floats, "4 4"]) -> Self:
        """Applies an affine map. Faces and normals still point outward after a mirroring."""
        linear = matrix[:3, :3]
        # Cofactors turn normals as the inverse transpose does, and exist for flattened parts too.
        cofactors = np.cross(linear[[1, 2, 0]], linear[[2, 0, 1]])
        mirrored = linear[0] @ cofactors[0] < 0
        normals = self.normals @ (-cofactors if mirrored else cofactors).T
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        return replace(
            self,
            vertices=self.vertices @ linear.T + matrix[:3, 3],
            normals=normals / np.where(lengths > 0, lengths, 1),
            faces=self.faces[:, ::-1] if mirrored else self.faces,
        )

    def select(self, kept_faces: Flags) -> Self:
        """The kept faces, with only the vertices that they use."""
        faces = self.faces[kept_faces]
        used = np.zeros(len(self.vertices), bool)
        used[faces] = True
        return type(self)(
            self.vertices[used],
            self.normals[used],
            self.uv[used],
            (np.cumsum(used) - 1)[faces],
            self.face_materials[kept_faces],
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        offsets = np.cumsum([0] + [len(part.vertices) for part in parts])
        return cls(
            np.concatenate([part.vertices for part in parts]),
            np.concatenate([part.normals for part in parts]),
            np.concatenate([part.uv for part in parts]),
            np.concatenate([part.faces + offsets[index] for index, part in enumerate(parts)]),
            np.concatenate([part.face_materials for part in parts]),
        )


def distinct_rows(*columns: NDArray) -> tuple[Integers, Integers]:
    """The index and inverse that `np.unique` gives for rows, but several times faster."""
    order = np.lexsort(columns[::-1])
    starts = np.zeros(len(order), bool)
    starts[:1] = True
    for column in columns:
        ordered = column[order]
        starts[1:] |= ordered[1:] != ordered[:-1]
    numbers = np.empty(len(order), np.intp)
    numbers[order] = np.cumsum(starts) - 1
    return order[starts], numbers


def split_by_uv(faces: Integers, corner_uv: Floats) -> tuple[Integers, Integers, Floats]:
    """Splits vertices at UV seams. Returns each new vertex's source, the faces, and the UVs."""
    uv = np.ascontiguousarray(corner_uv, np.float32).reshape(-1, 2)
    first, numbers = distinct_rows(faces.ravel(), uv.view(np.int64).ravel())
    return faces.ravel()[first], numbers.reshape(-1, 3), uv[first]


def connected_faces(faces: Annotated[Integers, "faces 3"]) -> Annotated[Integers, "faces"]:
    """Each face's connected component. Faces that share a vertex are connected."""
    from scipy.sparse import coo_array, csgraph

    count = int(faces.max()) + 1
    ends = faces[:, :2].ravel(), faces[:, 1:].ravel()
    links = coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
    return csgraph.connected_components(links, directed=False)[1][faces[:, 0]]


def edge_keys(faces: Annotated[Integers, "faces 3"]) -> Annotated[Integers, "faces*3"]:
    """A number for each edge. Edges between the same two vertices get the same number.

    Edge `3 * face + corner` runs from that corner to the next.
    """
    starts, ends = faces.astype(np.int64).ravel(), faces[:, [1, 2, 0]].ravel()
    return np.minimum(starts, ends) * (int(faces.max()) + 1) + np.maximum(starts, ends)


def triangulate(points: Annotated[Floats, "n 3"], sizes: Integers) -> Annotated[Integers, "m 3"]:
    """Triangles as indices into `points`, which lists the corners of one polygon after another."""
    starts = np.cumsum(sizes) - sizes
    found = [np.zeros((0, 3), int)]
    for size in np.unique(sizes[sizes >= 3]):
        rows = starts[sizes == size, None] + np.arange(size)
        outlines = points[rows] - points[rows[:, :1]]
        following = np.roll(outlines, -1, axis=1)
        normals = np.cross(outlines, following).sum(axis=1)
        sides = following - outlines
        turns = np.einsum("pca,pa->pc", np.cross(sides, np.roll(sides, -1, axis=1)), normals)
        concave = (turns < 0).any(axis=1) & (size > 3)
        fan = [(0, corner, corner + 1) for corner in range(1, size - 1)]
        found.append(rows[~concave][:, fan].reshape(-1, 3))
        for index in np.flatnonzero(concave):
            found.append(rows[index][_clip_ears(outlines[index], normals[index])])
    triangles = np.concatenate(found)
    polygons = np.repeat(np.arange(len(sizes)), sizes)[triangles[:, 0]]
    return triangles[np.argsort(polygons, kind="stable")]


def _clip_ears(outline: Floats, normal: Floats) -> Integers:
    from mapbox_earcut import triangulate_float64

    flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1))
    ears = triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    first, second, third = outline[ears.T]
    backward = np.cross(second - first, third - first) @ normal < 0
    return np.where(backward[:, None], ears[:, ::-1], ears)
