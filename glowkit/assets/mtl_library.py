"""The materials of an OBJ's MTL files, and which of them a name in the OBJ means."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from glowkit.assets.obj import NO_BREAK_SPACE, material_name
from glowkit.assets.obj_staging import read_text
from glowkit.core.errors import AssetError

_NEW_MATERIAL = re.compile(rb"^[ \t]*newmtl\b(.*)$", re.MULTILINE | re.IGNORECASE)
_ODD_SPACE_AFTER_KEYWORD = re.compile(rb"^([ \t]*\w+)" + NO_BREAK_SPACE, re.MULTILINE)
_NUMBER = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
# What exporters write for faces that have no material.
_NO_MATERIAL = {"", "none", "(null)", "default"}


@dataclass(frozen=True)
class Definition:
    library: Path
    text: bytes

    def numbers(self, keyword: bytes, default: float) -> list[float]:
        """The three of a statement such as `Kd`, where one may stand for all."""
        statement = rb"^[ \t]*%b[ \t]+(?:-halo)?([^#\n]*)" % keyword
        line = re.search(statement, self.text, re.MULTILINE | re.IGNORECASE)
        if not line or not (words := line[1].replace(NO_BREAK_SPACE, b" ").split()):
            return [default] * 3
        # A comma that ends a word separates it; one within is a locale's decimal mark.
        words = [word.rstrip(b",").replace(b",", b".") for word in words[:3]]
        if len(words) == 2 or not all(map(_NUMBER.fullmatch, words)):
            shown = line[0].strip().decode(errors="replace")
            raise AssetError(
                "unreadable", f"'{shown}' in {self.library.name} must give one number or three"
            )
        return (list(map(float, words)) * 3)[:3]


def find_definitions(names: list[str], libraries: list[Path]) -> list[Definition | None]:
    """One for each name that the OBJ uses, or None where that stands for no material."""
    defined = {}
    for library in libraries:
        content = _ODD_SPACE_AFTER_KEYWORD.sub(rb"\1 ", read_text(library))
        _, *pieces = _NEW_MATERIAL.split(content)
        for name, text in zip(pieces[::2], pieces[1::2], strict=True):
            defined[material_name(name)] = Definition(library, text)

    def find(name: str) -> Definition | None:
        alike = [each for each in defined if _loosely(each) == _loosely(name)]
        if name in defined or len(alike) == 1:
            return defined.get(name) or defined[alike[0]]
        is_unnamed = name.lower() in _NO_MATERIAL
        # The only material is meant, if the OBJ has no use for another.
        if len(defined) == 1 and (not name or len(names) == 1):
            return next(iter(defined.values()))
        if is_unnamed and (len(names) > 1 or not defined):
            return None
        files = " or ".join(each.name for each in libraries)
        if is_unnamed:
            raise AssetError("unreadable", f"it uses none of the materials of {files}")
        raise AssetError("unreadable", f"its material '{name}' has no newmtl line in {files}")

    return [find(name) for name in names]


def names_a_material(names: list[str]) -> bool:
    return any(name.lower() not in _NO_MATERIAL for name in names)


def _loosely(name: str) -> str:
    """Exporters quote a name, or replace its spaces, in one file and not in the other."""
    return unicodedata.normalize("NFC", name).strip('"').casefold().replace(" ", "_")
