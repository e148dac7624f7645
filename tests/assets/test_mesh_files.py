import re
import struct

import DracoPy
import meshopt
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support.gltf_builder import LANTERN, Gltf, lantern, quad
from support.listed_assets import CASES
from support.texturing_tools import prepared, saved

from glowkit.assets.load import load_scene
from glowkit.core.errors import GlowkitError
from glowkit.core.limits import MeshLimits
from glowkit.geometry.mesh import triangle_areas, triangulate

TRIANGLES = LANTERN.vertices[LANTERN.faces]
SHEET = quad((0, 0, 0), (1, 0, 0), (0, 1, 0))


def assert_same_triangles(found, expected, tolerance=1e-5):
    """In any order and from any corner, but facing the same way."""

    def summary(triangles):
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        return np.hstack([triangles.mean(axis=1), normals])

    distances = np.linalg.norm(summary(found)[:, None] - summary(expected), axis=2)
    assert len(found) == len(expected) and distances.min(axis=0).max() < tolerance


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.obj", {}),
        ("a.PLY", {}),
        ("a.ply", {"encoding": "ascii"}),
        ("a.stl", {}),
        ("a.stl", {"file_type": "stl_ascii"}),
    ],
)
def test_plain_formats(tmp_path, name, options):
    trimesh.Trimesh(LANTERN.vertices, LANTERN.faces).export(tmp_path / name, **options)
    scene = load_scene(tmp_path / name)
    assert_same_triangles(scene.mesh.triangles, TRIANGLES)
    assert "NORMAL" not in scene.primitives[0]["attributes"]


def test_an_obj_keeps_its_objects_uvs_and_normals(tmp_path):
    text = """# caf\xe9\nmtllib absent.mtl
o lid\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 .5\nvt 0 .5\nvn 0 .6 .8
usemtl red\nf 1/1/1 2/2/1 3/3/1 4/4/1
o base\nv 0 0 1\nv 1 0 1\nv 0 1 1\nf -3 -2 -1\n"""
    (tmp_path / "a.obj").write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    scene = load_scene(tmp_path / "a.obj")
    assert [node["name"] for node in scene.tree["nodes"]] == ["lid", "base"]
    lid = scene.primitives[0]["attributes"]
    np.testing.assert_allclose(lid["TEXCOORD_0"], lid["POSITION"][:, :2] * (1, -0.5) + (0, 1))
    np.testing.assert_allclose(lid["NORMAL"], [[0, 0.6, 0.8]] * 4)
    assert scene.mesh.triangles[:, :, 2].mean(axis=1).tolist() == [0, 0, 1]


def test_relative_indices_count_back_from_where_they_stand(tmp_path):
    part = "  v\t0 0 {0} 1 0 0\nv 1 0 {0}\nv 0 1 \\\n{0}\nf -3 -2 -1 # a remark\n"
    (tmp_path / "a.obj").write_text(part.format(0) + part.format(1))
    assert load_scene(tmp_path / "a.obj").mesh.triangles[..., 2].tolist() == [[0] * 3, [1] * 3]


@given(st.lists(st.floats(0.2, 1), min_size=4, max_size=12), st.integers(0, 1000))
def test_a_concave_polygon_keeps_its_outline_and_facing(radii, seed):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    star = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * np.c_[radii]
    area = np.cross(star, np.roll(star, -1, axis=0))[:, 2].sum() / 2
    turn = Rotation.random(random_state=seed)
    first, second, third = turn.apply(star)[triangulate(turn.apply(star), np.array([len(star)])).T]
    areas = np.cross(second - first, third - first) @ turn.apply([0, 0, 1]) / 2
    assert areas.min() > -1e-9 and areas.sum() == pytest.approx(area)


