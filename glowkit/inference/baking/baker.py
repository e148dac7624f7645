"""Projects views of a surface into its atlas, and fills in the texels that no view sees."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.core.threads import dot, in_chunks
from glowkit.geometry.cameras import RAYS_PER_SIDE
from glowkit.inference.baking.atlas import Atlas
from glowkit.rendering.rasteriser import Raster, Rasteriser

# A view's weight is this power of the cosine of its angle to the normal, as in Hunyuan3D Paint.
ANGLE_POWER = 4
MIN_COSINE = math.cos(math.radians(80))
# The weight of a pixel that shows, even in part, another part or another depth than the texel's.
# It is not zero, because a wire thinner than a pixel has no other pixels.
MIXED_PIXEL_WEIGHT = 1e-4
# A texel with less total weight than this takes its value mostly from the surface around it.
FILL_WEIGHT = 1e-3


@dataclass(frozen=True)
class Baked:
    values: Annotated[Floats, "texels channels"]
    seen: Annotated[Flags, "texels"]  # Some view saw the texel.
    reached: Annotated[Flags, "texels"]  # The surface connects the texel to one that was seen.


class Baker:
    """Sums views one at a time, so its memory does not grow with their number."""

    def __init__(
        self, atlas: Atlas, rasteriser: Rasteriser, channels: int, angle_power: int = ANGLE_POWER
    ) -> None:
        self._atlas, self._rasteriser, self._angle_power = atlas, rasteriser, angle_power
        # The weighted sum of each channel, and then the sum of the weights.
        self._sums = np.zeros((len(atlas.faces), channels + 1), np.float32)
        # A view shows what is behind a clear texel, which says nothing of the texel itself.
        self._solid = np.ones(len(atlas.faces), bool)
        if rasteriser.is_clear:
            self._solid = ~rasteriser.is_clear(atlas.faces, atlas.weights)

    def add(
        self, raster: Raster, image: Annotated[Floats, "h w channels"], weight: float = 1.0
    ) -> None:
        """`image` has the size of `raster`, and is not premultiplied by the coverage."""
        atlas, surface, camera = self._atlas, self._atlas.surface, raster.camera
        backward = camera.camera_to_world[:3, 2]
        cosines = np.abs(dot(surface.normals, backward)) * surface.shown
        pixels = _Pixels(raster, image, cosines)
        centre = len(image) / 2
        projection = camera.project(np.eye(3), len(image)) - centre

        def bake(rows: slice) -> None:
            facing = cosines[atlas.faces[rows]] > MIN_COSINE
            texels = rows.start + np.flatnonzero(facing & self._solid[rows])
            points, faces = atlas.points.take(texels, axis=0), atlas.faces[texels]
            places = np.column_stack([dot(points, axis) for axis in projection.T]) + centre
            depths = camera.distance - dot(points, backward)
            # Only texels that the view neither plainly shows nor plainly hides need a ray.
            visible = pixels.shows(places, faces)
            unsure = np.flatnonzero(~visible & pixels.may_show(places, depths))
            visible[unsure] = self._rasteriser.sees(camera, points.take(unsure, 0), faces[unsure])
            seen = np.flatnonzero(visible)
            samples = pixels.sample(places.take(seen, axis=0), depths[seen], faces[seen])
            samples *= weight * cosines[faces[seen], None] ** self._angle_power
            self._sums[texels[seen]] += samples

        in_chunks(bake, len(atlas.faces))

    def finish(self) -> Baked:
        totals, weights = self._sums[:, :-1], self._sums[:, -1]
        values, reached = _fill_unseen(self._atlas, totals, weights)
        values *= FILL_WEIGHT
        values += totals
        values /= weights[:, None] + FILL_WEIGHT
        return Baked(values, weights > 0, reached)


class _Pixels:
    """A view's pixels, flattened, with a border so that every texel has four around it."""

    def __init__(self, raster: Raster, image: Floats, cosines: Floats) -> None:
        rays, nearest = raster.rays, raster.nearest
        self._face_parts, self._ray_faces = raster.surface.parts, raster.ray_faces
        # How far one surface can recede between neighbouring pixels, at each face's slope.
        slopes = np.sqrt(1 / np.clip(cosines, MIN_COSINE, 1) ** 2 - 1)
        self._depth_tolerances = (1.5 * slopes + 1) * (raster.camera.frame_size / len(image))

        missed = rays.faces < 0
        parts = self._face_parts[nearest.faces]
        alike = self._same_surface(
            nearest.faces, nearest.depths, self._face_parts[rays.faces], rays.depths
        )
        # A model's colours are least reliable where the background shows through.
        confidence = (~missed).mean(axis=0) ** 2
        confidence[~(alike | missed).all(axis=0)] *= MIXED_PIXEL_WEIGHT

        def flattened(values: np.ndarray) -> Floats:
            return np.pad(raster.image(values), 1).ravel()

        self._width = len(image) + 2
        self._parts, self._depths = flattened(parts), flattened(nearest.depths)
        self._confidence = flattened(confidence)
        deepest = raster.image(np.where(missed, 0, rays.depths).max(axis=0))
        margin = self._depth_tolerances.max()
        self._deepest = maximum_filter(np.pad(deepest, 1), 3).ravel() + margin
        with_ones = np.dstack([image, np.ones(image.shape[:2])]).astype(np.float32)
        self._values = np.pad(with_ones, [(1, 1), (1, 1), (0, 0)]).reshape(self._width**2, -1)

    def shows(self, places: Floats, faces: Integers) -> Flags:
        """Whether the view's ray nearest to each place hit that face."""
        columns, rows = (places * RAYS_PER_SIDE).astype(np.int32).T
        return self._ray_faces.take(rows * len(self._ray_faces) + columns) == faces

    def may_show(self, places: Floats, depths: Floats) -> Flags:
        """False for points that lie well behind everything that the nearby pixels show."""
        columns, rows = (places + 1).astype(np.int32).T
        return depths <= self._deepest[rows * self._width + columns]

    def sample(self, places: Floats, depths: Floats, faces: Integers) -> Floats:
        """Bilinear samples at `places`: the weighted sum of each channel, then of the weights."""
        corners = np.floor(places + 0.5)
        across, down = (places + 0.5 - corners).T
        columns, rows = corners.astype(np.int32).T
        taps = rows * self._width + columns + np.array([[0], [1], [self._width], [self._width + 1]])
        left, up = 1 - across, 1 - down
        weights = (
            np.stack([left * up, across * up, left * down, across * down]) * self._confidence[taps]
        )
        weights[~self._same_surface(faces, depths, self._parts[taps], self._depths[taps])] *= (
            MIXED_PIXEL_WEIGHT
        )
        layout = (weights.T.ravel(), taps.T.ravel(), np.arange(0, taps.size + 1, 4))
        return csr_array(layout, (len(places), len(self._values))) @ self._values

    def _same_surface(
        self, faces: Integers, depths: Floats, parts: np.ndarray, others: Floats
    ) -> Flags:
        """Whether points on `parts`, at the depths `others`, continue the surface at `faces`."""
        is_near = np.abs(others - depths) <= self._depth_tolerances[faces]
        return is_near & (parts == self._face_parts[faces])


def _fill_unseen(atlas: Atlas, totals: Floats, weights: Floats) -> tuple[Floats, Flags]:
    """A smooth estimate of `totals / weights` at every texel, from a Laplacian on the patches.

    A patch keeps its own mean if its weight is well above FILL_WEIGHT. Otherwise it takes its
    neighbours'. A part with no weight at all copies the nearest surface that has some, and the
    returned flags are false there.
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
        system = FILL_WEIGHT * laplacian(patches.neighbours[reached][:, reached])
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
