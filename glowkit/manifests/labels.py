"""Material classes, those of the MIO dataset (MaterialSeg3D, section 4), and derived labels.

In a label image 0 is the background, and class i of a table is i + 1.
"""

import re
from colorsys import hsv_to_rgb
from typing import Annotated

import numpy as np
from pydantic import Field

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings
from glowkit.imaging.scores import confusion_matrix

BACKGROUND, IGNORE = 0, 255

Share = Annotated[float, Field(ge=0, le=1)]

# Out of 255, in the order of MIO's ids. Glass has the value that MaterialSeg3D exports.
_MIO_ROUGHNESS = {
    "rubber": 150.53,
    "metal": 62.71,
    "paint": 129.12,
    "glass": 20,
    "leather": 74.36,
    "wood": 195.44,
    "fabric": 96.56,
    "plastic": 46.78,
    "brick": 123.61,
    "concrete": 134.92,
    "clay": 153.42,
    "porcelain": 16.59,
    "flower": 132.10,
    "leaf": 117.79,
}
# The words in a material's name that imply each class.
_WORDS = {
    "rubber": "rubber tire tyre",
    "metal": "metal metallic steel iron aluminium aluminum brass bronze copper chrome gold silver",
    "paint": "paint painted carpaint",
    "glass": "glass windshield windscreen",
    "leather": "leather",
    "wood": "wood wooden oak walnut plywood timber plank bark",
    "fabric": "fabric cloth textile cotton linen wool velvet denim carpet",
    "plastic": "plastic pvc",
    "brick": "brick",
    "concrete": "concrete cement",
    "clay": "clay terracotta",
    "porcelain": "porcelain ceramic",
    "flower": "flower petal blossom",
    "leaf": "leaf leaves foliage fruit",
}
# A metallic value between these two is ambiguous.
_NOT_METAL, _METAL = 0.2, 0.8


class MaterialClass(Settings):
    name: str
    metallic: Share
    roughness: Share


class LabelTable(Settings):
    classes: tuple[MaterialClass, ...] = Field(min_length=1, max_length=IGNORE - 1)
    metaclasses: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each kind of object, the names of the classes that it may be made of."""
    are_prototypes: bool = False
    """Whether the classes are clusters of values, and not kinds of material."""

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.classes]

    @property
    def values(self) -> Annotated[Floats, "classes 2"]:
        """The metallic and roughness of each class."""
        return np.array([[each.metallic, each.roughness] for each in self.classes], np.float32)

    def label(self, name: str) -> int:
        return self.names.index(name) + 1

    def allowed(self, metaclass: str | None) -> Annotated[Flags, "classes"]:
        """Marks the classes that an object of this kind may be made of."""
        if metaclass is None:
            return np.ones(len(self.classes), bool)
        if not self.metaclasses:
            raise GlowkitError("a metaclass needs a checkpoint that was trained on a MIO folder")
        if metaclass not in self.metaclasses:
            raise GlowkitError(
                f"metaclass must be one of {', '.join(self.metaclasses)}, not {metaclass!r}"
            )
        return np.isin(self.names, self.metaclasses[metaclass])

    def winners(self, votes: Annotated[Floats, "count classes"]) -> Annotated[Integers, "count"]:
        """The index of the winning class for each row of votes.

        Similar prototypes would split their vote. So among prototypes, the winner is the one
        whose values are nearest to all the votes.
        """
        if not self.are_prototypes:
            return votes.argmax(axis=1)
        distances = np.abs(self.values[:, None] - self.values).sum(axis=2)
        return (votes @ distances).argmin(axis=1)

    def nearest(self, metallic_roughness: Annotated[Floats, "... 2"]) -> Integers:
        """The label of the class that is nearest to each pair of values."""
        values = self.values
        return (np.square(values).sum(axis=1) / 2 - metallic_roughness @ values.T).argmin(-1) + 1


def label_colours() -> Annotated[Floats, "256 3"]:
    """An sRGB palette for label images. The background is black, and ignored pixels are grey."""
    golden = (5**0.5 - 1) / 2
    tones = (0.85, 0.95), (0.45, 1.0), (0.9, 0.6)
    classes = [hsv_to_rgb(index * golden % 1, *tones[index % 3]) for index in range(IGNORE - 1)]
    return np.array([(0, 0, 0), *classes, (0.5, 0.5, 0.5)], np.float32)


MIO = LabelTable(
    classes=tuple(
        MaterialClass(name=name, metallic=float(name == "metal"), roughness=roughness / 255)
        for name, roughness in _MIO_ROUGHNESS.items()
    ),
    metaclasses={
        "car": ("rubber", "metal", "paint", "glass", "leather"),
        "furniture": ("rubber", "metal", "leather", "wood", "fabric", "plastic"),
        "building": ("metal", "glass", "wood", "brick", "concrete", "clay"),
        "instrument": ("rubber", "metal", "leather", "wood", "plastic"),
        "plant": ("wood", "clay", "porcelain", "flower", "leaf"),
    },
)


def label_confusion(true: Integers, found: Integers, table: LabelTable) -> Floats:
    """The confusion matrix of two label images, over the pixels that have a class in both."""
    known = (true != BACKGROUND) & (true != IGNORE) & (found != BACKGROUND)
    return confusion_matrix(true[known] - 1, found[known] - 1, len(table.classes))


def named_class(material_name: str) -> str | None:
    """The class that a material's name implies, or None if it implies none or several."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", material_name)}
    words |= {word.removesuffix("s") for word in words}
    named = [name for name, known in _WORDS.items() if words.intersection(known.split())]
    if "paint" in named:
        return "paint"  # Paint covers what else is named, as in "painted_metal".
    return named[0] if len(named) == 1 else None


def derived_labels(material_names: list[str], material_id: Integers, metallic: Floats) -> Integers:
    """MIO labels from material names and a metallic map. `material_id` is -1 off the object."""
    classes = map(named_class, material_names)
    by_material = np.array([*(MIO.label(name) if name else IGNORE for name in classes), BACKGROUND])
    named, metal = by_material[material_id], MIO.label("metal")
    # A metallic pixel is metal if its material is unnamed, metal or (chipped) paint. Metallic glass
    # or wood is usually an exporter's default. Metal that is not metallic may be rust or paint.
    # Both of those conflicts are ignored.
    may_be_metal = np.isin(named, [IGNORE, metal, MIO.label("paint")])
    agrees = (metallic <= _NOT_METAL) & (named != metal) | (named == BACKGROUND)
    labels = np.select([agrees, may_be_metal & (metallic >= _METAL)], [named, metal], IGNORE)
    return labels.astype(np.uint8)