def test_draco(tmp_path):
    gltf = lantern()
    primitive = gltf.json["meshes"][0]["primitives"][0]
    encoded = DracoPy.encode(LANTERN.vertices, LANTERN.faces, quantization_bits=20)
    view = gltf.add("bufferViews", **gltf.append(encoded))
    primitive["attributes"] = {"POSITION": primitive["attributes"]["POSITION"]}
    del gltf.json["accessors"][0]["bufferView"]
    draco = {"bufferView": view, "attributes": {"POSITION": 0}}
    primitive["extensions"] = {"KHR_draco_mesh_compression": draco}
    gltf.require("KHR_draco_mesh_compression")
    assert_same_triangles(load_scene(gltf.save(tmp_path / "a.glb")).mesh.triangles, TRIANGLES)
    gltf.json["bufferViews"][view]["byteLength"] //= 2
    with pytest.raises(GlowkitError, match="damaged Draco data"):
        load_scene(gltf.save(tmp_path / "a.glb"))


def test_meshopt_with_quantised_positions(tmp_path):
    gltf = Gltf()
    rows = np.pad(np.rint(LANTERN.vertices * 32767), [(0, 0), (0, 1)]).astype("i2")
    packed = gltf.append(meshopt.encode_gltf_buffer(rows, "ATTRIBUTES"))
    packed |= {"mode": "ATTRIBUTES", "count": len(rows), "byteStride": 8}
    positions = gltf.accessor(rows, "i2", normalized=True, type="VEC3")
    gltf.json["bufferViews"][0].update(
        buffer=1, byteStride=8, extensions={"EXT_meshopt_compression": packed}
    )
    gltf.add("buffers", byteLength=999, extensions={"EXT_meshopt_compression": {"fallback": True}})
    gltf.root(mesh=gltf.mesh(LANTERN, None, POSITION=positions))
    found = load_scene(gltf.save(tmp_path / "a.gltf")).mesh.triangles
    assert_same_triangles(found, TRIANGLES, 1e-4)


@pytest.mark.parametrize(("mode", "indices"), [(5, [1, 2, 0, 3]), (6, [0, 1, 2, 3])])
def test_strips_and_fans(tmp_path, mode, indices):
    gltf = Gltf()
    primitive = gltf.primitive(SHEET, None) | {"indices": gltf.accessor(indices, "u1")}
    gltf.root(mesh=gltf.add("meshes", primitives=[primitive | {"mode": mode}]))
    found = load_scene(gltf.save(tmp_path / "a.glb")).mesh.triangles
    assert_same_triangles(found, SHEET.vertices[SHEET.faces])


def test_a_sparse_morph_target_applies_at_its_default_weight(tmp_path):
    gltf = Gltf()
    sparse = {
        "count": 1,
        "indices": {"bufferView": gltf.accessor([2], "u1"), "componentType": 5121},
        "values": {"bufferView": gltf.accessor([[0, 0, 4]])},
    }
    target = gltf.add("accessors", componentType=5126, count=4, type="VEC3", sparse=sparse)
    primitive = gltf.primitive(SHEET, None) | {"targets": [{"POSITION": target}]}
    gltf.root(mesh=gltf.add("meshes", primitives=[primitive], weights=[0.25]))
    assert load_scene(gltf.save(tmp_path / "a.glb")).mesh.vertices[:, 2].tolist() == [0, 0, 1, 0]


def test_z_up_turns_the_views_and_not_the_mesh(tmp_path):
    prepared_mesh = prepared(saved(tmp_path, SHEET), up="z")
    np.testing.assert_allclose(prepared_mesh.atlas.surface.normals, [[0, 1, 0]] * 2, atol=1e-6)
    np.testing.assert_allclose(prepared_mesh.scene.mesh.vertices, SHEET.vertices)


@pytest.mark.parametrize(
    "case",
    [
        "nested-parents.glb",
        "two-root-nodes.glb",
        "negative-scales.glb",
        "skinned-centimetres.glb",
        "idle-morph-targets.glb",
        "scale-huge.glb",
        "stray-vertex.glb",
        "data-uris.gltf",
        "obj-windows.obj",
    ],
)
def test_variants_are_framed_as_the_baseline_is(case):
    def framed(name):
        path = CASES / name.partition(".")[0] / name
        return prepared(path, texture_size=64).atlas.surface.triangles

    assert_same_triangles(framed(case), framed("baseline.glb"), 1e-4)


