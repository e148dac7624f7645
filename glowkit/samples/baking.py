"""Turns a model into one mesh for each material and the textures that they share."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from glowkit.samples import atlas
from glowkit.samples.model import Model
from glowkit.samples.shapes import Patch

# Lettering and thin lines need more texels than plain grain does.
_DECAL_DETAIL = 1.6


@dataclass(frozen=True)
class Primitive:
    material: str
    positions: np.ndarray
    normals: np.ndarray
    uvs: np.ndarray
    triangles: np.ndarray
    glows: bool


@dataclass(frozen=True)
class Asset:
    """What goes in the file. Textures are uint8, (side, side, channels), as glTF lays them out."""

    primitives: tuple[Primitive, ...]
    base_colour: np.ndarray
    metallic_roughness: np.ndarray | None
    emission: np.ndarray | None
    emissive_factor: tuple[float, float, float] | None = (1.0, 1.0, 1.0)
    alpha_mode: Literal["OPAQUE", "MASK"] = "OPAQUE"
    has_materials: bool = True


def bake(model: Model, rng: np.random.Generator) -> Asset:
    sizes = [piece.patch.size * (_DECAL_DETAIL if piece.decals else 1) for piece in model.pieces]
    base_colour = np.full((atlas.SIDE, atlas.SIDE, 3), 96, dtype=np.uint8)
    metallic_roughness = np.full_like(base_colour, (255, 128, 0))
    emission = np.zeros_like(base_colour)
    placed = defaultdict(list)
    glowing = set()
    for piece, slot in zip(model.pieces, atlas.pack(np.array(sizes)), strict=True):
        canvas = slot.canvas(piece.patch, rng)
        surface = piece.material.paint(canvas)
        for decal in piece.decals:
            decal(canvas, surface)
        slot.paste(base_colour, _to_bytes(surface.colour))
        slot.paste(metallic_roughness[..., 1], _to_bytes(surface.roughness))
        slot.paste(metallic_roughness[..., 2], _to_bytes(surface.metallic))
        if surface.emission.any():
            slot.paste(emission, _to_bytes(surface.emission))
            glowing.add(piece.material.name)
        placed[piece.material.name].append((piece.patch, slot))
    primitives = tuple(_merge(name, patches, name in glowing) for name, patches in placed.items())
    return Asset(primitives, base_colour, metallic_roughness, emission)


def _merge(material: str, placed: list[tuple[Patch, atlas.Slot]], glows: bool) -> Primitive:
    positions, normals, uvs, triangles = [], [], [], []
    first_vertex = 0
    for patch, slot in placed:
        positions.append(patch.positions.reshape(-1, 3))
        normals.append(patch.normals.reshape(-1, 3))
        uvs.append(slot.uvs(patch).reshape(-1, 2))
        triangles.append(patch.triangles() + first_vertex)
        first_vertex += len(positions[-1])
    # Each pole leaves one vertex that no triangle uses.
    used, indices = np.unique(np.concatenate(triangles), return_inverse=True)
    return Primitive(
        material,
        np.concatenate(positions)[used],
        np.concatenate(normals)[used],
        np.concatenate(uvs)[used],
        indices.reshape(-1, 3),
        glows,
    )


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return (np.clip(values, 0, 1) * 255 + 0.5).astype(np.uint8)
