"""A triangle mesh as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from glowkit.core.arrays import Flags, Floats, Integers


def triangle_areas(triangles: Floats) -> Floats:
    """(faces, 3, 3) corners to (faces,)."""
    sides = triangles[:, 1:] - triangles[:, :1]
    return np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2


@dataclass(frozen=True)
class Mesh:
    """Vertices are split wherever UVs or normals differ, as in glTF."""

    vertices: Floats  # (vertices, 3)
    normals: Floats  # (vertices, 3), the artist's shading normals
    uv: Floats  # (vertices, 2), origin at the image's top left; zero for parts without UVs
    faces: Integers  # (faces, 3), anticlockwise seen from outside
    face_materials: Integers  # (faces,), indices into the asset's material names

    @property
    def triangles(self) -> Floats:
        """(faces, 3, 3) corner positions."""
        return self.vertices[self.faces]

    def transformed(self, matrix: Floats) -> Self:
        """Under a (4, 4) affine map. A mirroring one keeps faces and normals pointing outward."""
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
        """Those faces, with only the vertices that they use."""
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
