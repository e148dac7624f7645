"""MTL and specular-glossiness materials, as glTF's metallic-roughness ones."""

import numpy as np
import pytest
from support.gltf_builder import Gltf, png, quad
from support.texturing_tools import texels_of

from glowkit.assets.gltf.editing import colour_and_metallic, convert_specular_materials
from glowkit.assets.gltf.sampler import SPECULAR_GLOSSINESS, MaterialSampler
from glowkit.assets.load import load_scene
from glowkit.core.errors import GlowkitError
from glowkit.imaging.colour import linear_to_srgb

RED, BLUE, WHITE = [1, 0, 0], [0, 0, 1], [1, 1, 1]
CORNERS = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\n"
FACE = "f 1/1 2/2 3/3\n"
TWO = "newmtl {}\nKd 1 0 0\nnewmtl {}\nKd 0 0 1\n"
GOLD = np.array([1, 0.766, 0.336])


def obj(folder, names, library, head="mtllib in.mtl\n" + CORNERS, encoding="utf-8"):
    """With a face for each name."""
    faces = "".join((f"usemtl {name}\n" if name else "") + FACE for name in names)
    (folder / "in.obj").write_text(head + faces, encoding)
    if library is not None:
        (folder / "in.mtl").write_text(library, encoding)
    return load_scene(folder / "in.obj", side_materials=True)


def face_colours(scene):
    faces = np.arange(len(scene.mesh.faces))
    return MaterialSampler.base_colour(scene).at(faces, np.full((len(faces), 2), 0.3))[:, :3]


@pytest.mark.parametrize(
    ("names", "library", "expected"),
    [
        (["Material #25", "Material #26"], TWO.format("Material #25", "Material #26"), [RED, BLUE]),
        (["#f00", "b # the lid"], TWO.format("#f00", "b"), [RED, BLUE]),
        (["Old_Paint", '"lid"'], TWO.format("old paint", "LID # blue"), [RED, BLUE]),
        (["e\u0301", "a\xa0b"], TWO.format("é", "a b").replace("l ", "l\xa0"), [RED, BLUE]),
        (["a", "A"], TWO.format("A", "a"), [BLUE, RED]),
        (["renamed"], "newmtl only\nKd 1 0 0", [RED]),
        (["", "a", "(null)"], TWO.format("a", "b"), [WHITE, RED, WHITE]),
        (["None"], "# no materials", [WHITE]),
    ],
)
def test_a_name_finds_its_material(tmp_path, names, library, expected):
    np.testing.assert_allclose(face_colours(obj(tmp_path, names, library)), expected, atol=1e-6)


@pytest.mark.parametrize(
    "line",
    [
        "kd 1 0.216 0 # orange",
        "Kd 1,0 0,216 0,0",
        "Kd 1.0, 2.16e-1, .0",
        "Kd 255 128 0",
        "Kd\xa01\xa00.216 0",
        "map_Kd orange #1.png",
        "map_Kd orange.png # the skin",
    ],
)
def test_a_colour_is_the_same_however_it_is_written(tmp_path, line):
    for name in ("orange.png", "orange #1.png"):
        (tmp_path / name).write_bytes(png([[[1, 0.5, 0]]]))
    scene = obj(tmp_path, ["a"], f"newmtl a\n{line}\n")
    np.testing.assert_allclose(face_colours(scene), [[1, 0.5, 0]], atol=0.003)


def test_names_that_are_not_utf8_stay_apart(tmp_path):
    scene = obj(tmp_path, ["é", "è"], TWO.format("é", "è"), encoding="cp1252")
    np.testing.assert_allclose(face_colours(scene), [RED, BLUE], atol=1e-6)


