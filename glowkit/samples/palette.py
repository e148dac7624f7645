"""One object's set of materials and light colours, drawn so that they go together."""

import colorsys
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from glowkit.samples import materials
from glowkit.samples.canvas import Colour
from glowkit.samples.materials import Material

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


class Palette:
    """The choices for one object. Also its source of random proportions."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        body, accent = (self._near(code) for code in self.pick(_SCHEMES))
        metal_name, metal_code = self.pick(_METALS)
        wood_name, wood_code = self.pick(_WOODS)

        def material(
            name: str, colour: Colour, roughness: float, grain: materials.Grain, metallic: float = 0
        ) -> Material:
            return Material(name, colour, metallic, roughness * self.between(0.88, 1.12), grain)

        near = self._near
        self.paint = material("painted_metal", body, 0.48, materials.chipped)
        self.trim = material("painted_trim", accent, 0.48, materials.chipped)
        self.plastic = material("plastic_shell", body, 0.26, materials.moulded)
        self.accent = material("plastic_accent", accent, 0.26, materials.moulded)
        self.dark = material("dark_plastic", near("2b2d33"), 0.32, materials.moulded)
        self.metal = material(metal_name, near(metal_code), 0.3, materials.brushed, metallic=1)
        self.steel = material("dark_steel", near("666a73"), 0.38, materials.brushed, metallic=1)
        self.wood = material(wood_name, near(wood_code), 0.68, materials.wood)
        self.rubber = material("black_rubber", near("222224"), 0.8, materials.ribbed)
        self.screen = material("glass_screen", near("131a21"), 0.07, materials.polished)
        self.glass = material("frosted_glass", near("a9b9bd"), 0.16, materials.polished)
        self.shade = material("fabric_shade", near("cfc2a6"), 0.85, materials.woven)
        self.cloth = material("fabric_cover", _dimmed(accent), 0.85, materials.woven)
        self.leather = material("leather", near(self.pick(_LEATHERS)), 0.5, materials.stitched)
        self.ceramic = material("glazed_ceramic", body, 0.12, materials.glazed)
        self.clay = material("terracotta_clay", near("b8683f"), 0.85, materials.thrown)
        self.concrete = material("concrete", near("97958f"), 0.85, materials.cast)
        self.brick = material("red_brick", near("9c4c36"), 0.8, materials.bricked)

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


def _dimmed(colour: Colour) -> Colour:
    red, green, blue = (0.12 + 0.55 * channel for channel in colour)
    return red, green, blue