STL = trimesh.Trimesh(LANTERN.vertices, LANTERN.faces).export(file_type="stl")
PLY = trimesh.Trimesh(LANTERN.vertices, LANTERN.faces).export(file_type="ply")
TEXT_STL = trimesh.Trimesh(LANTERN.vertices, LANTERN.faces).export(None, "stl_ascii").encode()
TEXT_PLY = trimesh.Trimesh(LANTERN.vertices, LANTERN.faces).export(None, "ply", encoding="ascii")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.glb", b"", "empty"),
        ("a.obj", b"", "no triangles"),
        ("a.gltf", b'{"asset": {"version": "2.0"}}', "no triangles"),
        ("a.glb", b"<html>Not found</html>", "not glTF"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\n", "no triangles"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv nan 1 0\nf 1 2 3\n", "1 of its vertices are NaN"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "any area"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", "does not exist"),
        ("a.obj", b"v x\xff 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "1 of its vertices are NaN"),
        ("a.stl", STL[:-70], "cut off"),
        ("a.stl", TEXT_STL + TEXT_STL[:-70], "cut off"),
        ("a.ply", b"ply\nformat ascii 1.0\nproperty float x\nend_header\n", "damaged line"),
        ("a.ply", PLY[:-70], "cut off"),
        ("a.ply", TEXT_PLY[:-70], "cut off"),
        ("a.ply", re.sub(rb"(?m)^(3 \d+ \d+) \d+$", rb"\1", TEXT_PLY, count=1), "damaged"),
        ("a.fbx", b"Kaydara", "must be GLB"),
        ("a.glb", None, "no such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(GlowkitError) as caught:
        load_scene(tmp_path / name)
    assert re.fullmatch(f"cannot use the mesh {tmp_path / name}: .*({cause}).*", str(caught.value))


def test_limits_are_judged_from_the_json(tmp_path):
    gltf = lantern()
    with pytest.raises(GlowkitError, match=r"36 is over limits\.triangles = 35"):
        load_scene(gltf.save(tmp_path / "a.glb"), MeshLimits(triangles=35))
    gltf.add("accessors", componentType=5126, count=10**10, type="VEC3")
    with pytest.raises(GlowkitError, match=r"over limits\.file_bytes"):
        load_scene(gltf.save(tmp_path / "a.glb"))


def test_a_buffer_outside_the_meshs_folder_is_not_read(tmp_path):
    (tmp_path / "inner").mkdir()
    text = lantern().save(tmp_path / "a.gltf").read_text().replace("a.bin", "../a.bin")
    (tmp_path / "inner/a.gltf").write_text(text)
    with pytest.raises(GlowkitError, match="not in the source folder"):
        load_scene(tmp_path / "inner/a.gltf")


@pytest.mark.parametrize("layout", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_may_mix_triangles_and_concave_polygons(tmp_path, layout):
    outline = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0), (3, 0)]
    rows = [("fffffBBB", [x, y, 0, x / 4, y / 4, 255, 0, 0]) for x, y in outline]
    rows += [(f"B{len(face)}i", [len(face), *face]) for face in (range(6), (5, 6, 0))]
    header = ["ply", f"format {layout} 1.0", "comment caf\xe9", "element vertex 7"]
    header += [f"property float {name}" for name in "xyzst"]
    header += [f"property uchar {name}" for name in ("red", "green", "blue")]
    header += ["element face 2", "property list uchar int vertex_indices", "end_header", ""]
    content = "\r\n".join(header).encode("latin-1")
    for types, values in rows:
        if layout == "ascii":
            content += " ".join(map(str, values)).encode() + b"\r\n"
        else:
            content += struct.pack((">" if "big" in layout else "<") + types, *values)
    (tmp_path / "a.ply").write_bytes(content)
    scene = load_scene(tmp_path / "a.ply")
    assert triangle_areas(scene.mesh.triangles).sum() == pytest.approx(3.5)
    np.testing.assert_allclose(scene.mesh.uv, scene.mesh.vertices[:, :2] / (4, -4) + (0, 1))
    np.testing.assert_allclose(scene.primitives[0]["attributes"]["COLOR_0"], [[1, 0, 0]] * 7)


def test_a_ply_may_give_each_corner_a_uv(tmp_path):
    (tmp_path / "a.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 4\nproperty float x\nproperty float y\n"
        "property float z\nelement face 2\nproperty list uchar int vertex_index\n"
        "property list uchar float texcoord\nend_header\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
        "3 0 1 2 6 0 0 1 0 1 1\n3 0 2 3 6 0 0 .5 1 0 1\n"
    )
    mesh = load_scene(tmp_path / "a.ply").mesh
    assert (len(mesh.vertices), mesh.uv[mesh.faces][1, 1].tolist()) == (5, [0.5, 0])


def test_a_plys_strips_end_at_minus_one_and_with_their_row(tmp_path):
    (tmp_path / "a.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 6\nproperty float x\nproperty float y\n"
        "property float z\nelement tristrips 2\nproperty list int int vertex_indices\nend_header\n"
        "0 1 0\n0 0 0\n1 1 0\n1 0 0\n2 1 0\n2 0 0\n10 0 1 2 3 4 -1 1 3 2 5\n3 4 3 5\n"
    )
    faces = load_scene(tmp_path / "a.ply").mesh.faces
    assert faces.tolist() == [[0, 1, 2], [2, 1, 3], [2, 3, 4], [1, 3, 2], [2, 3, 5], [4, 3, 5]]


TRIANGLE_OBJ = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"


@pytest.mark.parametrize(
    ("name", "clean", "as_saved"),
    [
        ("a.stl", STL, STL + b"\n"),
        ("a.stl", STL, b"solid a" + STL[7:]),
        ("a.stl", TEXT_STL, TEXT_STL.upper().replace(b"\n", b"\r\n")),
        ("a.obj", TRIANGLE_OBJ.encode(), TRIANGLE_OBJ.encode("utf-16")),
        ("a.obj", TRIANGLE_OBJ.encode(), b"# C:\\models\\\n" + TRIANGLE_OBJ.encode()),
        ("a.obj", TRIANGLE_OBJ.encode(), b"vn -1.#IND00 0 0\n" + TRIANGLE_OBJ.encode()),
        (
            "a.obj",
            TRIANGLE_OBJ.replace("v 1", "v 1.5").encode(),
            TRIANGLE_OBJ.replace("v 1", "v 1,5").encode(),
        ),
        (
            "a.obj",
            TRIANGLE_OBJ.encode(),
            TRIANGLE_OBJ.replace("1 2 3", "+1 2.0/4294967295 3\0").encode(),
        ),
        ("a.ply", TEXT_PLY, TEXT_PLY + b"\nend of file\n"),
        ("a.ply", TEXT_PLY, re.sub(rb"(?m)^(3 \d+ \d+ \d+)$", rb"\1 255 0 0", TEXT_PLY)),
        ("a.ply", PLY, PLY.replace(b"vertex_indices", b"corners")),
    ],
    ids=[
        *("padded", "solid", "capitals", "utf-16", "backslash", "windows nan", "decimal comma"),
        *("odd indices", "trailing text", "undeclared numbers", "another list name"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, clean, as_saved):
    found = []
    for content in (clean, as_saved):
        (tmp_path / name).write_bytes(content)
        found.append(load_scene(tmp_path / name).mesh.triangles)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(
    ("name", "content"), [("a.ply", TEXT_PLY[:-70]), ("a.stl", TEXT_STL[:-70])], ids=["ply", "stl"]
)
def test_limits_are_judged_before_a_file_is_parsed(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(GlowkitError, match=r"limits\.triangles"):
        load_scene(tmp_path / name, MeshLimits(triangles=5))
