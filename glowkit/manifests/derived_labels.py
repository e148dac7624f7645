"""MIO's classes, derived from what artists called their materials and from metallic maps."""

import re

import numpy as np

from glowkit.core.arrays import Floats, Integers
from glowkit.manifests.labels import BACKGROUND, IGNORE, MIO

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
# Between these, a metallic map tells nothing.
_NOT_METAL, _METAL = 0.2, 0.8


def named_class(material_name: str) -> str | None:
    """None if the name has no class's word, or has those of several."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", material_name)}
    words |= {word.removesuffix("s") for word in words}
    named = [name for name, known in _WORDS.items() if words.intersection(known.split())]
    if "paint" in named:
        return "paint"  # It covers whatever else is named, as in "painted_metal".
    return named[0] if len(named) == 1 else None


def derived_labels(material_names: list[str], material_id: Integers, metallic: Floats) -> Integers:
    """Of any shape. `material_id` is -1 off the object."""
    classes = map(named_class, material_names)
    by_material = np.array([*(MIO.label(name) if name else IGNORE for name in classes), BACKGROUND])
    named, metal = by_material[material_id], MIO.label("metal")
    # Metal shows through chipped paint and lies in unnamed atlases. Metallic glass or wood is
    # rather an exporter's default, and metal that is not metallic is rust, paint or a mistake.
    may_be_metal = np.isin(named, [IGNORE, metal, MIO.label("paint")])
    agrees = (metallic <= _NOT_METAL) & (named != metal) | (named == BACKGROUND)
    labels = np.select([agrees, may_be_metal & (metallic >= _METAL)], [named, metal], IGNORE)
    return labels.astype(np.uint8)
