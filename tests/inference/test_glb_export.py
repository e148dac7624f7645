import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from support.gltf_builder import BODY, LANTERN, MAST, TEXTURES, Gltf, lantern, png, quad
from support.texturing_tools import plainly_textured, saved, texels_of, tree_of

from glowkit.assets.gltf.scene import Scene
from glowkit.assets.gltf.writer import encode_glb
from glowkit.assets.load import load_scene
from glowkit.core.errors import GlowkitError
from glowkit.imaging.colour import srgb_to_linear


def assert_same_shape_with_new_uvs(out, textured):
    before, after = textured.prepared.scene.mesh, load_scene(out).mesh
    size = np.ptp(before.vertices, axis=0).max()
    np.testing.assert_allclose(after.triangles, before.triangles, rtol=0, atol=1e-5 * size)
    np.testing.assert_allclose(after.uv[after.faces], textured.prepared.atlas.corner_uv)


def rigged():
    """A ball that two bones bend and a morph target swells, with one animation."""
    gltf, ball = Gltf(), trimesh.creation.icosphere(2)
    height = (ball.vertices[:, 1] + 1) / 2
    attributes = {
        "POSITION": gltf.accessor(ball.vertices),
        "COLOR_0": gltf.accessor(np.abs(ball.vertices)),
        "JOINTS_0": gltf.accessor(np.tile([0, 1, 0, 0], (len(height), 1)), "u1"),
        "WEIGHTS_0": gltf.accessor(np.column_stack([1 - height, height, 0 * height, 0 * height])),
    }
    primitive = {
        "attributes": attributes,
        "indices": gltf.accessor(ball.faces.ravel(), "u2"),
        "targets": [{"POSITION": gltf.accessor(ball.vertices / 4)}],
    }
    tip = gltf.add("nodes", name="tip", translation=[0, 1, 0])
    base = gltf.root(name="base", children=[tip], scale=[0.01] * 3)
    binds = gltf.accessor([np.eye(4), trimesh.transformations.translation_matrix([0, -1, 0]).T])
    skin = gltf.add("skins", joints=[base, tip], inverseBindMatrices=binds)
    gltf.root(name="ball", mesh=gltf.add("meshes", primitives=[primitive]), skin=skin)
    keys = {"input": gltf.accessor([0, 1, 1]), "output": gltf.accessor(np.eye(3))}
    channel = {"sampler": 0, "target": {"node": tip, "path": "translation"}}
    gltf.add("animations", samplers=[keys], channels=[channel])
    return gltf


def test_a_rig_does_not_tear_where_seams_split_its_vertices(tmp_path, validator_errors):
    source, out = rigged().save(tmp_path / "rig.glb"), tmp_path / "out.glb"
    textured = plainly_textured(source)
    textured.save(out)
    before, after = tree_of(source), tree_of(out)
    assert after["nodes"] == before["nodes"] and after["scenes"] == before["scenes"]
    np.testing.assert_equal(after["skins"], before["skins"])
    np.testing.assert_equal(after["animations"][0]["samplers"][0]["output"], np.eye(3))
    attributes = after["meshes"][0]["primitives"][0]["attributes"]
    assert len(attributes["POSITION"]) > 162 and "COLOR_0" not in attributes
    assert validator_errors(out) == []

    def posed(tree):
        tree["nodes"][0].update(rotation=[0, 0.6, 0, 0.8], translation=[1, 2, 0])
        tree["meshes"][0]["weights"] = [0.7]
        return Scene(tree).mesh.triangles

    bent = posed(before)
    assert np.abs(bent - textured.prepared.scene.mesh.triangles).max() > 0.01
    np.testing.assert_allclose(posed(after), bent, atol=1e-7)


