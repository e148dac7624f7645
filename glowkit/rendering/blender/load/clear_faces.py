"""Find faces that lie wholly in a transparent region of their material's texture."""

import bpy
import numpy as np

from glowkit.assets.alpha_cells import CLEAR_ALPHA, LEAST_VISIBLE_ALPHA, sees_only_clear_cells
from glowkit.core.arrays import Flags, Floats
from glowkit.rendering.blender.load.shader_graph import bounds, surface_input
from glowkit.rendering.blender.load.textures import Textures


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
    return sees_only_clear_cells(corner_uvs, summary.alpha_cells, summary.size) & (
        in_first_tile | (lookup.node.extension == "REPEAT")
    )
