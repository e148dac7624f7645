"""Bevelled and lathed solids, built from patches that each lie flat in a texture.

Axes are glTF's: Y up, front +Z. Objects are about one unit across.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline, make_interp_spline
from scipy.spatial.transform import Rotation

# A sleeve is a rectangle whose left and right edges meet, like the side of a cylinder.
Outline = Literal["rectangle", "disc", "sleeve"]

_CREASE_COSINE = np.cos(np.radians(32))
# Each face's rightward and upward directions, seen from outside.
_BOX_FACES = {
    "front": ((1, 0, 0), (0, 1, 0)),
    "back": ((-1, 0, 0), (0, 1, 0)),
    "right": ((0, 0, -1), (0, 1, 0)),
    "left": ((0, 0, 1), (0, 1, 0)),
    "top": ((1, 0, 0), (0, 0, -1)),
    "bottom": ((1, 0, 0), (0, 0, 1)),
}


@dataclass(frozen=True)
class Patch:
    """A smooth grid of vertices. Seen from outside, columns run right and rows run up."""

    face: str
    positions: Annotated[np.ndarray, "rows columns 3"]
    normals: Annotated[np.ndarray, "rows columns 3"]
    chart: Annotated[np.ndarray, "rows columns 2"]  # the patch laid flat, in world units
    outline: Outline = "rectangle"

    @property
    def size(self) -> np.ndarray:
        return np.ptp(self.chart, axis=(0, 1))

    def triangles(self) -> np.ndarray:
        """Counter-clockwise indices into the flattened grid, without the slivers at poles."""
        rows, columns, _ = self.positions.shape
        cells = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
        triangles = (cells + np.array([0, 1, columns + 1, 0, columns + 1, columns])).reshape(-1, 3)
        corners = self.positions.reshape(-1, 3)[triangles]
        edges = corners - corners[:, [1, 2, 0]]
        return triangles[(edges**2).sum(axis=2).min(axis=1) > 1e-14]


@dataclass(frozen=True)
class Shape:
    patches: tuple[Patch, ...]

    def at(self, x: float = 0, y: float = 0, z: float = 0) -> "Shape":
        offset = np.array([x, y, z])
        return self._mapped(lambda positions, normals: (positions + offset, normals))

    def turned(self, x: float = 0, y: float = 0, z: float = 0) -> "Shape":
        """Rotate about the origin, in degrees, about X first and Z last."""
        matrix = Rotation.from_euler("xyz", [x, y, z], degrees=True).as_matrix().T
        return self._mapped(lambda positions, normals: (positions @ matrix, normals @ matrix))

    def _mapped(
        self, move: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    ) -> "Shape":
        patches = []
        for patch in self.patches:
            positions, normals = move(patch.positions, patch.normals)
            patches.append(replace(patch, positions=positions, normals=normals))
        return Shape(tuple(patches))


def box(width: float, height: float, depth: float, bevel: float = 0.012) -> Shape:
    """A box with rounded edges, centred on the origin."""
    half = np.array([width, height, depth]) / 2
    bevel = min(bevel, 0.8 * half.min())
    # Each face carries half of every rounded edge, up to 45 degrees.
    margin = bevel * np.tan(np.linspace(0, np.pi / 4, 3 if bevel > 0.025 else 2))

    def stops(direction: np.ndarray) -> np.ndarray:
        outward = abs(direction @ half) - bevel + margin
        return np.unique([-outward, outward])

    patches = []
    for face, axes in _BOX_FACES.items():
        right, up = np.array(axes, dtype=float)
        outward = np.cross(right, up)
        chart = _grid(stops(right), stops(up))
        flat = chart @ np.stack([right, up]) + outward * half
        core = np.clip(flat, bevel - half, half - bevel)
        normals = _unit(flat - core) if bevel else np.broadcast_to(outward, flat.shape)
        patches.append(Patch(face, core + bevel * normals, normals, chart))
    return Shape(tuple(patches))


def lathe(profile: ArrayLike, facets: int = 0) -> Shape:
    """Spin (radius, y) points, listed from the bottom up, about Y; `facets` makes it a polygon.

    Faces are named `top`, `bottom`, `side` and, for chamfers and ledges, `rim`.
    """
    points = np.asarray(profile, dtype=float)
    segments = facets or int(np.clip(12 + 70 * points[:, 0].max(), 12, 36))
    angles = np.linspace(-np.pi, np.pi, segments + 1)
    if facets:
        angles += np.pi * (facets + 1) / facets  # so that a flat, not an edge, faces the front
    sections = (
        [np.array(pair) for pair in pairwise(points)] if facets else _split_at_creases(points)
    )
    tallest = max(np.ptp(section[:, 1]) for section in sections)
    patches = []
    for section in sections:
        rise = np.ptp(section[:, 1])
        if section[:, 0].min() == 0 and rise < 0.4 * section[:, 0].max():
            positions, normals = _spin(section, angles, angles)
            upward = normals[0, 0, 1] > 0
            chart = positions[..., [0, 2]] * (1, -1 if upward else 1)
            outline: Outline = "rectangle" if facets == 4 else "disc"
            patches.append(Patch("top" if upward else "bottom", positions, normals, chart, outline))
            continue
        face = "side" if rise > 0.5 * tallest else "rim"
        arcs = [np.array(pair) for pair in pairwise(angles)] if facets else [angles]
        for arc in arcs:
            positions, normals = _spin(section, arc, np.full(2, arc.mean()) if facets else arc)
            girth = (section[:, 0].max() + section[:, 0].mean()) / 2
            chart = _grid(arc * girth, _distance_along(section))
            outline = "rectangle" if facets else "sleeve"
            patches.append(Patch(face, positions, normals, chart, outline))
    return Shape(tuple(patches))


def cylinder(
    radius: float, height: float, top_radius: float | None = None, facets: int = 0
) -> Shape:
    """A chamfered cylinder or cone, centred on the origin."""
    top_radius = top_radius or radius
    chamfer = min(0.014, 0.2 * height, 0.25 * radius, 0.25 * top_radius)
    low, high = -height / 2, height / 2
    bottom = [(0, low), (radius - chamfer, low), (radius, low + chamfer)]
    top = [(top_radius, high - chamfer), (top_radius - chamfer, high), (0, high)]
    return lathe([*bottom, *top], facets)


def vase(radii: Sequence[float], height: float) -> Shape:
    """A smooth lathed body that stands on y = 0. `radii` are evenly spaced control points."""
    controls = np.column_stack([radii, np.linspace(0, height, len(radii))])
    knots = np.pad(np.linspace(0, 1, len(radii) - 1), 2, mode="edge")
    curve = BSpline(knots, controls, 2)(np.linspace(0, 1, 5 * len(radii)))
    return lathe([(0, 0), *curve, (0, height)])


def ellipsoid(radius: float, half_height: float) -> Shape:
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, 23)
    radii = np.round(radius * np.cos(latitudes), 12)
    return lathe(np.column_stack([radii, half_height * np.sin(latitudes)]))


def hoop(radius: float, height: float, wall: float) -> Shape:
    """An open ring about Y with a flat outer side."""
    inner, half = radius - wall, height / 2
    return lathe([(inner, -half), (radius, -half), (radius, half), (inner, half), (inner, -half)])


def tube(waypoints: ArrayLike, radius: float) -> Shape:
    """A pipe along a smooth curve. Its ends are open, so bury them in other parts."""
    points = np.asarray(waypoints, dtype=float)
    knots = _distance_along(points)
    curve = make_interp_spline(knots, points, k=min(2, len(points) - 1))
    stations = np.linspace(0, knots[-1], 2 if len(points) == 2 else 5 * len(points))
    path, tangents = curve(stations), _unit(curve(stations, 1))
    angles = np.linspace(-np.pi, np.pi, 11)[:, None]
    forward = np.eye(3)[np.abs(tangents[0]).argmin()]
    rings = []
    for tangent in tangents:
        # Carrying the previous direction along keeps the pipe from twisting.
        forward = _unit(forward - (forward @ tangent) * tangent)
        rings.append(np.sin(angles) * np.cross(tangent, forward) + np.cos(angles) * forward)
    normals = np.stack(rings)
    chart = _grid(angles[:, 0] * radius, _distance_along(path))
    return Shape((Patch("side", path[:, None] + radius * normals, normals, chart, "sleeve"),))


def _split_at_creases(profile: np.ndarray) -> list[np.ndarray]:
    directions = _unit(np.diff(profile, axis=0))
    cosines = (directions[:-1] * directions[1:]).sum(axis=1)
    cuts = [0, *(np.flatnonzero(cosines < _CREASE_COSINE) + 1), len(profile) - 1]
    return [profile[start : end + 1] for start, end in pairwise(cuts)]


def _spin(
    section: np.ndarray, angles: np.ndarray, normal_angles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def revolve(points: np.ndarray, turns: np.ndarray) -> np.ndarray:
        radii, heights = points[:, :1], points[:, 1:]
        axes = np.broadcast_arrays(radii * np.sin(turns), heights, radii * np.cos(turns))
        return np.stack(axes, axis=-1)

    normals = _unit(np.gradient(section, axis=0)[:, ::-1] * (1, -1))
    return revolve(section, angles), revolve(normals, normal_angles)


def _grid(across: np.ndarray, up: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(across, up), axis=-1)


def _distance_along(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
