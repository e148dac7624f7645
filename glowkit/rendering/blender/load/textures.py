"""Check that an asset's images can be read, and summarise their pixels."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import bpy
import numpy as np

from glowkit.assets.asset_file import TILE_MARK
from glowkit.assets.clear_faces import AlphaGrid
from glowkit.core.arrays import Floats, Integers
from glowkit.core.limits import Limits
from glowkit.imaging.colour import linear_to_srgb, srgb_to_linear

bpy.utils.expose_bundled_modules()
import OpenImageIO  # noqa: E402

THUMBNAIL_SIZE = 64
SAMPLE_COUNT = 2**16
NO_IMAGE = "(a texture with no image)"


@dataclass(frozen=True)
class TextureSummary:
    brightest: Annotated[Floats, "4"]  # linear RGBA, as a shader sees it
    thumbnail: Annotated[Floats, "size size 3"]  # sRGB, averaged
    samples: Annotated[Integers, "count 3"]  # 8-bit sRGB texels
    alpha: AlphaGrid


class Textures:
    """Blender draws a missing or damaged image magenta, so each is checked before it is used."""

    def __init__(self, limits: Limits, scratch: Path) -> None:
        self._limits, self._scratch = limits, scratch
        self._usable: dict[bpy.types.Image, bool] = {}
        self._summaries: dict[bpy.types.Image, TextureSummary] = {}

    def missing(self, images: Iterable[bpy.types.Image | None]) -> list[str]:
        """The names of the images that are absent or damaged."""
        lost = [image for image in images if not (image and self._is_usable(image))]
        return sorted({_file_name(image) if image else NO_IMAGE for image in lost})

    def summary(self, image: bpy.types.Image | None) -> TextureSummary | None:
        if image is None or not self._is_usable(image):
            return None
        if image not in self._summaries:
            self._summaries[image] = _summarise(image)
        return self._summaries[image]

    def _is_usable(self, image: bpy.types.Image) -> bool:
        if image not in self._usable:
            if image.source == "GENERATED":
                self._enforce_size(image.generated_width, image.generated_height)
            files_are_sound = all(map(self._is_sound, self._files(image)))
            # Asking for the size decodes the image.
            self._usable[image] = files_are_sound and min(image.size) > 0
        return self._usable[image]

    def _files(self, image: bpy.types.Image) -> Iterator[Path]:
        if image.packed_files:
            for packed in image.packed_files:
                # OpenImageIO's Python API reads only files.
                (self._scratch / "packed").write_bytes(packed.packed_file.data)
                yield self._scratch / "packed"
        elif image.source != "GENERATED":
            for tile in image.tiles:
                yield Path(image.filepath.replace(TILE_MARK, str(tile.number)))

    def _is_sound(self, path: Path) -> bool:
        file = OpenImageIO.ImageInput.open(str(path))
        if file is None:
            OpenImageIO.geterror()  # Unfetched errors pile up.
            return False
        with closing(file):
            self._enforce_size(file.spec().width, file.spec().height)
            # Blender fails on other damaged images, but fills out a cut-off JPEG with grey.
            return file.format_name() != "jpeg" or _is_whole_jpeg(path.read_bytes())

    def _enforce_size(self, width: int, height: int) -> None:
        self._limits.enforce("texture_pixels", max(width, height))


def name_of(item: bpy.types.ID) -> str:
    """Blender holds names as bytes, which need not be UTF-8."""
    try:
        return item.name
    except UnicodeDecodeError as error:
        return error.object.decode(errors="backslashreplace")


def _is_whole_jpeg(content: bytes) -> bool:
    """Whether the main image's scan, which follows any thumbnail, reaches an end marker."""
    position = 2
    while content[position : position + 1] == b"\xff":
        if content[position + 1 : position + 2] == b"\xda":
            break
        position += 2 + int.from_bytes(content[position + 2 : position + 4])
    # Stray padding between segments, which decoders forgive, can throw the walk past the end.
    return content.rfind(b"\xff\xd9") > position or content.endswith(b"\xff\xd9")


def _file_name(image: bpy.types.Image) -> str:
    return name_of(image) if image.packed_files or not image.filepath else Path(image.filepath).name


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
        alpha=AlphaGrid.of(pixels[::-1, :, 3]),
        brightest=brightest,
        thumbnail=grid.reshape(THUMBNAIL_SIZE, 8, THUMBNAIL_SIZE, 8, 3).mean(axis=(1, 3)),
        samples=np.rint(as_srgb(pixels.reshape(height * width, -1)[chosen]) * 255).astype(np.uint8),
    )
