"""What is not the object must not move the frame, and what is must stay in it."""

import numpy as np
import pytest
import trimesh
from support.blender_bench import assert_same_maps
from support.gltf_builder import BODY, LANTERN, TEXTURES, Shape, box, join, lantern, quad

from glowkit.geometry.normalisation import object_faces

VIEWS = ("front_right", "bottom")
GROUND = quad(np.array([40, -0.3, 9]), (500, 0, 0), (0, 0, -500))
SPECK = quad(np.array([200, 30, 0]), (0.01, 0, 0), (0, 0.01, 0))


@pytest.fixture(scope="module")
def alone(bench, tmp_path_factory):
    return bench.render(lantern().save(tmp_path_factory.mktemp("alone") / "lantern.glb"), VIEWS)


def _in_the_same_mesh(shape, **material):
    gltf = lantern()
    primitive = gltf.primitive(shape, gltf.material(**material))
    gltf.json["meshes"][0]["primitives"].append(primitive)
    return gltf


def clear_box():
    return _in_the_same_mesh(
        box((9, 9, 9), (1, 2, 3)), surface={"baseColorFactor": [1, 1, 1, 0]}, alphaMode="BLEND"
    )


def clear_skin():
    """A collision hull that lies exactly on the surface."""
    return _in_the_same_mesh(BODY, surface={"baseColorFactor": [1, 1, 1, 0.2]}, alphaMode="MASK")


