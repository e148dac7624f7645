"""Small parts that several kinds of object share."""

from itertools import product

from glowkit.samples import motifs
from glowkit.samples.materials import Material
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette
from glowkit.samples.shapes import Shape, box, cylinder, tube

SIDES = (-1, 1)
CORNERS = tuple(product(SIDES, SIDES))


def add_feet(model: Model, material: Material, width: float, depth: float, height: float) -> None:
    """Four feet from the ground into a body whose underside is at `height`."""
    for x, z in CORNERS:
        foot = cylinder(0.026, height + 0.02, top_radius=0.038)
        model.add(
            foot.at(x * (width / 2 - 0.07), height / 2 + 0.01, z * (depth / 2 - 0.07)), material
        )


def add_screen(
    model: Model,
    palette: Palette,
    size: tuple[float, float],
    centre: tuple[float, float, float],
    lean: float = 0,
) -> None:
    """A display in a bezel, facing the front and leaning back by `lean` degrees."""
    width, height = size
    bezel = box(width + 0.05, height + 0.05, 0.04)
    model.add(bezel.turned(x=-lean).at(*centre), palette.dark)
    glass = box(width, height, 0.02, 0.004).at(z=0.014)
    model.add(glass.turned(x=-lean).at(*centre), palette.screen, front=motifs.display(palette))


def handle(span: float, rise: float, radius: float = 0.014) -> Shape:
    """An arch across X whose ends sink just below y = 0."""
    half = [(span / 2, -0.02, 0), (span * 0.47, rise * 0.55, 0), (span * 0.3, rise * 0.96, 0)]
    return tube([*((-x, y, z) for x, y, z in half), *reversed(half)], radius)


def knob(radius: float, depth: float = 0.05) -> Shape:
    """A cylinder whose top faces the front."""
    return cylinder(radius, depth).turned(x=90)
