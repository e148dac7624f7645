"""From Cycles' passes to layers, with a stand-in for the denoiser."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from glowkit.rendering.blender.render.passes import GLOW_PASS, HAZE_WINDOW, ViewRenders

SIDE = 64


def image(level=0.0):
    return np.broadcast_to(level, (SIDE, SIDE, 3)).astype(np.float32)


def passes(lit=0.0, emitted=0.0, glare=0.0, alpha=1.0, albedo=0.5):
    glow = image(emitted) + image(glare)
    return {
        "Combined": np.dstack([image(lit) + glow, image(alpha)[..., 0]]),
        GLOW_PASS: glow,
        "Emit": image(emitted),
        "Denoising Albedo": image(albedo),
        "Denoising Normal": image(),
    }


def layers_of(denoise, **by_light):
    renders = ViewRenders()
    for light, found in by_light.items():
        renders.add(light, found)
    return renders.layers(denoise)


def test_lights_lose_their_glow_and_what_all_renders_share_is_pooled():
    guides = []

    def denoise(colour, albedo, normal):
        guides.append(albedo)
        return colour

    layers = layers_of(
        denoise,
        point=passes(lit=2, emitted=0.5, glare=0.1, alpha=1, albedo=0.2),
        area=passes(lit=3, emitted=0.7, glare=0.3, alpha=0.5, albedo=0.4),
    )
    for name, level in {"point": 2, "area": 3, "glow": 0.8}.items():
        assert_allclose(layers[name][7, 9], [level, level, level, 0.75], rtol=1e-6)
    assert_allclose(guides, 0.3, rtol=1e-6)


def test_emission_in_plain_sight_and_darkness_are_not_denoised():
    def denoise(*images):
        raise AssertionError("there is no noise")

    pattern = np.random.default_rng(0).random((SIDE, SIDE, 3), np.float32)
    layers = layers_of(denoise, point=passes(emitted=pattern, glare=1e-7))
    assert_array_equal(layers["glow"][..., :3], pattern)
    assert not layers["point"][..., :3].any()


def test_haze_stays_near_the_light_that_rays_found():
    glare = image()
    glare[10, 10] = glare[50, 40] = 1
    layers = layers_of(lambda colour, *guides: colour + 0.02, point=passes(glare=glare))
    glow = layers["glow"][..., 0]
    assert (glow > 0).sum() == 2 * HAZE_WINDOW**2
    assert_allclose([glow[10, 10], glow[50, 40], glow[50, 41]], [1.02, 1.02, 0.02])
