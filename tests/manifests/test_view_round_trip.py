import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import ndimage
from support.layer_views import premultiplied, view_of
from support.triangle_shapes import seeds

from glowkit.geometry.cameras import VIEWS, Crop, encode_positions
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.imaging.colour import tone_map
from glowkit.imaging.scores import psnr
from glowkit.manifests import schemas
from glowkit.manifests.rows import Maps, view_row
from glowkit.manifests.view import View, views_by_name

RESOLUTION = 48
CHANNELS = {"albedo": 3, "emission": 3, "metallic_roughness": 2, "normal": 3, "position": 3}
STRENGTHS = (0, 0.1, 0.5, 1, 1.25, 1.75, 2.5, 3)
sides = st.integers(1, 40)


def noisy_radiance(random, shape, level):
    """Smooth shading around `level`, with a path tracer's grain and fireflies."""
    shading = np.exp(8 * ndimage.gaussian_filter(random.normal(size=(*shape, 3)), (3, 3, 0)))
    fireflies = np.where(random.random((*shape, 1)) < 0.005, 200, 1)
    return (level * shading * fireflies * random.gamma(4, 1 / 4, (*shape, 3))).astype(np.float32)


class Rendered:
    """Random maps and layers, and the view that a table gives back for them."""

    def __init__(self, seed, height, width, coverage=0.7, lit=0.3, glow=0.3):
        random, shape = np.random.default_rng(seed), (height, width)
        self.crop = Crop(3, 5, width, height)
        self.covered = random.random(shape) < coverage
        mask = (random.integers(1, 10, shape) / 9 * self.covered).astype(np.float32)
        self.maps = Maps(
            mask=mask,
            material_id=np.where(self.covered, random.integers(1000, size=shape), -1),
            **{
                name: random.random((*shape, count), np.float32) * self.covered[..., None]
                for name, count in CHANNELS.items()
            },
        )
        self.radiance = {name: noisy_radiance(random, shape, lit) for name in LIGHT_NAMES}
        glows = np.arange(width)[:, None] < width / 2
        self.radiance["glow"] = noisy_radiance(random, shape, glow) * glows
        # Cycles' pixel filter spreads a little opacity beyond the mask.
        alpha = np.maximum(mask, 0.02)
        layers = {name: premultiplied(colour, alpha) for name, colour in self.radiance.items()}
        row = view_row("back_left", RESOLUTION, self.crop, layers, self.maps)
        self.view = views_by_name(pa.Table.from_pylist([row], schemas.VIEWS_SCHEMA))["back_left"]

    def worst_psnr(self, strength):
        scores = []
        for light in LIGHT_NAMES:
            truth = tone_map(self.radiance[light] + strength * self.radiance["glow"])
            stored = self.view.reference(light, strength)[self.crop.slices][..., :3]
            scores.append(psnr(stored[self.covered], truth[self.covered]))
        return min(scores)


@given(seeds, sides, sides)
@example(0, 1, 1)
@example(0, 3, 1)
@example(0, 2, 3)
@example(0, 3, 2)
def test_maps_are_lossless_at_their_depth(seed, height, width):
    rendered = Rendered(seed, height, width)
    view, crop = rendered.view, rendered.crop.slices
    for name in (*CHANNELS, "mask"):
        top = 2**16 - 1 if name == "position" else 255
        stored, truth = getattr(view, name)[crop], getattr(rendered.maps, name)
        assert_array_equal(np.rint(stored * top), np.rint(truth * top), name)
    assert_array_equal(view.material_id[crop], rendered.maps.material_id)
    assert view.camera == VIEWS["back_left"]


@pytest.mark.parametrize("coverage", [0, 0.5, 1])
@pytest.mark.parametrize("size", [(1, 1), (1, 40), (3, 3), (40, 2), (43, 45)])
def test_images_are_float32_in_range_and_zero_off_the_object(size, coverage):
    rendered = Rendered(1, *size, coverage, lit=50)
    view, off = rendered.view, np.ones((RESOLUTION, RESOLUTION), bool)
    off[rendered.crop.slices] = ~rendered.covered
    images = [(getattr(view, name), (count,)) for name, count in CHANNELS.items()]
    images += [(view.reference(light, np.float64(2)), (4,)) for light in LIGHT_NAMES]
    for image, channels in [*images, (view.mask, ()), (view.alpha, ())]:
        assert (image.dtype, image.shape) == (np.float32, off.shape + channels)
        assert 0 <= image.min() <= image.max() <= 1
        assert not image[off].any()
    assert_array_equal(view.mask == 0, off)
    assert_array_equal(view.material_id == -1, off)


@given(seeds, sides, sides, st.floats(-4, 2), st.floats(-4, 2))
def test_references_are_within_45_db_up_to_strength_3(seed, height, width, lit_power, glow_power):
    rendered = Rendered(seed, height, width, lit=10**lit_power, glow=10**glow_power)
    assert min(map(rendered.worst_psnr, STRENGTHS)) >= 45


def test_a_faint_glow_is_within_45_db_at_twice_the_papers_strongest():
    assert Rendered(0, 40, 40, lit=0.1, glow=0.001).worst_psnr(6) >= 45


@pytest.mark.parametrize(("radiance", "shown"), [(-1, 0), (0, 0), (1e9, 1)])
def test_radiance_beyond_the_stored_range_is_clipped(radiance, shown):
    view = view_of("top", np.ones((4, 4)), glow=[radiance] * 3, area=[radiance] * 3)
    assert view.reference("area")[..., :3] == pytest.approx(shown, abs=0.005)


@pytest.mark.parametrize(
    ("light", "strength"), [("sun", 1), ("glow", 1), ("point", -1), ("point", np.nan)]
)
def test_a_bad_light_or_strength_is_refused(light, strength):
    with pytest.raises(ValueError, match="must be"):
        Rendered(0, 2, 2).view.reference(light, strength)


@pytest.mark.parametrize("name", VIEWS)
def test_depth_of_a_sphere_beside_the_origin(name):
    camera, radius, centre = VIEWS[name], 0.3, np.array([0.1, -0.15, 0.05])
    right, up, backward = camera.camera_to_world[:3, :3].T
    steps = ((np.arange(RESOLUTION) + 0.5) / RESOLUTION - 0.5) * 1.2
    x, y = np.meshgrid(steps - centre @ right, -steps - centre @ up)
    z = np.sqrt(np.maximum(radius**2 - x**2 - y**2, 0))
    points, hit = centre + np.dstack([x, y, z]) @ [right, up, backward], z > 0
    crop = Crop(2, 3, 44, 42)
    position, mask = (
        (encode_positions(points) * hit[..., None])[crop.slices],
        hit[crop.slices] * 1.0,
    )
    maps = Maps(**dict.fromkeys(CHANNELS, position), mask=mask, material_id=mask.astype(int) - 1)
    view = View(view_row(name, RESOLUTION, crop, {"glow": premultiplied([0, 0, 0], mask)}, maps))

    assert view.depth.dtype == np.float32
    assert view.depth == pytest.approx(hit * (1.45 - centre @ backward - z), abs=2e-5)
    assert not view.depth[~hit].any()
