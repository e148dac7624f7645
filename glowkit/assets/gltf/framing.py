"""Frame a scene as curation does, which depends on what its materials hide and where they glow."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np

from glowkit.assets.alpha_cells import (
    CLEAR_ALPHA,
    highest_in_cells,
    sees_only_clear_cells,
)
from glowkit.assets.gltf.document import Json, extension, malformed_is_unreadable
from glowkit.assets.gltf.material_values import (
    emission_factor,
    least_alpha,
    metallic_surface,
    uv_set,
)
from glowkit.assets.gltf.sampler import REPEAT, Texture
from glowkit.assets.gltf.scene import Scene
from glowkit.core.arrays import Flags, Floats
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.geometry.cameras import Y_UP_TO_Z_UP
from glowkit.geometry.surface import Surface


def frame_scene(scene: Scene, whole_scene: bool = False, up: str = "y") -> Surface:
    @cache
    def texture(index: int) -> Texture:
        return Texture.read(scene.tree, index)

    @cache
    def alpha_cells(index: int) -> Floats:
        return highest_in_cells(texture(index).texels[..., 3]) / 255

    @cache
    def brightest(index: int) -> Floats:
        return texture(index).texels.max(axis=0).max(axis=0)[:3]

    clear, glows = np.zeros((2, len(scene.mesh.faces)), bool)
    for primitive, own in zip(
        scene.primitives, scene.by_primitive(np.arange(len(clear))), strict=True
    ):
        material = scene.material_of(primitive)
        # Texturing replaces the materials, so it takes meshes whose textures cannot be read.
        with suppress(AssetError, GlowkitError), malformed_is_unreadable():
            clear[own] = _clear_faces(primitive, material, texture, alpha_cells)
        with suppress(AssetError, GlowkitError), malformed_is_unreadable():
            glows[own] = _glows(material, brightest)
    mesh = scene.mesh if up == "y" else scene.mesh.transformed(Y_UP_TO_Z_UP.T)
    return Surface.frame(mesh, whole_scene, clear, glows)


def _clear_faces(
    primitive: Json,
    material: Json,
    texture: Callable[[int], Texture],
    alpha_cells: Callable[[int], Floats],
) -> Flags | bool:
    if not (least := least_alpha(material)):
        return False
    surface = metallic_surface(material)
    factor, use = surface.get("baseColorFactor", [1] * 4)[3], surface.get("baseColorTexture")
    if factor * (alpha_cells(use["index"]).max() if use else 1) < least:
        return True
    # Curation looks face by face only at a texture that is read plainly from the first UV set.
    if not use or uv_set(use) or extension(use, "KHR_texture_transform"):
        return False
    if factor * CLEAR_ALPHA >= least or "TEXCOORD_0" not in primitive["attributes"]:
        return False
    uv = np.nan_to_num(primitive["attributes"]["TEXCOORD_0"], posinf=0, neginf=0)
    corner_uv, colours = uv[primitive["indices"].reshape(-1, 3)], texture(use["index"])
    height, width = colours.texels.shape[:2]
    in_first_tile = ((corner_uv >= 0) & (corner_uv <= 1)).all(axis=(1, 2))
    clear = sees_only_clear_cells(corner_uv, alpha_cells(use["index"]), (width, height))
    return clear & (in_first_tile | (colours.wraps == (REPEAT, REPEAT)))


def _glows(material: Json, brightest: Callable[[int], Floats]) -> bool:
    emitted = emission_factor(material)
    if emitted.any() and (use := material.get("emissiveTexture")):
        emitted = emitted * brightest(use["index"])
    return bool(emitted.max() > 0)
