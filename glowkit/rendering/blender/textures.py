"""Find an asset's images on disk, and summarise their pixels."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import bpy
import numpy as np

from glowkit.formats.asset_file import AssetFile
from glowkit.geometry.arrays import Floats, Integers
from glowkit.geometry.colour import linear_to_srgb, srgb_to_linear
from glowkit.rendering.limits import Limits

THUMBNAIL_SIZE = 64
SAMPLE_COUNT = 2**16


@dataclass(frozen=True)
class TextureSummary:
    brightest: Floats  # (4,) linear RGBA, as a shader sees it
    thumbnail: Floats  # (THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3) sRGB, averaged
    samples: Integers  # (SAMPLE_COUNT, 3) 8-bit sRGB texels


class Textures:
    """Blender draws a missing or damaged image magenta, so each is checked before it is used."""

    def __init__(self, asset: AssetFile, limits: Limits, scratch: Path) -> None:
        self._asset, self._limits, self._scratch = asset, limits, scratch
        self._usable: dict[bpy.types.Image, bool] = {}
        self._summaries: dict[bpy.types.Image, TextureSummary] = {}
        self.side_files: list[Path | None] = []

    @property
    def missing(self) -> list[str]:
        return sorted(image.name for image, usable in self._usable.items() if not usable)

    def is_usable(self, image: bpy.types.Image) -> bool:
        if image not in self._usable:
            # Asking for the size decodes the image.
            self._usable[image] = self._relink(image) and min(image.size) > 0
            if self._usable[image]:
                self._limits.enforce("texture_pixels", max(image.size))
        return self._usable[image]

    def summary(self, image: bpy.types.Image | None) -> TextureSummary | None:
        if image is None or not self.is_usable(image):
            return None
        if image not in self._summaries:
            self._summaries[image] = _summarise(image)
        return self._summaries[image]

    def _relink(self, image: bpy.types.Image) -> bool:
        if image.packed_file or image.source == "GENERATED":
            return True
        written = bpy.path.abspath(image.filepath, library=image.library)
        if Path(written).is_relative_to(self._scratch):
            return True  # Staging has found it already.
        folder = str(self._asset.path.parent)
        name = PureWindowsPath(written).name
        # A tiled image is a file for each tile, all in one folder.
        names = [name.replace("<UDIM>", str(tile.number)) for tile in image.tiles] or [name]
        prefix = written.removesuffix(name).removeprefix(folder + "/")
        found = [self._asset.find(prefix + tile_name) for tile_name in names]
        self.side_files += found
        if found[0] is None or not all(found):
            return False
        image.filepath = str(found[0].with_name(name) if "<UDIM>" in name else found[0])
        return True


def _summarise(image: bpy.types.Image) -> TextureSummary:
    width, height = image.size
    pixels = np.empty((height, width, image.channels), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    image.buffers_free()
    # Blender hands over 8-bit images as they are stored, and deeper ones as linear.
    is_srgb = not image.is_float and image.colorspace_settings.name == "sRGB"

    brightest = np.nan_to_num(pixels.max(axis=0).max(axis=0))
    if is_srgb:
        brightest[:3] = srgb_to_linear(brightest[:3])

    def as_srgb(texels: Floats) -> Floats:
        colours = np.nan_to_num(texels[..., :3])
        return colours if is_srgb else linear_to_srgb(colours)

    fine = THUMBNAIL_SIZE * 8
    rows, columns = (
        ((np.arange(fine) + 0.5) * size / fine).astype(int) for size in (height, width)
    )
    grid = as_srgb(pixels[np.ix_(rows, columns)])
    # Random texels, because a regular grid can fall in step with a pattern.
    chosen = np.random.default_rng(0).integers(height * width, size=SAMPLE_COUNT)
    return TextureSummary(
        brightest=brightest,
        thumbnail=grid.reshape(THUMBNAIL_SIZE, 8, THUMBNAIL_SIZE, 8, 3).mean(axis=(1, 3)),
        samples=np.rint(as_srgb(pixels.reshape(height * width, -1)[chosen]) * 255).astype(np.uint8),
    )
