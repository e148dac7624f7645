"""The model commands see FBX, USD, DAE and .blend files as curation does."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.blender_bench import assert_same_maps
from support.gltf_builder import TEXTURES, png

import glowkit
from glowkit.assets.gltf.sampler import MaterialSampler, emissive_strength
from glowkit.core.errors import GlowkitError
from glowkit.core.limits import MeshLimits
from glowkit.evaluation.emission_benchmark import Appearance, predictions_in
from glowkit.inference.texturing.texture_pipeline import find_jobs
from glowkit.rendering.conversion import open_scene, reusing_blender

SMALL = {"texture_size": 64}


@pytest.fixture(scope="module", autouse=True)
def running():
    with reusing_blender() as running:
        yield running


@pytest.fixture
def fbx(exported, tmp_path):
    """A copy, with its textures, that a test may change."""
    shutil.copytree(exported / "textures", tmp_path / "in/textures")
    return shutil.copy(exported / "external.fbx", tmp_path / "in/lantern.fbx")


def differing_pixels(path, curated):
    seen = Appearance.of_file(path, curated)
    (view,) = curated.views.values()
    assert view.mask.any()
    errors = [
        getattr(seen, name)[0] - getattr(view, name) for name in ("mask", "albedo", "emission")
    ]
    return int((np.abs(np.dstack(errors)).max(axis=2) > 2.5 / 255).sum())


@pytest.mark.parametrize(
    "name",
    [
        *("external.fbx", "embedded.fbx", "rigged.fbx", "strong.fbx", "lantern.dae"),
        *("lantern.usd", "lantern.usda", "lantern.usdc", "lantern.usdz", "y-up.usda"),
        *("external.blend", "packed.blend", "linked.blend", "tiled.blend", "rigged.blend"),
        *("modifiers.blend", "hidden-objects.blend", "curve.blend", "scripts.blend"),
        *("vertex-instances.blend", "node-instances.blend"),
        *("diffuse.blend", "grouped.blend", "added_halves.blend", "mixed.blend"),
    ],
)
def test_shape_orientation_albedo_and_emission_are_those_of_curation(bench, exported, name):
    curated = bench.render(exported / name)
    assert differing_pixels(exported / name, curated) <= 2
    assert len(open_scene(exported / name).mesh.faces) == len(curated.faces)
    assert not (exported / "script-ran").exists()


def test_a_mask_on_an_emission_shader_is_baked(bench, exported, caplog):
    curated = bench.render(exported / "masked.blend")
    seen = Appearance.of_file(exported / "masked.blend", curated)
    # Baking softens the mask's hard edge by a texel.
    np.testing.assert_allclose(seen.emission[0], curated.views["front_right"].emission, atol=0.25)
    assert seen.emission.max(axis=(0, 1, 2)).tolist() == [0, 1, 0]
    open_scene(exported / "masked.blend", side_materials=True)
    assert "shader nodes of shell, so they were baked" in caplog.text


def test_a_colour_texture_that_is_not_srgb_is_baked(bench, exported):
    curated = bench.render(exported / "linear.blend")
    seen = Appearance.of_file(exported / "linear.blend", curated)
    assert np.abs(seen.albedo[0] - curated.views["front_right"].albedo).mean() < 0.002


@pytest.mark.parametrize(
    ("name", "strength"), [("strong.fbx", 2.5), ("strong.blend", 2.5), ("masked.blend", 5)]
)
def test_emission_keeps_its_strength(exported, name, strength):
    assert emissive_strength(open_scene(exported / name)) == pytest.approx(strength)


@pytest.mark.parametrize("name", ["rigged.fbx", "rigged.blend"])
def test_names_hierarchy_rig_and_animation_are_kept(exported, name):
    tree = open_scene(exported / name).tree
    nodes = {node["name"]: node for node in tree["nodes"]}
    children = {tree["nodes"][index]["name"] for index in nodes["Armature"]["children"]}
    assert children == {"Lantern", "Bone"}
    (joint,) = tree["skins"][nodes["Lantern"]["skin"]]["joints"]
    (animation,) = tree["animations"]
    (turn,) = (
        animation["samplers"][channel["sampler"]]["output"]
        for channel in animation["channels"]
        if channel["target"] == {"node": joint, "path": "rotation"}
    )
    # The bone swings from (1, 0.5, 0, 0) to (1, -0.5, 0, 0).
    assert abs(turn[0] @ turn[-1]) == pytest.approx(0.75 / 1.25, abs=1e-3)


def test_names_need_not_be_utf8(fbx):
    fbx.write_bytes(
        fbx.read_bytes().replace(b"shell", b"sh\xe9ll").replace(b"Mesh_0", b"M\xe9sh_0")
    )
    scene = open_scene(fbx, side_materials=True)
    assert len(scene.mesh.faces) == 36
    assert scene.tree["materials"][0]["name"].startswith("sh")


def test_a_missing_texture_is_refused_only_where_materials_are_used(fbx):
    (fbx.parent / "textures/glow.png").unlink()
    with pytest.raises(GlowkitError, match=r"lantern\.fbx: missing or damaged textures: glow\.png"):
        open_scene(fbx, side_materials=True)
    assert MaterialSampler.emission(open_scene(fbx)).peak_light == 0


def test_a_texture_outside_the_meshs_folder_stays_out_of_the_glb(fbx, tmp_path):
    glow = fbx.parent / "textures/glow.png"
    glow.symlink_to(glow.rename(tmp_path / "private.png"))
    assert MaterialSampler.emission(open_scene(fbx)).peak_light == 0


@pytest.mark.parametrize(
    ("name", "limits", "cause"),
    [
        ("lantern.mtl", {}, "must be GLB.* FBX"),
        ("absent.fbx", {}, "no such file"),
        ("external.fbx", {"file_bytes": 100}, "limits.file_bytes"),
        ("external.fbx", {"triangles": 35}, "limits.triangles"),
        ("import-node.blend", {}, "no triangles"),
    ],
)
def test_refusals_name_the_users_file(exported, name, limits, cause):
    with pytest.raises(GlowkitError, match=f"^cannot use the mesh {exported / name}: .*{cause}"):
        open_scene(exported / name, MeshLimits(**limits))


def test_one_blender_serves_many_files_and_survives_a_bad_one(exported, running, tmp_path):
    open_scene(exported / "external.fbx")
    pids = [blender.pid for blender in running.values()]
    (tmp_path / "cut.fbx").write_bytes((exported / "external.fbx").read_bytes()[:900])
    with pytest.raises(GlowkitError, match=r"cannot use the mesh .*cut\.fbx"):
        open_scene(tmp_path / "cut.fbx")
    open_scene(exported / "lantern.dae")
    assert pids[0] and [blender.pid for blender in running.values()] == pids


def test_without_blender_one_line_says_what_to_install(fbx, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bpy", None)
    message = r"^reading .*lantern\.fbx needs Blender: install glowkit with its `curate` extra"
    with pytest.raises(GlowkitError, match=message):
        glowkit.materials(fbx, "no checkpoint", tmp_path / "out.glb")
    with pytest.raises(GlowkitError, match=message):
        predictions_in(fbx.parent, {"lantern"})


def test_other_formats_import_nothing_of_blender(exported):
    script = f"""