@pytest.mark.parametrize(
    ("names", "library", "head", "cause"),
    [
        (["a", "c"], TWO.format("a", "b"), "", "material 'c' has no newmtl line in in.mtl"),
        (["a"], "newmtl a\nKd spectral a.rfl", "", "'Kd spectral a.rfl' in in.mtl must give one"),
        (["a"], "", "", "material 'a' has no newmtl line"),
        ([""], TWO.format("a", "b"), "", "uses none of the materials of in.mtl"),
        ([""], None, "mtllib lost.mtl\n", "not in its folder or below it: lost.mtl"),
        (["a"], None, "", "no mtllib line"),
    ],
)
def test_a_material_that_cannot_be_found_is_named(tmp_path, names, library, head, cause):
    with pytest.raises(GlowkitError, match=cause):
        obj(tmp_path, names, library, head + CORNERS)


def test_vertex_colours_need_no_library(tmp_path):
    scene = obj(tmp_path, ["a"], None, CORNERS.replace(" 0\nv", " 0 1 0 0\nv", 3))
    np.testing.assert_allclose(face_colours(scene), [RED], atol=1e-6)


@pytest.mark.parametrize(
    ("lines", "mask", "colour", "mode"),
    [
        ("map_Kd red.png\nmap_d mask.png", [0, 1], RED, "MASK"),
        ("map_Kd red.png\nd 0\nmap_d mask.png", [[1, 1, 1, 0], [0, 0, 0, 1]], RED, "MASK"),
        ("map_Kd red.png\nmap_d -imfchan b mask.png", [RED, BLUE], RED, "MASK"),
        ("map_Kd mask.png\nmap_d mask.png", [[*BLUE, 0], [*BLUE, 1]], BLUE, "MASK"),
        ("Kd 0 0 1\nmap_d mask.png", [0.004, 1], BLUE, "BLEND"),
    ],
)
def test_an_alpha_map_is_kept(tmp_path, lines, mask, colour, mode):
    (tmp_path / "red.png").write_bytes(png([[RED]]))
    (tmp_path / "mask.png").write_bytes(png([mask]))
    scene = obj(tmp_path, ["a"], f"newmtl a\n{lines}\n")
    found = MaterialSampler.base_colour(scene).at(
        np.zeros(2, int), np.array([[0.1, 0.1], [0.8, 0.1]])
    )
    np.testing.assert_allclose(found, [[*colour, 0], [*colour, 1]], atol=0.005)
    assert scene.tree["materials"][0]["alphaMode"] == mode


@pytest.mark.parametrize("metallic", [0, 0.3, 1])
def test_khronos_formula_undoes_the_split_into_diffuse_and_specular(metallic):
    colour = np.full(3, 0.6) if 0 < metallic < 1 else 0.9 * GOLD
    specular = 0.04 + (colour - 0.04) * metallic
    diffuse = colour * 0.96 * (1 - metallic) / (1 - specular.max())
    found = colour_and_metallic(diffuse, specular)
    np.testing.assert_allclose(np.r_[found], [*colour, metallic], atol=1e-4)


def test_a_metal_takes_its_colour_from_the_specular_map(tmp_path):
    gltf = Gltf()
    maps = {
        "diffuseTexture": gltf.texture([[[0, 0, 0, 1], [0, 0, 0.8, 0.2]]]),
        "specularGlossinessTexture": gltf.texture(
            [[[*linear_to_srgb(GOLD), 0.8], [0.22, 0.22, 0.22, 0.4]]] * 2
        ),
    }
    material = gltf.material(extensions={SPECULAR_GLOSSINESS: maps})
    gltf.place(quad((0, 0, 0), (1, 0, 0), (0, 1, 0)), material)
    convert_specular_materials(scene := load_scene(gltf.save(tmp_path / "in.glb")))
    surface = scene.tree["materials"][0]["pbrMetallicRoughness"]
    colours, values = (texels_of(scene.tree, use) / 255 for use in surface.values())
    np.testing.assert_allclose(
        colours[1], [[*linear_to_srgb(GOLD), 1], [0, 0, 0.8, 0.2]], atol=0.01
    )
    np.testing.assert_allclose(values[1, :, 1:], [[0.2, 1], [0.6, 0]], atol=0.01)
