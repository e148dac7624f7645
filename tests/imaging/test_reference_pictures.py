import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from glowkit.core.errors import GlowkitError
from glowkit.imaging.pictures import load_picture

ORANGE = (255, 128, 0)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_sideways_photo_is_turned_upright(tmp_path, suffix):
    image = Image.new("RGB", (48, 16))
    image.paste(ORANGE, (0, 0, 16, 16))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    image.save(tmp_path / f"a.{suffix}", exif=exif, icc_profile=PROFILE)
    picture = load_picture(tmp_path / f"a.{suffix}")
    assert picture.shape == (48, 16, 4) and picture.dtype == np.float32
    np.testing.assert_allclose(picture[[4, 40], 8], [[1, 0.5, 0, 1], [0, 0, 0, 1]], atol=0.04)


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        (Image.new("RGBA", (2, 2), (*ORANGE, 51)), "png", (1, 0.5, 0, 0.2)),
        (Image.new("RGBA", (2, 2), (*ORANGE, 51)).quantize(), "png", (1, 0.5, 0, 0.2)),
        (Image.new("LA", (2, 2), (102, 51)), "png", (0.4, 0.4, 0.4, 0.2)),
        (Image.new("I;16", (2, 2), 16384), "png", (0.25, 0.25, 0.25, 1)),
        (Image.new("CMYK", (2, 2), (0, 127, 255, 0)), "jpg", (1, 0.5, 0, 1)),
    ],
)
def test_every_mode_becomes_straight_rgba(tmp_path, image, suffix, expected):
    image.save(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(load_picture(tmp_path / f"a.{suffix}")[0, 0], expected, atol=0.01)


def test_a_colour_profile_is_applied(tmp_path):
    """This one is sRGB with the names of its red and green primaries exchanged."""
    swapped = PROFILE.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")
    Image.new("RGBA", (2, 2), (255, 0, 0, 51)).save(tmp_path / "a.png", icc_profile=swapped)
    np.testing.assert_allclose(load_picture(tmp_path / "a.png")[0, 0], (0, 1, 0, 0.2), atol=0.02)


def test_a_large_picture_is_reduced_in_proportion(tmp_path):
    Image.new("RGB", (4096, 64)).save(tmp_path / "a.png")
    assert load_picture(tmp_path / "a.png").shape == (32, 2048, 4)


def encoded(image, kind="PNG"):
    stream = io.BytesIO()
    image.save(stream, kind)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "not a PNG, JPEG or WebP"),
        (lambda: encoded(Image.new("RGB", (2, 2)), "EPS"), "not a PNG, JPEG or WebP"),
        (lambda: encoded(Image.effect_noise((64, 64), 50))[:900], "truncated"),
        (lambda: encoded(Image.effect_noise((64, 64), 50), "JPEG")[:900], "truncated"),
        (lambda: encoded(Image.new("RGBA", (2, 2))), "wholly transparent"),
        (lambda: encoded(Image.new("1", (11_000, 11_000))), "over 120,000,000 pixels"),
    ],
)
def test_a_bad_picture_gets_one_line(tmp_path, content, cause):
    (tmp_path / "a.png").write_bytes(content())
    with pytest.raises(GlowkitError, match=rf"^.*a\.png.*{cause}.*$"):
        load_picture(tmp_path / "a.png")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.arange(6, dtype=np.uint8).reshape(2, 3)).save(tmp_path / "a.png", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    np.testing.assert_allclose(load_picture(tmp_path / "a.png")[..., 0] * 255, expected, atol=1e-4)


@pytest.mark.parametrize("damage", [{"exif": b"Exif\0\0junk junk"}, {"icc_profile": b"cut off"}])
def test_damaged_metadata_is_passed_over(tmp_path, damage):
    Image.new("RGB", (2, 2), "red").save(tmp_path / "a.png", **damage)
    assert load_picture(tmp_path / "a.png")[0, 0].tolist() == [1, 0, 0, 1]


def test_a_transparent_colour_outlasts_a_profile(tmp_path):
    colour = Image.fromarray(np.array([[(0, 255, 0), (9, 9, 9)]], np.uint8))
    colour.save(tmp_path / "a.png", transparency=(0, 255, 0), icc_profile=PROFILE)
    Image.fromarray(np.array([[300, 900]], np.uint16)).save(tmp_path / "b.png", transparency=300)
    for name in ("a.png", "b.png"):
        assert load_picture(tmp_path / name)[0, :, 3].tolist() == [0, 1]
