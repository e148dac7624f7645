"""Read a reference picture as a person sees it, and encode maps."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from glowkit.errors import GlowkitError
from glowkit.geometry.arrays import Floats

PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".webp"})
MOST_PIXELS = 120_000_000
# Models see 512 px or so, of an object that may fill a small part of the picture.
LONGEST_SIDE = 2048


def load_picture(path: Path) -> Floats:
    """(height, width, 4) float32 sRGB with straight alpha, upright, at most 2048 px a side."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=["PNG", "JPEG", "WEBP"]) as image,
        ):
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            upright = _in_srgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError as error:
        raise GlowkitError(f"the picture {path} has over {MOST_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise GlowkitError(f"the picture {path} is not a PNG, JPEG or WebP file") from error
    except (OSError, SyntaxError, ValueError, ImageCms.PyCMSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise GlowkitError(f"cannot read the picture {path}: {cause}") from error
    upright.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    picture = np.asarray(upright, np.float32) / 255
    if not picture[..., 3].any():
        raise GlowkitError(f"the picture {path} is wholly transparent")
    return picture


def to_image(values: Floats) -> Image.Image:
    """From (height, width, 3 or 4) values in [0, 1]."""
    return Image.fromarray((np.clip(values, 0, 1) * 255 + 0.5).astype(np.uint8))


def encode_png(values: Floats) -> bytes:
    stream = io.BytesIO()
    # Higher levels take several times as long to save a few percent.
    to_image(values).save(stream, "PNG", compress_level=3)
    return stream.getvalue()


def _in_srgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        return to_image(np.dstack([np.asarray(image) / 65535] * 3)).convert("RGBA")
    profile = image.info.get("icc_profile")
    if profile and image.mode in ("RGB", "RGBA", "CMYK"):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Converters often leave the profile of another colour space behind.
        if source.profile.xcolor_space.strip() == image.mode.removesuffix("A"):
            mode = "RGBA" if image.mode == "RGBA" else "RGB"
            target = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, target, outputMode=mode) or image
    return image.convert("RGBA")
