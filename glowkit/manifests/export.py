"""`glowkit.export`: a dataset as files that other tools read."""

from pathlib import Path
from typing import Literal, get_args

import numpy as np
from PIL import Image

from glowkit.core.errors import GlowkitError
from glowkit.core.files import new_folder
from glowkit.core.threads import in_threads
from glowkit.imaging.colour import to_levels
from glowkit.imaging.shading import studio_picture
from glowkit.manifests.credits import credits_csv
from glowkit.manifests.derived_labels import derived_labels
from glowkit.manifests.image_folder import write_images
from glowkit.manifests.labels import BACKGROUND, IGNORE
from glowkit.manifests.mio_folder import PICTURE_FOLDER, SPLIT_FOLDERS, Pair
from glowkit.manifests.reader import Asset, Dataset, open_dataset
from glowkit.manifests.schemas import CREDITS_FILE
from glowkit.manifests.stored_render import damage_named

Format = Literal["images", "mio"]
# In the place of a metaclass, which a dataset's assets do not have.
_CATEGORY = "objects"


def export(
    data: Dataset | str | Path, out: str | Path, format: Format = "mio", *, progress: bool = True
) -> int:
    """Writes the new folder `out`, whole or not at all, and returns its number of pictures."""
    if format not in get_args(Format):
        raise GlowkitError(f"format must be {' or '.join(get_args(Format))}, not {format!r}")
    dataset = open_dataset(data)
    if not dataset:
        raise GlowkitError(f"{dataset.folder} has no accepted asset")
    write = write_images if format == "images" else _write_mio_views

    def write_one(asset_id: str) -> int:
        with damage_named(f"the asset {asset_id} of {dataset.folder}"):
            return write(dataset[asset_id], partial)

    with new_folder(out) as partial:
        counts = in_threads(write_one, list(dataset), "export", progress)
        if not any(counts):
            raise GlowkitError(
                f"{dataset.folder} has no accepted asset whose material names or metallic maps "
                "tell a class"
            )
        (partial / CREDITS_FILE).write_bytes(credits_csv(dataset.records))
    return sum(counts)


def _write_mio_views(asset: Asset, folder: Path) -> int:
    pictures = folder / SPLIT_FOLDERS[asset.split] / _CATEGORY / PICTURE_FOLDER
    count = 0
    for name, view in asset.views.items():
        metallic = view.metallic_roughness[..., 0]
        labels = derived_labels(asset.material_names, view.material_id, metallic)
        if np.isin(labels, [BACKGROUND, IGNORE]).all():
            continue
        pair = Pair(pictures / f"{asset.asset_id}_{name}.png")
        picture = studio_picture(view.albedo, view.normal, view.mask, view.camera)
        for path, levels in ((pair.picture, to_levels(picture)), (pair.labels, labels)):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(levels.astype(np.uint8)).save(path)
        count += 1
    return count
