"""Rasterise a surface from a camera or in UV space, by casting rays with Embree."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.core.threads import dot, in_chunks
from glowkit.geometry.cameras import (
    RAY_CELLS,
    RAYS_PER_SIDE,
    Camera,
    direction,
    encode_normals,
    encode_positions,
)
from glowkit.geometry.surface import ClearHits, Surface, interpolate

# Each ray's (row, column) offset from its pixel's centre, in pixels.
RAY_OFFSETS = (RAY_CELLS - RAYS_PER_SIDE // 2) / RAYS_PER_SIDE
# A ray leaves from this far off its surface, so that rounding cannot make a face hide itself.
CLEARANCE = 1e-4
# A ray goes on from this far beyond a clear hit: more than rounding, less than a decal's offset.
STEP_THROUGH = 4e-6
MOST_CLEAR_LAYERS = 32  # as in curation


@dataclass(frozen=True)
class Hits:
    """Where rays hit. `weights` and `depths` mean nothing for a ray that misses."""

    faces: Annotated[Integers, "..."]  # -1 for a miss
    weights: Annotated[Floats, "... 2"]  # barycentric, of the face's corners 1 and 2
    depths: Annotated[Floats, "..."]  # along the ray


@dataclass(frozen=True)
class Raster:
    """One view of a surface. Its maps follow the dataset's conventions."""

    surface: Surface
    camera: Camera
    covered: Annotated[Flags, "h w"]  # the pixels where any ray hits
    rays: Annotated[Hits, "rays covered"]

    @cached_property
    def nearest(self) -> Annotated[Hits, "covered"]:
        """For each covered pixel, the hit nearest its centre."""
        rays = self.rays
        chosen = (rays.faces >= 0).argmax(axis=0), np.arange(rays.faces.shape[1])
        return Hits(rays.faces[chosen], rays.weights[chosen], rays.depths[chosen])

    @property
    def mask(self) -> Floats:
        return self.image((self.rays.faces >= 0).mean(axis=0))

    @property
    def normal(self) -> Floats:
        normals = self.surface.normals[self.nearest.faces]
        away = dot(normals, self.camera.camera_to_world[:3, 2]) < 0
        return self.image(encode_normals(np.where(away[:, None], -normals, normals)))

    @property
    def position(self) -> Floats:
        points = interpolate(self.surface.triangles, self.nearest.faces, self.nearest.weights)
        return self.image(encode_positions(points).clip(0, 1))

    @property
    def ray_faces(self) -> Integers:
        """The face that each ray hits, or -1, on a grid `RAYS_PER_SIDE` times as fine."""
        return self.ray_image(self.rays.faces, background=-1)

    def ray_image(
        self, values: Annotated[np.ndarray, "rays covered ..."], background: float
    ) -> np.ndarray:
        """Lays out a value for each ray on a grid `RAYS_PER_SIDE` times as fine."""
        side, size, channels = RAYS_PER_SIDE, len(self.covered), values.shape[2:]
        grid = np.full((size, side, size, side, *channels), background, values.dtype)
        for (row, column), of_ray in zip(RAY_CELLS, values, strict=True):
            grid[:, row, :, column][self.covered] = of_ray
        return grid.reshape(size * side, size * side, *channels)

    def textured(self, corner_uv: Floats, texture: Annotated[Floats, "h w channels"]) -> Floats:
        """An image in which each pixel is the mean of the texels that its rays hit."""
        hit = self.rays.faces >= 0
        uv = interpolate(corner_uv, self.rays.faces[hit], self.rays.weights[hit])
        rows, columns = (uv[:, ::-1] * texture.shape[:2]).astype(int).T
        cells = np.ravel_multi_index((rows, columns), texture.shape[:2], mode="clip")
        values = np.zeros((*hit.shape, texture.shape[2]), np.float32)
        values[hit] = texture.reshape(-1, texture.shape[2]).take(cells, axis=0)
        return self.image(values.sum(axis=0) / hit.sum(axis=0)[:, None])

    def image(self, values: Annotated[np.ndarray, "covered ..."]) -> Annotated[Floats, "h w ..."]:
        """Lays out a value for each covered pixel as a float32 image. The background is 0."""
        image = np.zeros((*self.covered.shape, *values.shape[1:]), np.float32)
        image[self.covered] = values
        return image


