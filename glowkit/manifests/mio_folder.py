"""The layout of the MIO dataset, and its two encodings of labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import Image

from glowkit.core.arrays import Integers
from glowkit.core.errors import GlowkitError
from glowkit.manifests.labels import IGNORE, MIO

Encoding = Literal["current", "old"]

SPLIT_FOLDERS = {"train": "train", "validation": "val", "test": "test"}
PICTURE_FOLDER, LABEL_FOLDER, LABEL_ENDING = "Image", "GT", "_222.png"
_STRAY_SHARE = 0.001
# The label of each stored id. The last id is "other", which has no values to learn.
_LABELS = {
    "current": [*range(15), IGNORE],
    "old": [0, 1, 2, 2, 2, 3, 4, 5, 6, 6, 7, 7, *range(8, 15), IGNORE],
}


@dataclass(frozen=True)
class Pair:
    """A picture and its label image."""

    picture: Path

    @property
    def labels(self) -> Path:
        return self.picture.parents[1] / LABEL_FOLDER / (self.picture.stem + LABEL_ENDING)

    @property
    def metaclass(self) -> str:
        return self.picture.parents[1].name.lower().removesuffix("s")

    def stored_ids(self) -> Integers:
        try:
            with Image.open(self.labels, formats=["PNG"]) as image:
                ids = _ids_in(image)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            cause = getattr(error, "strerror", None) or error
            raise GlowkitError(f"cannot read the labels {self.labels}: {cause}") from error
        if not _are_ids(ids):
            raise GlowkitError(f"{self.labels} must hold MIO's ids (0 to 19, or 255), not colours")
        return ids[..., 0].astype(np.uint8)


def _ids_in(image: Image.Image) -> Annotated[Integers, "height width bands"]:
    """A palette may hold the ids as greys. If it holds colours, its indices are the ids."""
    if image.mode == "P" and _are_ids(greys := np.asarray(image.convert("RGB"))):
        return greys
    return np.atleast_3d(np.asarray(image))[..., : 1 if image.mode == "LA" else 3]


def _are_ids(levels: Integers) -> bool:
    is_id = (levels < len(_LABELS["old"])) | (levels == IGNORE)
    return bool(is_id.all() and (levels == levels[..., :1]).all())


def is_mio_folder(folder: Path) -> bool:
    return any(folder.glob(f"*/*/{PICTURE_FOLDER}"))


def find_pairs(folder: Path, split: str) -> list[Pair]:
    found = (folder / SPLIT_FOLDERS[split]).glob(f"*/{PICTURE_FOLDER}/[!.]*")
    return [Pair(it) for it in sorted(found) if it.suffix.lower() in (".png", ".jpg", ".jpeg")]


def label_lookup(encoding: Encoding) -> Annotated[Integers, "256"]:
    """The label of each stored id."""
    labels = _LABELS[encoding]
    return np.array(labels + [IGNORE] * (256 - len(labels)), np.uint8)


def guess_encoding(pairs: list[Pair], id_counts: Annotated[Integers, "pairs 256"]) -> Encoding:
    """Guesses the encoding from each label image's count of pixels for each id.

    Ids above the current range mean the old encoding. Cars and furniture never use those ids, so
    otherwise the encoding under which more pixels suit their metaclass wins.
    """
    only_old = id_counts[:, len(_LABELS["current"]) : IGNORE].sum(axis=1)
    if only_old.sum() > _STRAY_SHARE * id_counts[:, 1:IGNORE].sum():
        return "old"
    if only_old.any():
        raise GlowkitError(
            f"only a few pixels, as in {pairs[only_old.argmax()].labels}, have ids of MIO's old "
            "encoding: set mio_encoding to old or current"
        )
    metaclasses = np.array([pair.metaclass for pair in pairs])

    def suited(encoding: Encoding) -> int:
        lookup = label_lookup(encoding)
        return sum(
            id_counts[metaclasses == name][:, np.isin(lookup, [*map(MIO.label, classes)])].sum()
            for name, classes in MIO.metaclasses.items()
        )

    return "old" if suited("old") > suited("current") else "current"
