"""Lay a surface out in the unit square, with xatlas."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import xatlas

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.geometry.surface import Surface

# xatlas's time grows with the square of a chart's size, so it is given the mesh in pieces.
PIECE_FACES = 600
# xatlas ignores faces under a fixed area, so a fine mesh is enlarged first.
ENLARGEMENT = 1000.0
GUTTER_TEXELS = 2
# The largest share of the atlas for a ground plane or anything else that no view shows.
UNSHOWN_SHARE = 0.01


def unwrap(
    surface: Surface, resolution: int, apart: Flags | None = None
) -> Annotated[Floats, "faces 3 2"]:
    """UVs with about the same texel density everywhere.

    Each face flagged in `apart` becomes an island of its own.
    """
    apart = np.zeros_like(surface.shown) if apart is None else apart
    shown_area = surface.areas[surface.shown].sum()
    unshown_area = surface.areas[~surface.shown].sum()
    unshown_scale = np.sqrt(UNSHOWN_SHARE * shown_area / max(unshown_area, shown_area / 1e9))
    centres = surface.triangles.mean(axis=1)

    atlas = xatlas.Atlas()
    pieces = []
    for members, scale in ((surface.shown, 1.0), (~surface.shown, min(unshown_scale, 1.0))):
        joined = _pieces(np.flatnonzero(members & ~apart), surface.parts, centres)
        for piece in (*joined, *np.flatnonzero(members & apart)[:, None]):
            _, first, faces = np.unique(surface.corners[piece], True, True)
            vertices = surface.triangles[piece].reshape(-1, 3)[first] * scale * ENLARGEMENT
            atlas.add_mesh(vertices.astype(np.float32), faces.reshape(-1, 3).astype(np.uint32))
            pieces.append(piece)
    packing = xatlas.PackOptions()
    packing.resolution, packing.padding = resolution, GUTTER_TEXELS
    atlas.generate(pack_options=packing)

    corner_uv = np.zeros((len(centres), 3, 2), np.float32)
    for index, piece in enumerate(pieces):
        _, faces, uv = atlas[index]
        corner_uv[piece] = uv[faces]
    return corner_uv.clip(0, 1)


def _pieces(faces: Integers, parts: Integers, centres: Floats) -> Iterator[Integers]:
    """Halves the faces until each piece is small: between parts if it can, else across the part."""
    if len(faces) <= PIECE_FACES:
        if len(faces):
            yield faces
        return
    numbers = np.unique(parts[faces])
    if len(numbers) > 1:
        first = parts[faces] < numbers[len(numbers) // 2]
        halves = [faces[first], faces[~first]]
    else:
        along = centres[faces, np.ptp(centres[faces], axis=0).argmax()]
        halves = np.array_split(faces[np.argsort(along, kind="stable")], 2)
    for half in halves:
        yield from _pieces(half, parts, centres)