def clear_corner_of_the_atlas():
    shape = join(LANTERN, box((9, 9, 9), (1, 2, 3)).at_texel(1 + 1 / 32, 1 / 32))
    gltf = lantern(shape, alphaMode="BLEND")
    alpha = np.ones((32, 32))
    alpha[:2] = alpha[-1] = 0
    atlas = np.dstack([TEXTURES["colour"], alpha])
    gltf.json["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] = gltf.texture(atlas)
    return gltf


def far_speck():
    return lantern(join(LANTERN, SPECK))


def zero_scale():
    gltf = lantern()
    gltf.root(mesh=0, scale=[0, 0, 0], translation=[50, 0, 0])
    gltf.root(mesh=0, scale=[9, 0, 0])
    return gltf


def another_scene():
    gltf = lantern()
    gltf.json["scenes"].insert(0, {"nodes": [gltf.add("nodes", mesh=0, translation=[2, 0, 0])]})
    gltf.json["scene"] = 1
    gltf.add("nodes", mesh=0, translation=[0, 2, 0])
    return gltf


def ground():
    return _in_the_same_mesh(GROUND)


def ground_of_the_same_material_and_a_speck():
    return lantern(join(LANTERN, GROUND.at_texel(0, 0), SPECK))


def ground_slab():
    return _in_the_same_mesh(box((1000, 2, 1000), (0, -1.3, 0)))


def non_finite_vertices():
    """Away from the origin, where Blender would put them."""
    shape = LANTERN._replace(vertices=LANTERN.vertices + 3)
    corners = shape.vertices[[0, 9, 9, 0, 9, 9]].copy()
    corners[2], corners[5, 1] = np.nan, np.inf
    broken = Shape(corners, shape.normals[:6], shape.uv[:6], np.arange(6).reshape(2, 3))
    return lantern(join(shape, broken))


@pytest.mark.parametrize(
    "build",
    [
        clear_box,
        clear_skin,
        clear_corner_of_the_atlas,
        far_speck,
        zero_scale,
        another_scene,
        ground,
        ground_of_the_same_material_and_a_speck,
        ground_slab,
        non_finite_vertices,
    ],
)
def test_what_is_not_the_object_is_left_out(bench, alone, tmp_path, build):
    render = bench.render(build().save(tmp_path / "lantern.glb"), VIEWS)
    assert len(render.faces) == len(LANTERN.faces)
    assert render.asset["material_names"] == ["shell"]
    assert_same_maps(render, alone)


def test_non_finite_vertices_in_an_obj(bench, tmp_path):
    shape = LANTERN._replace(vertices=np.vstack([LANTERN.vertices + 3, [np.nan] * 3]))
    lines = [f"v {x} {y} {z}\n" for x, y, z in shape.vertices]
    lines += [f"f {a} {b} {c}\n" for a, b, c in [*(shape.faces + 1), (1, 10, len(lines))]]
    (tmp_path / "lantern.obj").write_text("".join(lines))
    assert bench.inspect(tmp_path / "lantern.obj").summary.triangle_count == len(LANTERN.faces)


def test_a_face_with_one_opaque_texel_is_kept(bench, tmp_path):
    gltf = lantern()
    atlas = np.zeros((300, 500, 4))
    atlas[150, 250] = 1
    material = gltf.material({"baseColorTexture": gltf.texture(atlas)}, alphaMode="BLEND")
    gltf.place(quad(np.array([0, 0, 1]), (1, 0, 0), (0, 1, 0)), material)
    assert bench.inspect(gltf.save(tmp_path / "lantern.glb")).dropped_triangle_count == 0


def test_dropping_faces_leaves_the_shading_of_the_rest(bench, tmp_path):
    rounded = LANTERN._replace(normals=trimesh.unitize(LANTERN.normals + LANTERN.vertices))
    paths = (
        lantern(shape).save(tmp_path / f"{len(shape.faces)}.glb")
        for shape in (rounded, join(SPECK, rounded))
    )
    first, second = (bench.render(path, lights=("point",)).views["front_right"] for path in paths)
    np.testing.assert_allclose(first.reference("point"), second.reference("point"), atol=0.03)


@pytest.mark.parametrize("suffix", ["glb", "fbx", "usda", "blend"])
def test_the_assets_own_lamps_and_cameras_are_ignored(bench, plain, exported, tmp_path, suffix):
    path = exported / f"lamp-and-camera.{suffix}"
    if suffix == "glb":
        gltf = lantern()
        gltf.require("KHR_lights_punctual")
        lights = [{"type": "directional", "intensity": 5000}]
        gltf.json["extensions"] = {"KHR_lights_punctual": {"lights": lights}}
        camera = gltf.add("cameras", type="perspective", perspective={"yfov": 1, "znear": 0.1})
        gltf.root(camera=camera, extensions={"KHR_lights_punctual": {"light": 0}})
        path = gltf.save(tmp_path / "lantern.glb")
    render = bench.render(path)
    assert_same_maps(render, plain[1])
    glow, expected = (each.views["front_right"].layer("glow") for each in (render, plain[1]))
    assert glow.mean() == pytest.approx(expected.mean(), rel=0.1)


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(join(LANTERN, box((0.002, 12, 0.002), (0, 6, 0))), id="antenna"),
        pytest.param(
            join(LANTERN, box((0.002, 5, 0.002), (0, 2.5, 0)), box((0.03,) * 3, (0, 5.1, 0))),
            id="antenna with a loose tip",
        ),
        pytest.param(join(LANTERN, box((0.05,) * 3, (0, 1.1, 0))), id="hovering light"),
        pytest.param(join(LANTERN, box((12, 0.1, 12), (0, -0.35, 0))), id="wide base"),
        pytest.param(join(LANTERN, quad(np.array([0, -0.3, 0]), (2, 0, 0), (0, 0, -2))), id="mat"),
        pytest.param(quad(np.zeros(3), (9, 0, 0), (0, 1, 0)), id="upright sign"),
        pytest.param(quad(np.zeros(3), (9, 0, 0), (0, 0, -1)), id="level sign"),
        pytest.param(join(box((90, 0.5, 40)), box((1, 0.2, 1), (0, 0.35, 0))), id="panel and knob"),
        pytest.param(join(LANTERN, box((1, 1, 1), (30, 0, 0))), id="second object"),
    ],
)
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_thin_and_outlying_parts_are_kept(shape, scale):
    everywhere = np.ones(len(shape.faces), bool)
    assert object_faces(shape.vertices[shape.faces] * scale, everywhere, everywhere).all()
