import json
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image
from support.gltf_builder import BODY, LANTERN, TEXTURES, Gltf, lantern, png, quad
from support.texturing_tools import RedIsMetal, texels_of, tree_of
from typer.testing import CliRunner

import glowkit
from glowkit.assets.gltf.sampler import MaterialSampler, Texture
from glowkit.assets.load import load_scene
from glowkit.cli.main import app
from glowkit.geometry.surface import Surface
from glowkit.inference.settings import MaterialSettings
from glowkit.manifests.labels import MIO

QUICK = MaterialSettings(texture_size=128)
RED, BLUE = (1, 0, 0), (0, 0, 1)
HALVES = np.repeat([[RED, BLUE]], 32, axis=1).repeat(4, axis=0)
SHEET = quad((0, 0, 0), (1, 0, 0), (0, 1, 0))
SHEET = SHEET._replace(uv=(SHEET.uv - 0.1) / 0.8)


def with_texture(uv, **use):
    gltf = Gltf()
    material = gltf.material({"baseColorTexture": gltf.texture(HALVES) | use})
    for side in (-1.0, 1.0):
        moved = SHEET._replace(uv=uv)
        gltf.place(moved, material, translation=[side, 0, 0], scale=[side, 1, 1])
    return gltf


def mirrored(folder):
    return with_texture(SHEET.uv).save(folder / "in.glb")


def tiled(folder):
    gltf = with_texture(SHEET.uv, extensions={"KHR_texture_transform": {"scale": [2, 3]}})
    return gltf.save(folder / "in.gltf")


def plain_colours(folder):
    gltf = Gltf()
    older = {
        "KHR_materials_pbrSpecularGlossiness": {
            "diffuseFactor": [0, 0, 0, 1],
            "specularFactor": RED,
        }
    }
    unlit = gltf.material({"baseColorFactor": [*BLUE, 1]}, extensions={"KHR_materials_unlit": {}})
    for side, material in ((-1.1, gltf.material(extensions=older)), (1.1, unlit)):
        gltf.place(SHEET, material, translation=[side, 0, 0])
    for mesh in gltf.json["meshes"]:
        del mesh["primitives"][0]["attributes"]["TEXCOORD_0"]
    return gltf.save(folder / "in.glb")


def vertex_colours(name):
    def write(folder):
        sheets = [
            trimesh.Trimesh(
                SHEET.vertices + np.array([x, 0, 0]), SHEET.faces, vertex_colors=[c] * 4
            )
            for x, c in ((-1.1, (255, 0, 0, 255)), (1.1, (0, 0, 255, 255)))
        ]
        trimesh.util.concatenate(sheets).export(folder / name)
        return folder / name

    return write


def obj_with_library(folder):
    Image.fromarray(np.uint8(HALVES * 255)).save(folder / "Old Paint.tga")
    (folder / "in.mtl").write_text("newmtl a b\nKd 0 0 0\nmap_Kd -s 2 1 1 C:\\art\\old paint.TGA\n")
    corners = "".join(f"v {x} {y} 0\nvt {x} {y}\n" for x, y in ((0, 0), (1, 0), (1, 1), (0, 1)))
    (folder / "in.obj").write_text(f"mtllib in.mtl\n{corners}usemtl a b\nf 1/1 2/2 3/3 4/4\n")
    return folder / "in.obj"


def ply_with_texture(folder):
    (folder / "skin.png").write_bytes(png(HALVES))
    header = ["ply", "format ascii 1.0", "comment TextureFile skin.png", "element vertex 4"]
    header += [f"property float {name}" for name in "xyzst"]
    header += ["element face 1", "property list uchar int vertex_indices", "end_header"]
    rows = ["0 0 0 0 0", "1 0 0 1 0", "1 1 0 1 1", "0 1 0 0 1", "4 0 1 2 3"]
    (folder / "in.ply").write_text("\n".join(header + rows))
    return folder / "in.ply"


def looks_of(path):
    scene = load_scene(path)
    points = Surface.frame(scene.mesh, whole_scene=True).scatter(2000)
    return MaterialSampler.base_colour(scene).at(*points), MaterialSampler.metallic_roughness(
        scene
    ).at(*points)


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--set=texture_size=64"])


