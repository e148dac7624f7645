"""Read a reference picture as a person sees it, and encode maps."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms

from glowkit.core.arrays import Floats, Integers
from glowkit.core.errors import GlowkitError

PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".webp"})
MOST_PIXELS = 120_000_000
# Models see 512 px or so, of an object that may fill a small part of the picture.
LONGEST_SIDE = 2048
# By EXIF orientation. Pillow's own function rewrites every tag, and fails on a mistyped one.
_TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))


def load_picture(path: Path) -> Floats:
    """(height, width, 4) float32 sRGB with straight alpha, upright, at most 2048 px a side."""
    with _opened(path, f"the picture {path}") as image:
        upright = _in_srgb(_upright(image))
    upright.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    picture = np.asarray(upright, np.float32) / 255
    if not picture[..., 3].any():
        raise GlowkitError(f"the picture {path} is wholly transparent")
    return picture


def stored_shape(path: Path) -> tuple[int, int]:
    """Height and width before any EXIF turn. It tests a PNG's checksums, and decodes nothing."""
    with _opened(path, f"the picture {path}") as image:
        image.verify()
        return image.height, image.width


def decode_texture(data: bytes, name: str, longest_side: int | None = LONGEST_SIDE) -> Integers:
    """(height, width, 4) uint8. As in glTF, no metadata applies."""
    with _opened(io.BytesIO(data), name) as image:
        image.info.pop("icc_profile", None)
        texels = np.asarray(_in_srgb(image))
    most = longest_side or max(image.size)
    return resized(texels, (min(image.width, most), min(image.height, most)))


def resized(texels: Integers, size: tuple[int, int]) -> Integers:
    """(height, width, bands) uint8, at another width and height."""
    is_larger = size[0] > texels.shape[1] or size[1] > texels.shape[0]
    method = Image.Resampling.BILINEAR if is_larger else Image.Resampling.BOX
    # Band by band, because Pillow would blacken the colour under clear texels.
    bands = Image.fromarray(texels).split()
    return np.dstack([np.asarray(band.resize(size, method)) for band in bands])


def as_gltf_image(data: bytes, name: str) -> bytes:
    """A PNG or JPEG as it is, and the other kinds that an OBJ may name as a PNG."""
    with _opened(io.BytesIO(data), name, ("BMP", "TIFF", "TGA")) as image:
        if image.format in ("PNG", "JPEG", "MPO"):
            return data
        stream = io.BytesIO()
        _in_srgb(image).save(stream, "PNG")
    return stream.getvalue()


def to_image(values: Floats) -> Image.Image:
    """From (height, width, 3 or 4) values in [0, 1]."""
    return Image.fromarray((np.clip(values, 0, 1) * 255 + 0.5).astype(np.uint8))


def encode_jpeg(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=90)
    return stream.getvalue()


def encode_png(values: Floats) -> bytes:
    return encode_png_levels(np.asarray(to_image(values)))


def encode_png_levels(texels: Integers) -> bytes:
    """A PNG of (height, width, 3 or 4) uint8."""
    stream = io.BytesIO()
    # Higher levels take several times as long to save a few percent.
    Image.fromarray(texels).save(stream, "PNG", compress_level=3)
    return stream.getvalue()


@contextmanager
def _opened(
    source: Path | io.BytesIO, name: str, other_formats: tuple[str, ...] = ()
) -> Iterator[Image.Image]:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(source, formats=["PNG", "JPEG", "WEBP", *other_formats]) as image,
        ):
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise GlowkitError(f"{name} has over {MOST_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise GlowkitError(f"{name} is not a PNG, JPEG or WebP file") from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise GlowkitError(f"cannot read {name}: {cause}") from error


def _upright(image: Image.Image) -> Image.Image:
    """Damaged metadata is passed over, as viewers do."""
    image.load()
    with suppress(SyntaxError, ValueError, struct.error):
        if (orientation := image.getexif().get(ExifTags.Base.Orientation, 1)) in _TURNS:
            return image.transpose(_TURNS[orientation])
    return image


def _in_srgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        levels = np.asarray(image)
        alpha = levels != image.info.get("transparency", -1)
        return to_image(np.dstack([levels / 65535] * 3 + [alpha]))
    profile = image.info.get("icc_profile")
    if image.mode in ("RGB", "P"):
        image = image.convert("RGBA")  # While a transparent colour still has its value.
    if profile and image.mode in ("RGBA", "CMYK"):
        # Converters leave profiles cut off, or of another colour space. Viewers pass over those.
        with suppress(OSError, ImageCms.PyCMSError):
            mode = "RGBA" if image.mode == "RGBA" else "RGB"
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, target, outputMode=mode) or image
    return image.convert("RGBA")
