"""References, summed from layers, against Cycles rendering that light and strength in one go."""

import itertools
import json

import numpy as np
import pytest
from support.blender_bench import run_script
from support.gltf_builder import BODY, MAST, SPOUT, Gltf, emissive_strength

from glowkit.imaging.scores import psnr

LIGHTS = ("point", "area", "environment")
STRENGTHS = (1, 1.75, 3)
CASES = list(itertools.product(LIGHTS, STRENGTHS))
VIEW, RESOLUTION, SAMPLES, PEAK = "front_left", 64, 16, 4
# Pixel by pixel, a reference may be this much further from a direct render than another seed is.
ALLOWANCE_DB = 2
# Noise hides small errors of level. Over blocks it averages out, leaving what storage may lose.
BLOCK, BLOCK_DB = 8, 45


def _asset(spout):
    gltf = Gltf()
    gltf.place(BODY, gltf.glowing_material(extensions=emissive_strength(PEAK)))
    gltf.place(MAST, gltf.glowing_material(extensions=emissive_strength(1.5)))
    gltf.place(SPOUT, gltf.material(**spout))
    return gltf


@pytest.fixture(scope="module")
def renders(bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("direct")
    colour = {"baseColorFactor": [0.7, 0.6, 0.8, 1]}
    unlit = {"surface": colour, "extensions": {"KHR_materials_unlit": {}}}
    # What an unlit material is taken for, spelt out so that plain Blender reads it that way.
    diffuse = {
        "surface": colour | {"metallicFactor": 0},
        "extensions": {"KHR_materials_specular": {"specularFactor": 0}},
    }
    ours = bench.render(_asset(unlit).save(folder / "a.glb"), (VIEW,), LIGHTS, RESOLUTION, SAMPLES)
    shots = [(*case, seed) for case in CASES for seed in (1, 2)]
    order = {
        "asset": str(_asset(diffuse).save(folder / "b.glb")),
        "transform": ours.transform.tolist(),
        "camera_to_world": ours.asset["cameras"][VIEW].tolist(),
        "lights": ours.asset["lights"],
        "emission_peak": PEAK,
        "resolution": RESOLUTION,
        "samples": SAMPLES,
        "shots": shots,
    }
    (folder / "order.json").write_text(json.dumps(order))
    run_script("direct_render.py", folder / "order.json")
    return ours.views[VIEW], dict(zip(shots, np.load(folder / "direct.npy"), strict=True))


def _block_psnr(view, *images):
    shape = (RESOLUTION // BLOCK, BLOCK, RESOLUTION // BLOCK, BLOCK, 3)
    inside = (view.mask == 1)[..., None]
    return psnr(*((image[..., :3] * inside).reshape(shape).mean(axis=(1, 3)) for image in images))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_reference_matches_the_direct_render(renders, case):
    view, direct = renders
    images = view.reference(*case), direct[*case, 1], direct[*case, 2]
    ours, first, second = (image[view.mask == 1, :3] for image in images)
    assert psnr(ours, first) > psnr(second, first) - ALLOWANCE_DB
    assert _block_psnr(view, *images[:2]) > BLOCK_DB

    ours, first, second = (image[..., 3] for image in images)
    assert psnr(ours, first) > psnr(second, first) - ALLOWANCE_DB


@pytest.mark.parametrize("case", CASES, ids=str)
def test_no_other_light_or_strength_matches(renders, case):
    view, direct = renders
    for other in set(CASES) - {case}:
        assert _block_psnr(view, view.reference(*other), direct[*case, 1]) < BLOCK_DB - 3


def test_an_unlit_material_does_not_glow(renders):
    view, _ = renders
    spout = (view.material_id == 2) & (view.mask == 1)
    assert np.median(view.emission[spout]) == 0
    assert np.median(view.layer("glow")[spout]) < 0.05


def test_glow_is_the_same_with_or_without_lights(renders, bench, tmp_path):
    view, _ = renders
    path = _asset({"surface": {"metallicFactor": 0}}).save(tmp_path / "a.glb")
    alone = bench.render(path, (VIEW,), (), RESOLUTION, SAMPLES).views[VIEW]
    glowing = ((view.material_id < 2) & (view.mask == 1))[..., None]
    assert _block_psnr(view, *(each.layer("glow") * glowing for each in (view, alone))) > BLOCK_DB