@pytest.mark.parametrize(
    "write",
    [mirrored, tiled, plain_colours, obj_with_library, ply_with_texture]
    + [vertex_colours(f"in.{kind}") for kind in ("glb", "obj", "ply")],
)
def test_red_becomes_metal_however_it_is_stored(write, tmp_path, validator_errors):
    out = glowkit.MaterialPipeline(RedIsMetal())(write(tmp_path), QUICK).save(tmp_path / "o.glb")[0]
    colour, values = looks_of(out)
    is_red = colour[:, 0] > colour[:, 2]
    assert is_red.mean() == pytest.approx(0.5, abs=0.05)
    expected = np.where(is_red[:, None], [62.71 / 255, 1], [195.44 / 255, 0])
    assert np.isclose(values[:, 1:3], expected, atol=0.005).all(axis=1).mean() > 0.97
    assert not any(material.get("extensions") for material in tree_of(out)["materials"])
    assert validator_errors(out) == []


def cut_out(alpha):
    gltf = Gltf()
    texels = np.dstack([np.tile(RED, (4, 64, 1)), alpha])
    gltf.place(SHEET, gltf.material({"baseColorTexture": gltf.texture(texels)}, alphaMode="MASK"))
    return gltf


def test_a_cut_out_does_not_take_the_class_of_what_shows_through_it(tmp_path):
    gltf = cut_out(np.tile(np.arange(64) >= 48, (4, 1)))
    gltf.place(SHEET, gltf.material({"baseColorFactor": [*BLUE, 1]}), translation=[0, 0, -0.2])
    segmented = glowkit.MaterialPipeline(RedIsMetal())(gltf.save(tmp_path / "in.glb"), QUICK)
    expected = np.where(segmented.prepared.atlas.faces < 2, MIO.label("metal"), MIO.label("wood"))
    assert (segmented.classes + 1 == expected).mean() > 0.99


def test_a_wholly_transparent_asset_is_refused(tmp_path):
    path = cut_out(np.zeros((4, 64))).save(tmp_path / "in.glb")
    with pytest.raises(glowkit.GlowkitError, match="wholly transparent"):
        glowkit.MaterialPipeline(RedIsMetal())(path, QUICK)


@pytest.mark.parametrize(
    ("wrap", "columns"), [(10497, [3, 0, 0, 3]), (33648, [0, 0, 3, 0]), (33071, [0, 0, 3, 3])]
)
def test_textures_repeat_mirror_and_clamp(wrap, columns):
    texture = Texture(np.arange(4, dtype=np.uint8).repeat(4).reshape(1, 4, 4), (wrap, wrap))
    uv = np.column_stack([[-0.1, 0.1, 1.1, 1.9], np.zeros(4)])
    assert texture.at(uv)[:, 0].tolist() == columns


@pytest.mark.parametrize("name", ["animated-rat/scene.gltf", "wall-computer-console/table.glb"])
def test_all_else_in_a_real_asset_is_kept(shared, name, tmp_path, validator_errors):
    source, out = shared / "assets" / name, tmp_path / "out.glb"
    glowkit.MaterialPipeline(RedIsMetal())(source, QUICK).save(out)
    old, new = load_scene(source), load_scene(out)
    assert len(tree_of(out)["materials"]) == len(tree_of(source)["materials"])
    for kind in ("skins", "animations", "nodes"):
        assert len(old.tree.get(kind, [])) == len(new.tree.get(kind, []))
    for before, after in zip(old.primitives, new.primitives, strict=True):
        for key in {"POSITION", "TEXCOORD_0", "JOINTS_0"} & set(before["attributes"]):
            np.testing.assert_equal(
                *(it["attributes"][key][it["indices"]] for it in (before, after))
            )
        kept = new.material_of(after)
        for key, value in old.material_of(before).items():
            if key.endswith("Texture"):
                np.testing.assert_equal(texels_of(new.tree, kept[key]), texels_of(old.tree, value))
            elif key not in ("pbrMetallicRoughness", "extensions"):
                assert kept[key] == value
        assert set(kept.get("extensions", {})) == set(old.material_of(before).get("extensions", {}))
    np.testing.assert_allclose(looks_of(out)[0], looks_of(source)[0], atol=1e-5)
    assert validator_errors(out) == []


