"""Turn Cycles' passes, rendered on a finer grid with one ray a pixel, into a view's maps."""

import itertools
from collections.abc import Mapping

import numpy as np

from glowkit.core.arrays import Floats
from glowkit.geometry.cameras import encode_normals, encode_positions, to_y_up
from glowkit.imaging.colour import linear_to_srgb
from glowkit.manifests.rows import Maps

# Odd, so that one ray passes through each pixel's centre.
RAYS_PER_SIDE = 3


def maps_from_passes(passes: Mapping[str, Floats]) -> Maps:
    """Colours are averaged over the rays that hit. Geometry comes from the one hit nearest the
    pixel's centre, since an average across an edge would lie on no surface.
    """
    side = RAYS_PER_SIDE
    hit = passes["Combined"][..., 3] > 0.5
    offsets = sorted(
        itertools.product(range(side), repeat=2),
        key=lambda offset: np.hypot(offset[0] - side // 2, offset[1] - side // 2),
    )
    hits = np.stack([hit[row::side, column::side] for row, column in offsets])
    hit_counts = hits.sum(axis=0, dtype=np.float32)[..., None]
    covered = hit_counts > 0

    def total(name: str) -> Floats:
        return np.sum([passes[name][row::side, column::side] for row, column in offsets], axis=0)

    nearest = np.array(offsets)[hits.argmax(axis=0)]
    rows, columns = np.indices(hits.shape[1:]) * side + np.moveaxis(nearest, 2, 0)
    normals = to_y_up(passes["Normal"][rows, columns])
    normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-6)
    glossy = total("GlossCol")
    return Maps(
        albedo=linear_to_srgb(total("DiffCol") / np.maximum(hit_counts, 1)) * covered,
        emission=linear_to_srgb(total("Emit") / np.maximum(hit_counts, 1)) * covered,
        metallic_roughness=glossy[..., :2] / np.maximum(glossy[..., 2:], 1e-6) * covered,
        normal=encode_normals(normals) * covered,
        position=encode_positions(to_y_up(passes["Position"][rows, columns])) * covered,
        mask=hit_counts[..., 0] / side**2,
        material_id=np.where(covered, np.rint(passes["IndexMA"][rows, columns]), -1)[..., 0].astype(
            np.int32
        ),
    )
