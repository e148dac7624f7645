"""Decode reference pictures and textures, and encode maps."""

import io
import re
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin

from glowkit.core.arrays import Floats, Integers
from glowkit.core.errors import GlowkitError
from glowkit.core.limits import MeshLimits
from glowkit.imaging.colour import linear_to_srgb

PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".webp"})
_OTHER_SUFFIXES = {".bmp", ".tga", ".tif", ".tiff", ".dds", ".psd", ".exr", ".hdr"}
TEXTURE_SUFFIXES = PICTURE_SUFFIXES | _OTHER_SUFFIXES
MOST_PIXELS = 120_000_000
# Models see 512 px or so, of an object that may fill a small part of the picture.
LONGEST_SIDE = 2048
_PICTURE_FORMATS = ["PNG", "JPEG", "WEBP"]
# TGA has no signature, so it is tried last.
_TEXTURE_FORMATS = [*_PICTURE_FORMATS, "BMP", "TIFF", "DDS", "PSD", "JPEG2000", "SGI", "TGA"]
_EXR_MAGIC, _HDR_MAGIC, _TIFF_MAGICS = b"v/1\x01", b"#?", (b"II*\0", b"MM\0*")
_TIFF_FLOAT, _TIFF_PLANAR = 3, 2
_STRIP_ROWS = 256
_pillow_limit_lock = threading.RLock()
# The turn for each EXIF orientation. Pillow's own function fails on a mistyped tag.
_TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))


def load_picture(path: Path) -> Annotated[Floats, "height width 4"]:
    """The picture as a person sees it: upright sRGB with straight alpha, at most 2048 px a side."""
    with _opened_picture(path) as image:
        upright = _in_srgb(_upright(image))
    upright.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    picture = np.asarray(upright, np.float32) / 255
    if not picture[..., 3].any():
        raise GlowkitError(f"the picture {path} is wholly transparent")
    return picture


def stored_shape(path: Path) -> tuple[int, int]:
    """Height and width before any EXIF turn. It tests a PNG's checksums, and decodes nothing."""
    with _opened_picture(path) as image:
        image.verify()
        return image.height, image.width


def decode_texture(
    data: bytes,
    name: str,
    limits: MeshLimits,
    longest_side: int | None = LONGEST_SIDE,
    is_data: bool = False,
) -> Annotated[Integers, "height width 4"]:
    """8-bit texels. As in glTF, no metadata applies.

    EXR and HDR files hold linear values. They become sRGB, unless they are data and not colour.
    A float TIFF is taken as it is stored, as in Blender.
    """
    with _reading(name, "a PNG, JPEG or other known kind of image"), _without_pillow_limit():
        if (values := _decode_floats(data, limits)) is not None:
            is_linear_colour = not is_data and not data.startswith(_TIFF_MAGICS)
            height, width = values.shape[:2]

            def strip(top: int, bottom: int) -> Image.Image:
                rows = np.nan_to_num(values[top:bottom].astype(np.float32))
                if is_linear_colour:
                    rows[..., :3] = linear_to_srgb(rows[..., :3])
                return to_image(rows)
        else:
            image = Image.open(io.BytesIO(data), formats=_TEXTURE_FORMATS)
            width, height = image.size
            limits.enforce("texture_pixels", max(width, height))
            image.load()
            image.info.pop("icc_profile", None)

            def strip(top: int, bottom: int) -> Image.Image:
                return image.crop((0, top, width, bottom))

        most = longest_side or max(width, height)
        # Strip by strip, since a whole copy of a 16,384 px texture takes a gigabyte.
        texels = np.empty((height, min(width, most), 4), np.uint8)
        for top in range(0, height, _STRIP_ROWS):
            rows = np.asarray(_in_srgb(strip(top, min(top + _STRIP_ROWS, height))))
            texels[top : top + len(rows)] = resized(rows, (texels.shape[1], len(rows)))
    return resized(texels, (texels.shape[1], min(height, most)))


def resized(texels: Integers, size: tuple[int, int]) -> Integers:
    """(height, width, bands) uint8, at another width and height."""
    if size == texels.shape[1::-1]:
        return texels
    is_larger = size[0] > texels.shape[1] or size[1] > texels.shape[0]
    method = Image.Resampling.BILINEAR if is_larger else Image.Resampling.BOX
    # Band by band, because Pillow would blacken the colour under clear texels.
    bands = Image.fromarray(texels[..., 0] if texels.shape[2:] == (1,) else texels).split()
    return np.dstack([np.asarray(band.resize(size, method)) for band in bands])