def test_the_command_writes_a_map_labels_and_a_legend(mio_segmenter, tmp_path, validator_errors):
    source, out = lantern().save(tmp_path / "in.glb"), tmp_path / "new/lantern.glb"
    result = run(
        "materials", source, "--checkpoint", mio_segmenter, "--out", out, "--metaclass=car"
    )
    assert result.exit_code == 0, result.output
    endings = {path.name.removeprefix("lantern.") for path in out.parent.iterdir()}
    assert endings == {"glb", "labels.png", "legend.json", "metallic_roughness.png", "preview.jpg"}
    assert validator_errors(out) == []
    tree, labels = tree_of(out), Image.open(out.with_suffix(".labels.png"))
    texels = texels_of(
        tree, tree["materials"][0]["pbrMetallicRoughness"]["metallicRoughnessTexture"]
    )
    legend = json.loads(out.with_suffix(".legend.json").read_text())["classes"]
    assert sum(entry["share"] for entry in legend) == pytest.approx(1, abs=1e-3)
    for entry in legend:
        assert entry["name"] in MIO.metaclasses["car"]
        here = np.array(labels) == entry["label"]
        assert np.array(labels.convert("RGB"))[here][0].tobytes().hex() == entry["colour"][1:]
        assert np.allclose(
            texels[here] / 255, [1, entry["roughness"], entry["metallic"]], atol=0.003
        )

    result = run(
        "materials", source, "--checkpoint", mio_segmenter, "--out", out, "--metaclass=cat"
    )
    assert result.exit_code == 1 and "must be one of car, furniture" in result.stderr


def test_the_function_takes_its_settings_as_a_dict(mio_segmenter, tmp_path):
    source, out = lantern().save(tmp_path / "in.glb"), tmp_path / "out.glb"
    segmented = glowkit.materials(source, mio_segmenter, out, {"texture_size": 80})
    assert segmented.labels.shape == Image.open(out.with_suffix(".labels.png")).size == (80, 80)


def test_texture_takes_metallic_and_roughness_from_a_segmenter(
    tiny_checkpoint, mio_segmenter, tmp_path, validator_errors
):
    (picture := tmp_path / "glow.png").write_bytes(png(TEXTURES["glow"]))
    arguments = ["texture", lantern(LANTERN).save(tmp_path / "in.glb"), picture]
    arguments += ["--checkpoint", tiny_checkpoint, "--materials", mio_segmenter]
    arguments += ["--out", out := tmp_path / "out.glb", "--set=materials.metaclass=plant"]
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    found = looks_of(out)[1][:, None, [2, 1]]
    assert np.abs(found - MIO.values[MIO.allowed("plant")]).max(axis=2).min(axis=1).max() < 0.003
    assert validator_errors(out) == []
    assert "choose one" in run(*arguments, "--paint=paint").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("good.glb --out a.glb", "is not a material segmenter's checkpoint"),
        ("good.glb --out good.glb", "would replace the input"),
        ("good.glb --out a.glb --set limits.triangles=5", "limits.triangles"),
        ("linked.glb --out b.glb", "would replace the input"),
        ("lost.glb --out a.glb", "texture 'lost.png' is not in the asset's folder"),
        ("broken.glb --out a.glb", "is not a PNG"),
        ("in.obj --out a.glb", ".mtl file is not in its folder"),
    ],
)
def test_a_mistake_gets_one_line_and_no_files(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.labels.png").write_bytes(png(HALVES))
    textures = {"good": HALVES, "lost": "lost.png", "broken": b"text", "linked": "b.labels.png"}
    for name, texture in textures.items():
        gltf = Gltf()
        gltf.place(BODY, gltf.material({"baseColorTexture": gltf.texture(texture)}))
        gltf.save(tmp_path / f"{name}.glb")
    obj_with_library(tmp_path).with_suffix(".mtl").unlink()
    inputs = set(tmp_path.iterdir())
    result = run("materials", *arguments.split(), "--checkpoint", tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and cause in line
    assert set(tmp_path.iterdir()) == inputs


def test_export_and_the_pipeline_import_neither_torch_blender_nor_ray():
    script = "import sys, glowkit; glowkit.materials, glowkit.export; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "bpy", "ray"}.intersection(imported)
