"""Find faces that lie wholly in a transparent region of their material's texture."""

import bpy
import numpy as np

from glowkit.geometry.arrays import Flags, Floats
from glowkit.rendering.blender.materials import LEAST_VISIBLE_ALPHA
from glowkit.rendering.blender.shader_graph import bounds, surface_input
from glowkit.rendering.blender.textures import Textures, TextureSummary

CLEAR_ALPHA = 0.01


def clear_faces(material: bpy.types.Material, corner_uvs: Floats, textures: Textures) -> Flags:
    """`corner_uvs` is (faces, 3, 2). Unless alpha plainly comes from one image, none is clear."""
    none = np.zeros(len(corner_uvs), bool)
    surface = surface_input(material)
    alpha = surface and surface.origin().first_input("Alpha")
    if not alpha or len(lookups := alpha.image_lookups()) != 1:
        return none
    (lookup,) = lookups
    summary = textures.summary(lookup.node.image)
    if (
        summary is None
        or lookup.input("Vector").upstream()
        or lookup.node.image.source == "TILED"
        or bounds(alpha, textures, CLEAR_ALPHA)[1].max() >= LEAST_VISIBLE_ALPHA
    ):
        return none
    in_first_tile = ((corner_uvs >= 0) & (corner_uvs <= 1)).all(axis=(1, 2))
    return _sees_only_clear_cells(corner_uvs, summary) & (
        in_first_tile | (lookup.node.extension == "REPEAT")
    )


def _sees_only_clear_cells(corner_uvs: Floats, summary: TextureSummary) -> Flags:
    """Counts the opaque cells in each face's bounding rectangle with a summed-area table."""
    cells = np.array(summary.alpha_cells.shape[::-1])
    # Filtering reaches half a texel, and a cell's edge can be out by a whole one.
    margin = (0.5 + (cells < summary.size)) / summary.size
    first = np.floor((corner_uvs.min(axis=1) - margin) * cells)
    span = np.minimum(np.ceil((corner_uvs.max(axis=1) + margin) * cells) - first, cells)
    left, top = (first % cells).astype(int).T
    right, bottom = (first % cells + span).astype(int).T
    # Doubled both ways, for rectangles that wrap around.
    opaque = np.tile(summary.alpha_cells > CLEAR_ALPHA, (2, 2))
    table = np.pad(opaque.cumsum(axis=0).cumsum(axis=1), (1, 0))
    return table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left] == 0
