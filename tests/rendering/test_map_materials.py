"""Materials with known values, each on a tile of its own, read back from the front view."""

import numpy as np
import pytest
from support.gltf_builder import Gltf, emissive_strength, quad

from glowkit.imaging.colour import linear_to_srgb, srgb_to_linear

ORANGE = np.array([0.8, 0.4, 0.2])
TEXEL = np.array([204, 153, 51]) / 255
LEVEL = 1.1 / 255


def flat(*texel):
    return np.tile(texel, (4, 4, 1))


def tile(index):
    return quad(np.array([index % 4, index // 4, 0]), (0.45, 0, 0), (0, 0.45, 0))


def read_tiles(bench, gltf, names, folder):
    """Gives a function from a tile's name and a map's name to the value at the tile's centre."""
    render = bench.render(gltf.save(folder / "tiles.glb"), ("front",), resolution=48, samples=64)
    view = render.views["front"]

    def read(name, map_name):
        centre = render.transform @ [*tile(names.index(name)).vertices.mean(axis=0), 1]
        column, row = view.camera.project(centre[None, :3], 48)[0].astype(int)
        return getattr(view, map_name)[row, column]

    return read


@pytest.fixture(scope="module")
def read(bench, tmp_path_factory):
    gltf = Gltf()
    orange = {"baseColorFactor": [*ORANGE, 1]}

    def with_alpha(alpha, mode):
        return gltf.material(
            {"baseColorTexture": gltf.texture(flat(*TEXEL, alpha))}, alphaMode=mode
        )

    materials = {
        "metal": gltf.material(orange | {"metallicFactor": 1, "roughnessFactor": 0.2}),
        "plastic": gltf.material(orange | {"metallicFactor": 0, "roughnessFactor": 0}),
        "textured": gltf.material(
            orange
            | {
                "baseColorTexture": gltf.texture(flat(*TEXEL)),
                "metallicRoughnessTexture": gltf.texture(flat(1, 0.6, 0.8)),
                "metallicFactor": 0.5,
            },
            normalTexture=gltf.texture(flat(0.8, 0.5, 0.9)),
            occlusionTexture=gltf.texture(flat(0.2, 0.2, 0.2)),
        ),
        "glass": gltf.material(
            orange | {"metallicFactor": 0, "roughnessFactor": 0.1},
            extensions={"KHR_materials_transmission": {"transmissionFactor": 1}},
        ),
        "unlit": gltf.material(orange, extensions={"KHR_materials_unlit": {}}),
        "black": gltf.material({"baseColorFactor": [0, 0, 0, 1], "roughnessFactor": 0.6}),
        "over the cutoff": with_alpha(0.6, "MASK"),
        "under the cutoff": with_alpha(0.4, "MASK"),
        "blended": with_alpha(0.4, "BLEND"),
        "opaque": with_alpha(0, "OPAQUE"),
    }
    for index, material in enumerate(materials.values()):
        gltf.place(tile(index), material)
    colours = gltf.accessor([[0.5, 1, 0.25]] * 4)
    gltf.root(mesh=gltf.mesh(tile(len(materials)), materials["plastic"], COLOR_0=colours))
    return read_tiles(bench, gltf, [*materials, "painted"], tmp_path_factory.mktemp("tiles"))


@pytest.mark.parametrize(
    ("name", "base_colour", "metallic_roughness"),
    [
        ("metal", ORANGE, (1, 0.2)),
        ("plastic", ORANGE, (0, 0)),
        ("textured", ORANGE * srgb_to_linear(TEXEL), (0.4, 0.6)),
        ("glass", ORANGE, (0, 0.1)),
        ("unlit", ORANGE, (0, 1)),
        ("black", np.zeros(3), (1, 0.6)),
        ("painted", ORANGE * [0.5, 1, 0.25], (0, 0)),
        ("over the cutoff", srgb_to_linear(TEXEL), (1, 1)),
        ("blended", srgb_to_linear(TEXEL), (1, 1)),
        ("opaque", srgb_to_linear(TEXEL), (1, 1)),
    ],
)
def test_maps_hold_the_authored_values(read, name, base_colour, metallic_roughness):
    assert read(name, "mask") == 1
    assert read(name, "albedo") == pytest.approx(linear_to_srgb(base_colour), abs=LEVEL)
    assert read(name, "metallic_roughness") == pytest.approx(metallic_roughness, abs=LEVEL)
    assert read(name, "normal") == pytest.approx([0.5, 0, 0.5], abs=LEVEL)
    assert not read(name, "emission").any()


@pytest.mark.parametrize(
    ("name", "mask", "alpha"),
    [("over the cutoff", 1, 1), ("under the cutoff", 0, 0), ("blended", 1, 0.4), ("opaque", 1, 1)],
)
def test_alpha_modes(read, name, mask, alpha):
    assert read(name, "mask") == mask
    assert read(name, "alpha") == pytest.approx(alpha, abs=0.03)


@pytest.mark.parametrize("strength", [0.5, 20])
def test_emission_is_divided_by_the_assets_peak_only_above_one(bench, tmp_path, strength):
    gltf = Gltf()
    texture, linear = gltf.texture(flat(*TEXEL)), srgb_to_linear(TEXEL)
    emitted = {}
    for name, factor, own_strength, textured in [
        ("brightest", [0.5, 1, 1], strength, True),
        ("grey factor", [0.25] * 3, 1, True),
        ("constant", [0.1, 0.3, 0.2], 1, False),
        ("no factor", [0, 0, 0], 100, True),
    ]:
        fields = {"emissiveTexture": texture} if textured else {}
        extensions = emissive_strength(own_strength)
        material = gltf.material(emissiveFactor=factor, extensions=extensions, **fields)
        gltf.place(tile(len(emitted)), material)
        emitted[name] = (linear if textured else 1) * np.array(factor) * own_strength
    peak = np.max(list(emitted.values()))

    read = read_tiles(bench, gltf, list(emitted), tmp_path)
    assert bench.inspect(tmp_path / "tiles.glb").summary.emission_peak == pytest.approx(peak, 1e-3)
    for name, colour in emitted.items():
        expected = linear_to_srgb(colour / max(peak, 1))
        assert read(name, "emission") == pytest.approx(expected, abs=LEVEL), name
