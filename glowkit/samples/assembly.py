"""An object as patches with materials and decals, and the small parts that many objects share."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Annotated

import numpy as np

from glowkit.samples.decals import Decal, display
from glowkit.samples.palette import Material, Palette
from glowkit.samples.shapes import Patch, Shape, box, cylinder, tube

FACE_GROUPS = {
    "faces": ("front", "back"),
    "flanks": ("left", "right"),
    "walls": ("front", "back", "left", "right"),
    "ends": ("top", "bottom"),
}
SIDES = (-1, 1)
CORNERS = tuple(product(SIDES, SIDES))


@dataclass(frozen=True)
class Piece:
    patch: Patch
    material: Material
    decals: tuple[Decal, ...]


@dataclass
class Assembly:
    pieces: list[Piece] = field(default_factory=list)

    def add(self, shape: Shape, material: Material, **decals: Decal | list[Decal]) -> None:
        """Add a part. Each keyword names the face, or the group of faces, that gets its decals."""
        by_face: dict[str, list[Decal]] = {patch.face: [] for patch in shape.patches}
        for name, chosen in decals.items():
            for face in FACE_GROUPS.get(name, (name,)):
                by_face[face] += chosen if isinstance(chosen, list) else [chosen]
        self.pieces += [
            Piece(patch, material, tuple(by_face[patch.face])) for patch in shape.patches
        ]

    def include(self, other: "Assembly", offset: np.ndarray) -> None:
        for piece in other.pieces:
            moved = replace(piece.patch, positions=piece.patch.positions + offset)
            self.pieces.append(replace(piece, patch=moved))

    def bounds(self) -> Annotated[np.ndarray, "2 3"]:
        """The lowest and highest corners."""
        points = np.concatenate([piece.patch.positions.reshape(-1, 3) for piece in self.pieces])
        return np.stack([points.min(axis=0), points.max(axis=0)])


def add_feet(
    parts: Assembly, material: Material, width: float, depth: float, height: float
) -> None:
    """Four feet from the ground into a body whose underside is at `height`."""
    for x, z in CORNERS:
        foot = cylinder(0.026, height + 0.02, top_radius=0.038)
        parts.add(
            foot.at(x * (width / 2 - 0.07), height / 2 + 0.01, z * (depth / 2 - 0.07)), material
        )


def add_screen(
    parts: Assembly,
    palette: Palette,
    size: tuple[float, float],
    centre: tuple[float, float, float],
    lean: float = 0,
) -> None:
    """A display in a bezel, facing the front and leaning back by `lean` degrees."""
    width, height = size
    bezel = box(width + 0.05, height + 0.05, 0.04)
    parts.add(bezel.turned(x=-lean).at(*centre), palette.dark)
    glass = box(width, height, 0.02, 0.004).at(z=0.014)
    parts.add(glass.turned(x=-lean).at(*centre), palette.screen, front=display(palette))


def handle(span: float, rise: float, radius: float = 0.014) -> Shape:
    """An arch across X whose ends sink just below y = 0."""
    half = [(span / 2, -0.02, 0), (span * 0.47, rise * 0.55, 0), (span * 0.3, rise * 0.96, 0)]
    return tube([*((-x, y, z) for x, y, z in half), *reversed(half)], radius)


def knob(radius: float, depth: float = 0.05) -> Shape:
    """A cylinder whose top faces the front."""
    return cylinder(radius, depth).turned(x=90)