import sys; from pathlib import Path
sys.modules.update(bpy=None, psutil=None)
from glowkit.inference.texturing.texture_pipeline import find_jobs
from glowkit.rendering.conversion import open_scene
assert len(open_scene(Path({str(exported / "lantern.glb")!r})).mesh.faces) == 36
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_materials_keeps_the_look_and_the_credit(bench, plain, exported, mio_segmenter, tmp_path):
    out = tmp_path / "out.glb"
    glowkit.materials(exported / "credited.fbx", mio_segmenter, out, SMALL)
    render = bench.render(out)
    assert_same_maps(render, plain[1], ("mask", "albedo", "emission", "position"))
    assert open_scene(out).tree["asset"]["extras"] == {"title": "Lantern", "author": "Ann"}


def test_texture_takes_a_file_or_a_folder_and_replaces_no_texture(
    fbx, exported, tiny_checkpoint, tmp_path
):
    picture = fbx.with_suffix(".png")
    picture.write_bytes(png(TEXTURES["colour"]))
    glowkit.texture(fbx, picture, tiny_checkpoint, tmp_path / "one.glb", SMALL)
    written = open_scene(tmp_path / "one.glb").mesh.triangles
    np.testing.assert_allclose(written, open_scene(fbx).mesh.triangles, atol=1e-6)

    (job,) = glowkit.texture(fbx.parent, None, tiny_checkpoint, tmp_path / "all", SMALL)
    assert job.out.read_bytes() == (tmp_path / "one.glb").read_bytes()
    glb = shutil.copy(exported / "lantern.glb", fbx.with_suffix(".glb"))
    assert [job.meshes for job in find_jobs(fbx.parent, tmp_path / "all")] == [[glb]]

    (tmp_path / "clash.albedo.png").symlink_to(fbx.parent / "textures/colour.png")
    with pytest.raises(GlowkitError, match="would replace the input"):
        glowkit.texture(fbx, picture, "no checkpoint", tmp_path / "clash.glb", SMALL)


def test_predictions_may_have_any_format_but_only_one_each(tmp_path):
    for name in ("a.FBX", "b.obj", "b.mtl", "c.glb", "c.usdz"):
        (tmp_path / name).touch()
    assert predictions_in(tmp_path, {"a", "b"}) == {
        "a": tmp_path / "a.FBX",
        "b": tmp_path / "b.obj",
    }
    with pytest.raises(GlowkitError, match=r"c\.glb and .*c\.usdz"):
        predictions_in(tmp_path, {"c"})
