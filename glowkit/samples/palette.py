"""Materials with their procedural grain, and each object's random choice of them."""

import colorsys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from glowkit.samples.patterns import Canvas, Colour, Texels

Grain = Callable[[Canvas, Texels], None]
Option = TypeVar("Option")
# Body and accent colours.
_SCHEMES = (
    ("e4dfd2", "d9622b"),
    ("2f4b6e", "e0b04a"),
    ("5d6b45", "d6c9a0"),
    ("b23a30", "ece3d0"),
    ("e0a526", "3a3d44"),
    ("2f7f80", "eadfc6"),
    ("3b3f4a", "cf4f3a"),
    ("d7dde2", "356fb0"),
    ("8fbfae", "b9583f"),
    ("5b4478", "d5cfdd"),
    ("d4703a", "2e4552"),
    ("7c93a8", "efe9dc"),
    ("d99a9a", "51404f"),
    ("24483c", "c9a45c"),
)
_METALS = (
    ("brushed_steel", "b9bcc2"),
    ("brushed_aluminium", "d8dadd"),
    ("brushed_brass", "dfba6c"),
    ("aged_copper", "d9926c"),
)
_WOODS = (("oak_wood", "b58854"), ("walnut_wood", "6f4a30"), ("pine_wood", "d2ab72"))
# Spaced by eye: a third of the HSV wheel looks like much the same green.
_HUES = (0.0, 0.06, 0.11, 0.16, 0.3, 0.42, 0.49, 0.54, 0.6, 0.75, 0.85, 0.93)
_LEATHERS = ("8a4f2b", "5a3322", "7a2b27", "a9723f", "33302e")


@dataclass(frozen=True)
class Material:
    name: str
    colour: Colour
    metallic: float
    roughness: float
    grain: Grain

    def paint(self, canvas: Canvas) -> Texels:
        texels = Texels(canvas, self.colour, self.metallic, self.roughness)
        self.grain(canvas, texels)
        return texels


def brushed(canvas: Canvas, texels: Texels) -> None:
    streaks = canvas.noise(0.9, 0.014)
    texels.shade(0.04 * streaks + 0.035 * canvas.noise(0.3) + 0.08 * _near_edge(canvas, 0.01))
    texels.roughness += 0.035 * streaks


def chipped(canvas: Canvas, texels: Texels) -> None:
    """Grime gathers near the edges, where the paint also wears through to steel."""
    stains = canvas.noise(0.3)
    grime = _near_edge(canvas, 0.06) * np.clip(0.6 + 0.4 * canvas.noise(0.05, 0.3), 0, 1.5)
    texels.shade(0.025 * stains - 0.16 * grime)
    texels.roughness += 0.02 * stains + 0.1 * grime
    wear = canvas.noise(0.05) + 2.6 * _near_edge(canvas, 0.014)
    texels.cover(np.clip(3 * (wear - 2.9), 0, 1), (0.6, 0.6, 0.62), metallic=1, roughness=0.35)


def wood(canvas: Canvas, texels: Texels) -> None:
    upright = canvas.height > canvas.width or canvas.outline == "sleeve"
    board = canvas.transposed() if upright else canvas
    rings = np.sin(board.y * 130 + 2.4 * board.noise(1.6, 0.25))
    fibres = board.noise(0.5, 0.016)
    figure = 0.05 * fibres + 0.06 * board.noise(1.2, 0.12) - 0.17 * np.maximum(rings, 0) ** 2
    figure = figure.T if upright else figure
    texels.shade(figure - 0.1 * _near_edge(canvas, 0.02))
    texels.roughness -= 0.3 * figure


def moulded(canvas: Canvas, texels: Texels) -> None:
    haze = canvas.noise(0.6)
    texels.shade(0.014 * haze + 0.008 * canvas.noise(0.01) - 0.06 * _near_edge(canvas, 0.03))
    texels.roughness += 0.015 * haze


def ribbed(canvas: Canvas, texels: Texels) -> None:
    texels.shade(0.16 * np.sin(canvas.x * 170) + 0.07 * canvas.noise(0.08))


def polished(canvas: Canvas, texels: Texels) -> None:
    smudges = canvas.noise(0.4)
    texels.shade(0.02 * smudges + 0.15 * canvas.y / canvas.height)
    texels.roughness += 0.008 * smudges


def woven(canvas: Canvas, texels: Texels) -> None:
    threads = canvas.noise(0.15, 0.006) + canvas.noise(0.006, 0.15)
    texels.shade(0.055 * threads + 0.07 * np.sin(canvas.x * 210) * np.sin(canvas.y * 210))