def test_copies_get_texels_of_their_own_and_the_rest_is_kept(tmp_path, validator_errors):
    gltf = Gltf()
    mesh = gltf.mesh(LANTERN, gltf.glowing_material())
    gltf.root(mesh=mesh, name="plain", extras={"empty": [], "none": None})
    gltf.root(mesh=mesh, name="mirrored", scale=[-1, 2, 1], translation=[1, 0, 0])
    rows = {"TRANSLATION": gltf.accessor([[0, 0, 1], [0, 0, -1]])}
    gltf.root(mesh=mesh, extensions={"EXT_mesh_gpu_instancing": {"attributes": rows}})
    wire = gltf.material({"baseColorTexture": gltf.texture("absent.png")}, name="wire")
    gltf.root(mesh=gltf.add("meshes", primitives=[gltf.primitive(MAST, wire) | {"mode": 1}]))
    clear = gltf.material({"baseColorFactor": [1, 1, 1, 0]}, name="clear", alphaMode="BLEND")
    gltf.place(BODY, clear, scale=[9, 9, 9])
    gltf.json["asset"]["copyright"] = "An artist"
    textured = plainly_textured(gltf.save(tmp_path / "copies.glb"))
    out = textured.save(tmp_path / "out.glb")[0]
    tree = tree_of(out)
    assert len(textured.prepared.scene.mesh.faces) == 4 * len(LANTERN.faces)
    assert textured.prepared.uv_fault == "overlapping"
    assert_same_shape_with_new_uvs(out, textured)
    assert [material["name"] for material in tree["materials"]] == ["wire", "clear", "glowkit"]
    assert [image["name"] for image in tree["images"]] == ["albedo", "emission"]
    assert tree["nodes"][0]["extras"] == {"empty": [], "none": None}
    assert tree["asset"]["copyright"] == "An artist"
    assert validator_errors(out) == []


def test_a_mesh_far_from_the_origin_keeps_its_detail(tmp_path):
    far = trimesh.Trimesh(LANTERN.vertices + 5e6, LANTERN.faces, process=False)
    far.export(tmp_path / "survey.obj")
    out = plainly_textured(tmp_path / "survey.obj").save(tmp_path / "out.glb")[0]
    np.testing.assert_allclose(load_scene(out).mesh.triangles, far.triangles, rtol=0, atol=1e-5)


def test_real_assets_keep_their_shape_and_are_valid(shared, tmp_path, validator_errors):
    names = [
        "animated-rat/scene.gltf",  # skinned, with repeated key times
        "mounted-laser-cannon-optimised/turret.glb",  # meshopt, quantised, skinned
        "still-life/still_life_based_on_heathers_artwork-transformed.glb",  # Draco, animated
        "cloud-city/city.glb",  # instanced
        "morph-stress-test/morph-stress-test.glb",
        "spider-obj/spider.obj",
        "spider-stl/Spider_binary.stl",
        "wuson-ply/Wuson.ply",
    ]
    outs = [tmp_path / f"{name.partition('/')[0]}.glb" for name in names]
    for name, out in zip(names, outs, strict=True):
        textured = plainly_textured(shared / "assets" / name)
        textured.save(out)
        assert_same_shape_with_new_uvs(out, textured)
    assert validator_errors(*outs) == []


def test_metallic_and_roughness(tmp_path, validator_errors):
    mesh = saved(tmp_path, LANTERN)
    plain = tree_of(plainly_textured(mesh).save(tmp_path / "plain.glb")[0])
    surface = plain["materials"][0]["pbrMetallicRoughness"]
    assert (surface["metallicFactor"], surface["roughnessFactor"]) == (0, 0.5)

    textured = plainly_textured(mesh, metallic_roughness=np.tile([0.8, 0.2], (64, 64, 1)))
    tree = tree_of(textured.save(tmp_path / "metal.glb")[0])
    surface = tree["materials"][0]["pbrMetallicRoughness"]
    texels = texels_of(tree, surface["metallicRoughnessTexture"])
    assert texels[0, 0].tolist() == [255, 51, 204]
    assert surface.get("metallicFactor", 1) == surface.get("roughnessFactor", 1) == 1
    np.testing.assert_equal(np.array(Image.open(tmp_path / "metal.metallic_roughness.png")), texels)
    assert validator_errors(tmp_path / "metal.glb") == []