def at_one_size(layers: Sequence[Integers]) -> list[Integers]:
    """Enlarges each layer to the greatest width and height among them."""
    height, width = np.max([each.shape[:2] for each in layers], axis=0).tolist()
    return [resized(each, (width, height)) for each in layers]


def as_gltf_image(data: bytes, name: str, limits: MeshLimits, is_data: bool) -> bytes:
    """A PNG or JPEG as it is, and any other texture as a PNG."""
    if data.startswith((b"\x89PNG", b"\xff\xd8")):
        return data
    return encode_png_levels(decode_texture(data, name, limits, None, is_data))


def to_image(values: Floats) -> Image.Image:
    """From (height, width, 3 or 4) values in [0, 1]."""
    return Image.fromarray((np.clip(values, 0, 1) * 255 + 0.5).astype(np.uint8))


def encode_jpeg(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=90)
    return stream.getvalue()


def encode_png(values: Floats) -> bytes:
    return encode_png_levels(np.asarray(to_image(values)))


def encode_png_levels(texels: Integers, compressed: bool = True) -> bytes:
    """A PNG of (height, width, 3 or 4) uint8."""
    stream = io.BytesIO()
    # Higher levels take several times as long to save a few percent.
    Image.fromarray(texels).save(stream, "PNG", compress_level=3 if compressed else 0)
    return stream.getvalue()


@contextmanager
def _opened_picture(path: Path) -> Iterator[Image.Image]:
    with _reading(name := f"the picture {path}", "a PNG, JPEG or WebP file"):
        with _without_pillow_limit():
            image = Image.open(path, formats=_PICTURE_FORMATS)
        with image:
            if image.width * image.height > MOST_PIXELS:
                raise GlowkitError(f"{name} has over {MOST_PIXELS:,} pixels")
            yield image


@contextmanager
def _without_pillow_limit() -> Iterator[None]:
    """Pillow's global limit is under 16,384 px squared. The callers enforce their own limits."""
    with _pillow_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def _reading(name: str, expected: str) -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError as error:
        raise GlowkitError(f"{name} is not {expected}") from error
    except (IndexError, OSError, RuntimeError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise GlowkitError(f"cannot read {name}: {cause}") from error


def _decode_floats(data: bytes, limits: MeshLimits) -> Floats | None:
    """(height, width, 3 or 4) from an EXR, Radiance HDR or float TIFF file, which Pillow lacks."""
    if data.startswith(_TIFF_MAGICS):
        return _decode_float_tiff(data, limits)
    if data.startswith(_HDR_MAGIC):
        from imagecodecs import rgbe_decode

        sides = re.findall(rb"[-+][XY] +(\d+)", data.partition(b"\n\n")[2][:64])
        limits.enforce("texture_pixels", max(map(int, sides)))
        return rgbe_decode(data)
    if not data.startswith(_EXR_MAGIC):
        return None
    import OpenEXR

    first, last = OpenEXR.File(io.BytesIO(data), header_only=True).header()["dataWindow"]
    limits.enforce("texture_pixels", int((last.astype(int) - first).max()) + 1)
    channels = OpenEXR.File(io.BytesIO(data)).channels()
    name = next(name for name in ("RGBA", "RGB", "Y", *channels) if name in channels)
    pixels = channels[name].pixels
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def _decode_float_tiff(data: bytes, limits: MeshLimits) -> Floats | None:
    from imagecodecs import tiff_decode

    tags, stream = TiffImagePlugin.ImageFileDirectory_v2(data[:8].ljust(8)), io.BytesIO(data)
    stream.seek(tags.next)
    tags.load(stream)
    is_float = _TIFF_FLOAT in tags.get(TiffImagePlugin.SAMPLEFORMAT, ())
    if not is_float or tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) > 4:
        return None
    sides = tags.get(TiffImagePlugin.IMAGEWIDTH, 0), tags.get(TiffImagePlugin.IMAGELENGTH, 0)
    limits.enforce("texture_pixels", max(sides))
    values = tiff_decode(data)
    if values.ndim == 3 and tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == _TIFF_PLANAR:
        values = np.moveaxis(values, 0, 2)
    values = np.atleast_3d(values)
    return values if values.shape[2] > 2 else values[..., [0, 0, *range(values.shape[2])]]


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
        image = image.convert("RGBA")  # A transparent colour is lost once a profile changes it.
    if profile and image.mode in ("RGBA", "CMYK"):
        # Converters leave profiles cut off, or of another colour space. Viewers pass over those.
        with suppress(OSError, ImageCms.PyCMSError):
            mode = "RGBA" if image.mode == "RGBA" else "RGB"
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, target, outputMode=mode) or image
    return image.convert("RGBA")