def stitched(canvas: Canvas, texels: Texels) -> None:
    creases = np.exp(-4 * np.abs(canvas.noise(0.06)))
    texels.shade(0.07 * canvas.noise(0.2) - 0.18 * creases + 0.25 * _near_edge(canvas, 0.012))
    texels.roughness += 0.1 * creases
    seam = canvas.inside(np.abs(canvas.edge_distance() - 0.035) - 0.002)
    texels.cover(seam * (np.sin((canvas.x + canvas.y) * 200) > -0.3), (0.82, 0.72, 0.54))


def glazed(canvas: Canvas, texels: Texels) -> None:
    runs = canvas.noise(0.08, 0.7)
    texels.shade(0.025 * runs + 0.22 * canvas.y / canvas.height)
    texels.shade(-0.3 * np.clip(canvas.noise(0.015) - 2.2, 0, 1))


def thrown(canvas: Canvas, texels: Texels) -> None:
    texels.shade(0.035 * canvas.noise(1.5, 0.03) + 0.025 * canvas.noise(0.012))
    texels.cover(np.clip(0.15 * canvas.noise(0.25), 0, 1), (0.85, 0.75, 0.66))


def cast(canvas: Canvas, texels: Texels) -> None:
    grit = canvas.noise(0.014)
    texels.shade(0.06 * canvas.noise(0.2) + 0.035 * grit - 0.4 * np.clip(grit - 1.8, 0, 1))
    texels.roughness += 0.02 * grit


def bricked(canvas: Canvas, texels: Texels) -> None:
    length, course = 0.15, 0.06
    rows, rise = np.divmod(canvas.y, course)
    columns, run = np.divmod(canvas.x + rows * length / 2, length)
    firing = canvas.rng.normal(0, 0.11, (16, 16))[rows.astype(int) % 16, columns.astype(int) % 16]
    texels.shade(firing + 0.05 * canvas.noise(0.03))
    texels.cover(canvas.inside(np.minimum(rise, run) - 0.009), (0.68, 0.65, 0.6))


class Palette:
    """Materials and light colours that go together, and the object's random numbers."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        body, accent = (self._near(code) for code in self.pick(_SCHEMES))
        metal_name, metal_code = self.pick(_METALS)
        wood_name, wood_code = self.pick(_WOODS)

        def material(
            name: str, colour: Colour, roughness: float, grain: Grain, metallic: float = 0
        ) -> Material:
            return Material(name, colour, metallic, roughness * self.between(0.88, 1.12), grain)

        near = self._near
        self.paint = material("painted_metal", body, 0.48, chipped)
        self.trim = material("painted_trim", accent, 0.48, chipped)
        self.plastic = material("plastic_shell", body, 0.26, moulded)
        self.accent = material("plastic_accent", accent, 0.26, moulded)
        self.dark = material("dark_plastic", near("2b2d33"), 0.32, moulded)
        self.metal = material(metal_name, near(metal_code), 0.3, brushed, metallic=1)
        self.steel = material("dark_steel", near("666a73"), 0.38, brushed, metallic=1)
        self.wood = material(wood_name, near(wood_code), 0.68, wood)
        self.rubber = material("black_rubber", near("222224"), 0.8, ribbed)
        self.screen = material("glass_screen", near("131a21"), 0.07, polished)
        self.glass = material("frosted_glass", near("a9b9bd"), 0.16, polished)
        self.shade = material("fabric_shade", near("cfc2a6"), 0.85, woven)
        self.cloth = material("fabric_cover", _dimmed(accent), 0.85, woven)
        self.leather = material("leather", near(self.pick(_LEATHERS)), 0.5, stitched)
        self.ceramic = material("glazed_ceramic", body, 0.12, glazed)
        self.clay = material("terracotta_clay", near("b8683f"), 0.85, thrown)
        self.concrete = material("concrete", near("97958f"), 0.85, cast)
        self.brick = material("red_brick", near("9c4c36"), 0.8, bricked)

        hue = self.pick(_HUES) + self.between(-0.03, 0.03)
        self.light = self._light(hue)
        self.second_light = self._light(hue + self.pick([-0.12, 0.12, 0.42, 0.58]))
        self.lamplight = self.pick([self.light, self.light, self._light(self.between(0.06, 0.13))])

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.rng.integers(len(options))]

    def _light(self, hue: float) -> Colour:
        return colorsys.hsv_to_rgb(hue % 1, self.between(0.55, 0.92), self.between(0.9, 1))

    def _near(self, code: str) -> Colour:
        exact = np.array(list(bytes.fromhex(code))) / 255
        varied = exact * self.between(0.92, 1.04) * self.rng.uniform(0.98, 1.02, 3)
        red, green, blue = np.clip(varied, 0, 1).tolist()
        return red, green, blue


def _near_edge(canvas: Canvas, falloff: float) -> np.ndarray:
    return np.exp(-np.maximum(canvas.edge_distance(), 0) / falloff)


def _dimmed(colour: Colour) -> Colour:
    red, green, blue = (0.12 + 0.55 * channel for channel in colour)
    return red, green, blue
