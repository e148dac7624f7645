"""An object as a list of patches, each with its material and decals."""

from dataclasses import dataclass, field, replace

import numpy as np

from glowkit.samples.decals import Decal
from glowkit.samples.materials import Material
from glowkit.samples.shapes import Patch, Shape

_FACE_GROUPS = {
    "faces": ("front", "back"),
    "flanks": ("left", "right"),
    "walls": ("front", "back", "left", "right"),
    "ends": ("top", "bottom"),
}


@dataclass(frozen=True)
class Piece:
    patch: Patch
    material: Material
    decals: tuple[Decal, ...]


@dataclass
class Model:
    pieces: list[Piece] = field(default_factory=list)

    def add(self, shape: Shape, material: Material, **decals: Decal | list[Decal]) -> None:
        """Add a part. Keywords name a face of it, or `faces`, `flanks`, `walls` or `ends`."""
        by_face: dict[str, list[Decal]] = {patch.face: [] for patch in shape.patches}
        for name, chosen in decals.items():
            for face in _FACE_GROUPS.get(name, (name,)):
                by_face[face] += chosen if isinstance(chosen, list) else [chosen]
        self.pieces += [
            Piece(patch, material, tuple(by_face[patch.face])) for patch in shape.patches
        ]

    def include(self, other: "Model", offset: np.ndarray) -> None:
        for piece in other.pieces:
            moved = replace(piece.patch, positions=piece.patch.positions + offset)
            self.pieces.append(replace(piece, patch=moved))

    def bounds(self) -> np.ndarray:
        """The lowest and highest corners, (2, 3)."""
        points = np.concatenate([piece.patch.positions.reshape(-1, 3) for piece in self.pieces])
        return np.stack([points.min(axis=0), points.max(axis=0)])
