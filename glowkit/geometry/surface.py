"""A mesh prepared for ray casting: normalised, welded, and divided into connected parts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.geometry.mesh import Mesh, Triangles, connected_faces, distinct_rows, triangle_areas
from glowkit.geometry.normalisation import has_area, normalising_transform, object_faces

# Vertices of the normalised mesh that are this close are welded.
WELD_DISTANCE = 1e-6

# Tells which hits are transparent, from their faces and the weights of corners 1 and 2.
ClearHits = Callable[[Annotated[Integers, "n"], Annotated[Floats, "n 2"]], Annotated[Flags, "n"]]


@dataclass(frozen=True)
class Surface:
    """Faces and their corners are in the mesh's order."""

    triangles: Triangles  # float32, normalised
    shown: Annotated[Flags, "faces"]  # false for faces that the views leave out
    clear: Annotated[Flags, "faces"]  # true for faces left out because they are wholly transparent
    normals: Annotated[Floats, "faces 3"]  # flat
    areas: Annotated[Floats, "faces"]
    corners: Annotated[Integers, "faces 3"]  # vertex indices, welded within each material
    parts: Annotated[Integers, "faces"]  # the connected components of `corners`

    @classmethod
    def frame(
        cls,
        mesh: Mesh,
        whole_scene: bool = False,
        clear: Flags | None = None,
        glows: Flags | None = None,
    ) -> Self:
        """Frames the mesh as curation does. Only `whole_scene` keeps a ground plane and far specks.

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
        """The number of faces that were left out as ground or specks."""
        return int(has_area(self.triangles[~self.shown & ~self.clear]).sum())

    def scatter(self, count: int) -> tuple[Integers, Floats]:
        """The faces and (count, 2) weights of points spread evenly over what is shown."""
        random = np.random.default_rng(0)
        ends = np.cumsum(self.areas * self.shown)
        faces = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
        return faces, random.dirichlet(np.ones(3), count)[:, 1:].astype(np.float32)


def interpolate(
    corner_values: Annotated[Floats, "faces 3 channels"],
    faces: Integers,
    weights: Annotated[Floats, "... 2"],
) -> Annotated[Floats, "... channels"]:
    """Barycentric interpolation on `faces`. The weights are those of corners 1 and 2."""
    first = corner_values[:, 0]
    values = first.take(faces, axis=0)
    for corner in (1, 2):
        side = (corner_values[:, corner] - first).take(faces, axis=0)
        values += side * weights[..., corner - 1, None]
    return values
