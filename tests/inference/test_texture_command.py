import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image
from support.gltf_builder import LANTERN, TEXTURES, png
from support.texturing_tools import saved, texels_of, tree_of
from typer.testing import CliRunner

import glowkit
from glowkit.cli.main import app
from glowkit.inference.outputs import checked_output
from glowkit.inference.settings import MaterialSettings, TextureSettings

QUICK = {"texture_size": 64, "steps": 2}


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "mesh.png").write_bytes(png(TEXTURES["glow"]))
    return saved(tmp_path, LANTERN), tmp_path / "mesh.png"


def run(*arguments):
    settings = [f"--set={key}={value}" for key, value in QUICK.items()]
    return CliRunner().invoke(app, ["texture", *settings, *map(str, arguments)])


def test_it_writes_a_valid_glb_with_its_maps(inputs, tiny_checkpoint, tmp_path, validator_errors):
    out = tmp_path / "new folder/lantern.v2.glb"
    result = run(*inputs, "--checkpoint", tiny_checkpoint, "--out", out, "--seed", 3)
    assert result.exit_code == 0, result.output
    assert sorted(path.name.removeprefix("lantern.v2.") for path in out.parent.iterdir()) == [
        "albedo.png",
        "emission.png",
        "glb",
        "preview.jpg",
    ]
    assert validator_errors(out) == []

    pipeline = glowkit.TexturePipeline.from_pretrained(tiny_checkpoint)
    same, other = (pipeline(*inputs, QUICK, seed=seed) for seed in (3, 4))
    assert same.save(tmp_path / "same.glb")[0].read_bytes() == out.read_bytes()
    assert not np.array_equal(same.albedo, other.albedo)
    tree = tree_of(out)
    (material,) = tree["materials"]
    strength = material["extensions"]["KHR_materials_emissive_strength"]["emissiveStrength"]
    assert strength == same.strength > 0
    assert material["extras"]["glowkit"]["seed"] == 3
    emission = texels_of(tree, material["emissiveTexture"])
    np.testing.assert_equal(emission, np.array(Image.open(out.with_suffix(".emission.png"))))
    np.testing.assert_allclose(emission / 255, same.emission, atol=1 / 255)


def test_a_paint_model_adds_metallic_and_roughness(inputs, tiny_checkpoint):
    """Paint differs from EmissionGen only in what its second material means."""
    from glowkit.models.emissiongen.predictor import EmissionGen

    model = EmissionGen.from_pretrained(tiny_checkpoint)
    pipeline = glowkit.TexturePipeline(model, replace(model, is_paint=True))
    textured = pipeline(*inputs, TextureSettings(**QUICK, strength=7))
    assert textured.metallic_roughness.shape == (64, 64, 2) and textured.strength == 7
    assert 0 <= textured.metallic_roughness.min() < textured.metallic_roughness.max() <= 1.001


def test_a_folder_of_jobs_goes_on_past_bad_ones(inputs, tiny_checkpoint, tmp_path):
    for name in ("more", ".trash"):
        (tmp_path / name).mkdir()
    for name in ("more/box.STL", ".trash/old.stl", "alone.ply", "twin.obj", "twin.ply"):
        trimesh.creation.box().export(tmp_path / name)
    (tmp_path / "empty.obj").touch()
    for name in ("more/box.png", "empty.png", "twin.png"):
        shutil.copy(inputs[1], tmp_path / name)
    out = tmp_path / "out"
    out.mkdir()
    shutil.copy(inputs[0], out)
    result = run(tmp_path, "--checkpoint", tiny_checkpoint, "--out", out)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "2 textured, 3 failed")
    assert sorted(out.rglob("*.glb")) == [out / "mesh.glb", out / "more/box.glb"]
    causes = ("has no PNG", "no triangles", "share a name")
    for line, cause in zip(result.stderr.splitlines(), causes, strict=True):
        assert cause in line


