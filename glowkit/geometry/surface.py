"""A mesh as the cameras see it: framed, with its seams closed and its parts numbered."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.geometry.mesh import Mesh, connected_faces, distinct_rows, triangle_areas
from glowkit.geometry.normalisation import has_area, normalising_transform, object_faces

# Vertices this close, on the normalised mesh, are one.
WELD_DISTANCE = 1e-6

# From (count,) faces and the (count, 2) weights of their corners 1 and 2, which points are clear.
ClearHits = Callable[[Integers, Floats], Flags]


@dataclass(frozen=True)
class Surface:
    """Faces and their corners are in the mesh's order."""

    triangles: Floats  # (faces, 3, 3) float32, normalised
    shown: Flags  # (faces,), false for those that the views leave out
    clear: Flags  # (faces,), true for those left out because their material hides all of them
    normals: Floats  # (faces, 3), flat
    areas: Floats  # (faces,)
    corners: Integers  # (faces, 3), equal where corners of one material meet
    parts: Integers  # (faces,), equal for faces that `corners` join

    @classmethod
    def frame(
        cls,
        mesh: Mesh,
        whole_scene: bool = False,
        clear: Flags | None = None,
        glows: Flags | None = None,
    ) -> Self:
        """As curation does, which leaves out a ground plane and far specks unless `whole_scene`.

        `clear` faces are left out too, unless all are. A floor that `glows` is part of the object.
        """
        triangles = mesh.triangles
        none, real = np.zeros(len(triangles), bool), has_area(triangles)
        clear = none if clear is None or clear[real].all() else clear
        glows = none if glows is None else glows
        shown = real & ~clear if whole_scene else object_faces(triangles, ~clear, glows)
        matrix = normalising_transform(mesh.select(shown).vertices)
        vertices = mesh.vertices @ matrix[:3, :3].T + matrix[:3, 3]

        places = distinct_rows(*np.rint(vertices / WELD_DISTANCE).T)[1][mesh.faces]
        corners = distinct_rows(places.ravel(), np.repeat(mesh.face_materials, 3))[1].reshape(-1, 3)
        triangles = vertices[mesh.faces]
        areas = triangle_areas(triangles)
        sides = triangles[:, 1:] - triangles[:, :1]
        normals = np.cross(sides[:, 0], sides[:, 1]) / np.maximum(2 * areas, 1e-300)[:, None]
        return cls(
            triangles.astype(np.float32),
            shown,
            clear,
            normals.astype(np.float32),
            areas,
            corners,
            connected_faces(corners),
        )

    @property
    def left_out(self) -> int:
        """How many faces that could be seen are not shown."""
        return int(has_area(self.triangles[~self.shown & ~self.clear]).sum())

    def scatter(self, count: int) -> tuple[Integers, Floats]:
        """The faces and (count, 2) weights of points spread evenly over what is shown."""
        random = np.random.default_rng(0)
        ends = np.cumsum(self.areas * self.shown)
        faces = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
        return faces, random.dirichlet(np.ones(3), count)[:, 1:].astype(np.float32)


def interpolate(corner_values: Floats, faces: Integers, weights: Floats) -> Floats:
    """(faces, 3, channels) values at points, given (..., 2) weights of corners 1 and 2."""
    first = corner_values[:, 0]
    values = first.take(faces, axis=0)
    for corner in (1, 2):
        side = (corner_values[:, corner] - first).take(faces, axis=0)
        values += side * weights[..., corner - 1, None]
    return values