class Rasteriser:
    """Faces are double-sided. Rays pass through the hits that `is_clear` calls transparent."""

    def __init__(self, surface: Surface, is_clear: ClearHits | None = None) -> None:
        self.surface, self.is_clear = surface, is_clear
        self._scene = _scene(surface.triangles * surface.shown[:, None, None])
        self._points = surface.triangles[surface.shown].reshape(-1, 3)

    def view(self, camera: Camera, resolution: int) -> Raster:
        corners = camera.project(self._points, resolution).reshape(-1, 3, 2)
        rows, columns = np.nonzero(_in_any_box(corners, resolution))
        right, up, backward, eye = camera.camera_to_world[:3].T
        steps = np.array([-up, right]) * camera.frame_size / resolution
        centres = eye + (np.column_stack([rows, columns]) + 0.5 - resolution / 2) @ steps
        origins = centres.astype(np.float32) + (RAY_OFFSETS @ steps).astype(np.float32)[:, None]
        hits = _cast(self._scene, origins, -backward, self.is_clear)
        hit = (hits.faces >= 0).any(axis=0)
        covered = np.zeros((resolution, resolution), bool)
        covered[rows, columns] = hit
        rays = Hits(*(each.compress(hit, 1) for each in (hits.faces, hits.weights, hits.depths)))
        return Raster(self.surface, camera, covered, rays)

    def sees(self, camera: Camera, points: Annotated[Floats, "n 3"], faces: Integers) -> Flags:
        """Whether nothing stands between the camera and each point. Points lie on `faces`."""
        backward = direction(camera.azimuth, camera.elevation)
        normals = self.surface.normals.take(faces, axis=0)
        origins = points + normals * np.copysign(CLEARANCE, dot(normals, backward))[:, None]
        if self.is_clear:
            return _cast(self._scene, origins.astype(np.float32), backward, self.is_clear).faces < 0
        directions = _repeated(backward, len(points))
        return self._scene.run(origins.astype(np.float32), directions, query="OCCLUDED") < 0


class UvRasteriser:
    """Finds the face at a place in UV space. Where faces overlap, the same one always wins."""

    def __init__(self, corner_uv: Floats) -> None:
        self._scene = _scene(np.pad(corner_uv, [(0, 0), (0, 0), (0, 1)]))

    def at(self, uv: Floats) -> Hits:
        origins = np.ones((*uv.shape[:-1], 3), np.float32)
        origins[..., :2] = uv
        return _cast(self._scene, origins, np.array([0, 0, -1]))

    def texels(self, resolution: int) -> Annotated[Hits, "resolution resolution"]:
        """The hit at each texel's centre."""
        centres = (np.arange(resolution, dtype=np.float32) + 0.5) / resolution
        return self.at(np.dstack(np.meshgrid(centres, centres)))


def _in_any_box(corners: Floats, resolution: int) -> Flags:
    """The pixels that the bounding boxes of (faces, 3, 2) corners touch. The rest need no rays."""
    first, second, third = corners.swapaxes(0, 1)
    least = np.minimum(np.minimum(first, second), third)
    most = np.maximum(np.maximum(first, second), third) + 1
    (left, top), (right, bottom) = (end.clip(0, resolution).astype(int).T for end in (least, most))
    side = resolution + 1
    opened = np.bincount(np.r_[top * side + left, bottom * side + right], minlength=side**2)
    closed = np.bincount(np.r_[top * side + right, bottom * side + left], minlength=side**2)
    return (opened - closed).reshape(side, side).cumsum(axis=0).cumsum(axis=1)[:-1, :-1] > 0


def _scene(triangles: Floats) -> EmbreeScene:
    # Robust mode lets no ray slip between two faces.
    scene = EmbreeScene(robust=True)
    corners = np.arange(3 * len(triangles), dtype=np.int32).reshape(-1, 3)
    TriangleMesh(scene, triangles.reshape(-1, 3).astype(np.float32), corners)
    # The first ray builds the scene, which two threads must not both do.
    scene.run(np.zeros((1, 3), np.float32), np.ones((1, 3), np.float32))
    return scene


def _cast(
    scene: EmbreeScene, origins: Floats, heading: Floats, is_clear: ClearHits | None = None
) -> Hits:
    shape, flat = origins.shape[:-1], origins.reshape(-1, 3)
    faces, depths = np.empty(len(flat), np.int32), np.empty(len(flat), np.float32)
    weights = np.empty((len(flat), 2), np.float32)

    def trace(rows: slice | Integers, starts: Floats) -> None:
        found = scene.run(starts, _repeated(heading, len(starts)), output=1)
        faces[rows], depths[rows] = found["primID"], found["tfar"]
        weights[rows, 0], weights[rows, 1] = found["u"], found["v"]

    def cast(rows: slice) -> None:
        trace(rows, flat[rows])
        if is_clear is None:
            return
        going = np.arange(*rows.indices(len(flat)))
        for _ in range(MOST_CLEAR_LAYERS):
            going = going[faces[going] >= 0]
            going = going[is_clear(faces[going], weights[going])]
            if not len(going):
                break
            passed = depths[going] + STEP_THROUGH
            trace(going, (flat[going] + passed[:, None] * heading).astype(np.float32))
            depths[going] += passed

    in_chunks(cast, len(flat))
    return Hits(faces.reshape(shape), weights.reshape(*shape, 2), depths.reshape(shape))


def _repeated(heading: Floats, count: int) -> Floats:
    return np.tile(heading.astype(np.float32), (count, 1))