def test_it_glows_at_its_strength_in_blender(tmp_path):
    colour = np.array([1, 0.6, 0.2])
    wall = saved(tmp_path, quad((0, 0, 0), (1, 0, 0), (0, 1, 0)))
    textured = plainly_textured(wall, emission=np.tile(colour, (64, 64, 1)), strength=3.5)
    script = Path(__file__).parents[1] / "support/scripts/render_glow.py"
    command = [sys.executable, script, textured.save(tmp_path / "out.glb")[0], tmp_path / "a.exr"]
    words = subprocess.check_output(command, text=True).partition("radiance")[2].split()[:3]
    np.testing.assert_allclose(np.array(words, float), 3.5 * srgb_to_linear(colour), rtol=0.01)


def test_a_full_disk_leaves_the_old_files_and_no_new_ones(tmp_path):
    textured = plainly_textured(saved(tmp_path, LANTERN))
    out = tmp_path / "out/a.glb"
    glb, *_, preview = textured.save(out)
    limit = (glb.stat().st_size + preview.stat().st_size) // 2
    assert glb.stat().st_size < limit < preview.stat().st_size
    before = {path: path.read_bytes() for path in out.parent.iterdir()}
    old_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, old_limits[1]))
    try:
        with pytest.raises(GlowkitError, match=r"cannot write .*preview\.jpg"):
            replace(textured, strength=5.0, albedo=textured.albedo / 2).save(out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old_limits)
    assert {path: path.read_bytes() for path in out.parent.iterdir()} == before


def test_what_json_cannot_hold_is_left_out(tmp_path, validator_errors):
    tree = load_scene(saved(tmp_path, quad((0, 0, 0), (1, 0, 0), (0, 1, 0)))).tree
    tree["extras"] = {"mass": float("nan"), "name": "kept"}
    lens = {"yfov": 1, "znear": 0.1, "zfar": float("inf")}
    tree["cameras"] = [{"type": "perspective", "perspective": lens}]
    no_keys = {"input": np.zeros((0, 1), np.float32), "output": np.zeros((0, 3), np.float32)}
    channel = {"sampler": 0, "target": {"node": 0, "path": "scale"}}
    tree["animations"] = [{"samplers": [no_keys], "channels": [channel]}]
    tree["materials"] = [{"normalTexture": {"index": 7}}]
    tree["meshes"][-1]["primitives"][0]["material"] = 0
    (tmp_path / "out.glb").write_bytes(encode_glb(tree))
    assert tree_of(tmp_path / "out.glb")["extras"] == {"name": "kept"}
    assert validator_errors(tmp_path / "out.glb") == []


def test_saving_does_not_replace_the_input(tmp_path):
    path = saved(tmp_path, LANTERN)
    with pytest.raises(GlowkitError, match="would replace the input"):
        plainly_textured(path).save(path)


def test_an_old_metallic_map_goes_only_if_glowkit_wrote_it(tmp_path):
    plain = plainly_textured(lantern().save(tmp_path / "in.glb"))
    metal = replace(plain, metallic_roughness=np.ones((64, 64, 2), np.float32))
    out, side = tmp_path / "out.glb", tmp_path / "out.metallic_roughness.png"
    metal.save(out)
    written = side.read_bytes()
    plain.save(out)
    assert not side.exists()

    metal.save(out)
    side.write_bytes(edited := written + b"edited")
    plain.save(out)
    assert side.read_bytes() == edited

    # An artist's own GLB, beside the map that it holds.
    lantern().save(out)
    side.write_bytes(png(TEXTURES["packed"]))
    plain.save(out)
    assert side.exists()