def test_the_function_gives_a_folders_job_the_same_glb_as_one_mesh(
    inputs, tiny_checkpoint, tmp_path
):
    (tmp_path / "alone.obj").touch()
    out, reported = tmp_path / "out", []
    jobs = glowkit.texture(
        tmp_path, None, tiny_checkpoint, out, QUICK, seed=2, on_job=reported.append
    )
    one = glowkit.texture(*inputs, tiny_checkpoint, out / "one.glb", QUICK, seed=2)
    alone, done = reported
    assert jobs == reported and "has no PNG" in alone.error
    assert (done.out, done.summary, done.error) == (out / "mesh.glb", one.summary, None)
    assert done.out.read_bytes() == (out / "one.glb").read_bytes()
    assert one.albedo.shape == (64, 64, 3)


def test_settings_of_another_command_are_refused(inputs, tmp_path):
    with pytest.raises(glowkit.GlowkitError, match="dict or TextureSettings, not MaterialSettings"):
        glowkit.texture(*inputs, tmp_path, tmp_path / "out.glb", MaterialSettings())


def test_settings_import_without_torch_or_embree():
    script = (
        "import sys, glowkit.inference.settings, glowkit.evaluation.settings; print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "embreex", "skimage", "trimesh"}.intersection(imported)


def test_a_folder_of_jobs_fails_if_every_job_does(inputs, tiny_checkpoint, tmp_path):
    inputs[0].write_bytes(b"")
    result = run(tmp_path, "--checkpoint", tiny_checkpoint, "--out", tmp_path / "out")
    assert (result.exit_code, result.stdout) == (1, "0 textured, 1 failed\n")


def test_a_tilde_that_no_shell_expanded_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert checked_output("~/lamp.glb", []) == tmp_path / "lamp.glb"
    assert checked_output("~lamp.glb", []).name == "~lamp.glb"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("mesh.glb mesh.png --out a.glb", "is not an EmissionGen checkpoint"),
        ("mesh.glb absent.png --out a.glb", "absent.png: No such file"),
        ("mesh.png mesh.glb --out a.glb", "is not a PNG"),
        ("mesh.glb mesh.png --out a.obj", "must be a .glb file"),
        ("mesh.glb mesh.png --out mesh.glb", "would replace the input"),
        ("mesh.glb mesh.png --out mesh.png/a.glb", "is not a folder"),
        ("mesh.glb mesh.png --out a.glb --set texture_size=9", "texture_size"),
        ("mesh.glb --out a.glb", "needs its picture"),
        ("mesh.glb mesh.png --out s3://bucket/a.glb", "not to a URL"),
        (". --out s3://bucket/out", "not to a URL"),
        (". --out .", "would replace the meshes"),
    ],
)
def test_a_mistake_gets_one_line_and_no_files(inputs, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = run(*arguments.split(), "--checkpoint", tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and cause in line
    assert set(tmp_path.iterdir()) == set(inputs)


def test_a_bad_mesh_is_refused_without_torch_blender_or_ray(inputs, tmp_path):
    (tmp_path / "nan.obj").write_text("v 0 0 0\nv 1 0 0\nv nan 1 0\nf 1 2 3\n")
    script = """
import atexit, sys
atexit.register(lambda: print(*{"torch", "bpy", "ray"}.intersection(sys.modules)))
import glowkit.__main__
"""
    arguments = ["texture", "nan.obj", "mesh.png", "--checkpoint", ".", "--out", "a.glb"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()) == (1, [])
    assert (
        done.stderr
        == "glowkit: cannot use the mesh nan.obj: 1 of its vertices are NaN or infinite\n"
    )


@pytest.mark.parametrize(
    "files",
    [
        {"lamp.gltf": '{"asset": {"version": "2.0"}, "images": [{"uri": "lamp.albedo.png"}]}'},
        {"lamp.obj": "mtllib lamp.mtl\n", "lamp.mtl": "newmtl a\nmap_Kd lamp.albedo.png\n"},
        {"lamp.ply": "ply\ncomment TextureFile lamp.albedo.png\nend_header\n"},
    ],
)
def test_a_meshs_own_texture_is_not_replaced(inputs, tmp_path, files):
    for name, text in (files | {"lamp.albedo.png": "the artist's"}).items():
        (tmp_path / name).write_text(text)
    mesh = tmp_path / next(iter(files))
    result = run(mesh, inputs[1], "--checkpoint", tmp_path, "--out", tmp_path / "lamp.glb")
    assert "would replace the input" in result.output
    assert (tmp_path / "lamp.albedo.png").read_text() == "the artist's"
