"""One glowing asset, saved in every way, gives one outline and one set of maps."""

import codecs
import os
import re
import shutil
import zipfile
from pathlib import Path

import meshoptimizer
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.blender_bench import MAPS, assert_same_asset, assert_same_maps
from support.gltf_builder import LANTERN, TEXTURES, Gltf, box, lantern, png

from glowkit.assets.summary import Credit

KTX2_MAGIC = b"\xabKTX 20\xbb\r\n\x1a\n"


def meshopt():
    gltf = lantern()
    gltf.require("EXT_meshopt_compression")
    gltf.add("buffers", byteLength=9999, extensions={"EXT_meshopt_compression": {"fallback": True}})
    for accessor in gltf.json["accessors"]:
        view = gltf.json["bufferViews"][accessor["bufferView"]]
        data = gltf.binary[view["byteOffset"] :][: view["byteLength"]]
        count = accessor["count"]
        compression = {"count": count, "byteStride": len(data) // count, "mode": "ATTRIBUTES"}
        if accessor["type"] == "SCALAR":
            compression["mode"] = "TRIANGLES"
            encoded = meshoptimizer.encode_index_buffer(np.frombuffer(data, "u2").astype("u4"))
        else:
            encoded = meshoptimizer.encode_vertex_buffer(
                np.frombuffer(data, "f4").reshape(count, -1)
            )
        compression |= gltf.append(encoded)
        view.update(buffer=1, extensions={"EXT_meshopt_compression": compression})
    return gltf


def webp():
    gltf = lantern(glow=png(TEXTURES["glow"], "WEBP"))
    gltf.require("EXT_texture_webp")
    gltf.json["images"][-1]["mimeType"] = "image/webp"
    texture = gltf.json["textures"][-1]
    texture["extensions"] = {"EXT_texture_webp": {"source": texture.pop("source")}}
    return gltf


def ktx2_with_fallback():
    gltf = lantern()
    gltf.json["extensionsUsed"] = ["KHR_texture_basisu"]
    source = gltf.image(KTX2_MAGIC + bytes(80), "image/ktx2")
    gltf.json["textures"][-1]["extensions"] = {"KHR_texture_basisu": {"source": source}}
    return gltf


def ktx2_required_with_fallback():
    gltf = ktx2_with_fallback()
    gltf.require("KHR_texture_basisu")
    return gltf


def quantised():
    gltf = Gltf()
    gltf.require("KHR_mesh_quantization")

    def padded(values, dtype, **fields):
        index = gltf.accessor(
            np.rint(np.pad(values, [(0, 0), (0, 1)])), dtype, type="VEC3", **fields
        )
        gltf.json["bufferViews"][-1]["byteStride"] = 4 * np.dtype(dtype).itemsize
        return index

    attributes = {
        "POSITION": padded(LANTERN.vertices * 30_000, "i2"),
        "NORMAL": padded(LANTERN.normals * 127, "i1", normalized=True),
        "TEXCOORD_0": gltf.accessor(np.rint(LANTERN.uv * 65535), "u2", normalized=True),
    }
    gltf.root(mesh=gltf.mesh(LANTERN, gltf.glowing_material(), **attributes), scale=[1e-4] * 3)
    return gltf


def skinned():
    """Stored squashed, and stretched back by its joint."""
    gltf = Gltf()
    count = len(LANTERN.vertices)
    mesh = gltf.mesh(
        LANTERN.moved(np.diag([1, 0.5, 1, 1])),
        gltf.glowing_material(),
        JOINTS_0=gltf.accessor([[0] * 4] * count, "u1"),
        WEIGHTS_0=gltf.accessor([[1, 0, 0, 0]] * count),
    )
    joint = gltf.root(scale=[1, 2, 1])
    binding = gltf.accessor([np.eye(4)])
    gltf.root(mesh=mesh, skin=gltf.add("skins", joints=[joint], inverseBindMatrices=binding))
    return gltf


def morphed():
    gltf = lantern(LANTERN._replace(vertices=LANTERN.vertices * [1, 0.5, 1]))
    mesh = gltf.json["meshes"][0]
    mesh["primitives"][0]["targets"] = [{"POSITION": gltf.accessor(LANTERN.vertices * [0, 1, 0])}]
    mesh["weights"] = [0.5]
    return gltf


def animated():
    gltf = lantern()
    sampler = {"input": gltf.accessor([0, 1]), "output": gltf.accessor([[0, 0, 0], [1, 1, 1]])}
    channel = {"sampler": 0, "target": {"node": 0, "path": "scale"}}
    gltf.add("animations", samplers=[sampler], channels=[channel])
    return gltf


def instanced():
    gltf = Gltf()
    gltf.require("EXT_mesh_gpu_instancing")
    boxes = LANTERN.vertices.reshape(3, 24, 3)
    sides = boxes.reshape(3, 3, 2, 4, 3).mean(axis=3)[:, :, 0]
    axes = 2 * (sides - boxes.mean(axis=1, keepdims=True))
    scales = np.linalg.norm(axes, axis=2)
    turns = Rotation.from_matrix(np.swapaxes(axes / scales[..., None], 1, 2))
    attributes = {
        "TRANSLATION": gltf.accessor(boxes.mean(axis=1)),
        "ROTATION": gltf.accessor(turns.as_quat()),
        "SCALE": gltf.accessor(scales),
    }
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    gltf.place(box((1, 1, 1)), gltf.glowing_material(), extensions=extensions)
    return gltf


@pytest.mark.parametrize(
    "build",
    [
        meshopt,
        webp,
        ktx2_with_fallback,
        ktx2_required_with_fallback,
        quantised,
        skinned,
        morphed,
        animated,
        instanced,
    ],
)
def test_gltf_encodings(bench, plain, tmp_path, build):
    assert_same_asset(bench.examine(build().save(tmp_path / "lantern.glb")), plain)


def test_gltf_with_side_files(bench, plain, tmp_path):
    (tmp_path / "Glów Map.PNG").write_bytes(png(TEXTURES["glow"]))
    path = lantern(glow="gl%C3%B3w%20map.png").save(tmp_path / "lantern.gltf")
    assert_same_asset(bench.examine(path), plain)


@pytest.mark.parametrize("declared", [True, False])
def test_ktx2_alone_is_unsupported(bench, tmp_path, declared):
    gltf = ktx2_required_with_fallback() if declared else ktx2_with_fallback()
    del gltf.json["textures"][-1]["source"]
    error = bench.failure(gltf.save(tmp_path / "lantern.glb"))
    assert error.reason == "unsupported_format"
    assert "KTX2" in error.detail


@pytest.mark.parametrize(
    "name",
    [
        "draco.glb",
        "lantern.obj",
        "external.fbx",
        "lantern.usd",
        "lantern.usda",
        "y-up.usda",
        "external.blend",
        "grouped.blend",
        "added.blend",
        "added_halves.blend",
        "mixed.blend",
        "modifiers.blend",
        "collection-instance.blend",
        "linked.blend",
        "hidden-objects.blend",
        "edit-mode.blend",
        "tiled.blend",
    ],
)
def test_exported_formats(bench, plain, exported, name):
    assert_same_asset(bench.examine(exported / name), plain)


@pytest.mark.parametrize("name", ["embedded.fbx", "lantern.usdz", "packed.blend"])
def test_self_contained_formats(bench, plain, exported, tmp_path, name):
    shutil.copy(exported / name, tmp_path)
    assert_same_asset(bench.examine(tmp_path / name), plain)


@pytest.mark.parametrize(
    "name", ["lantern.dae", "lantern.ply", "text.ply", "lantern.stl", "text.stl"]
)
def test_formats_without_pbr_materials_keep_their_shape(bench, plain, exported, name):
    inspection, render = bench.examine(exported / name)
    assert inspection.summary.triangle_count == len(LANTERN.faces)
    assert inspection.summary.vertex_count == len(LANTERN.vertices)
    assert len(inspection.summary.materials) == name.endswith(".dae")
    assert_same_maps(render, plain[1], ("mask", "normal", "position"))


def test_collada_keeps_its_colour_and_emission(bench, plain, exported, tmp_path):
    shutil.copytree(exported / "textures", tmp_path / "textures")
    text = (exported / "lantern.dae").read_text()
    # Blender exports no emission texture, so one is patterned on the base colour's.
    for pattern in ("<newparam.*</newparam>", "<image .*</image>"):
        declared = re.search(pattern, text, re.DOTALL)[0]
        text = text.replace(declared, declared + declared.replace("colour", "glow"))
    texture = '<texture texture="glow_png-sampler" texcoord="UVMap"/>'
    (tmp_path / "lantern.dae").write_text(re.sub('<color sid="emission">.*', texture, text))
    assert_same_maps(bench.render(tmp_path / "lantern.dae"), plain[1], ("albedo", "emission"))


def test_a_texture_that_masks_an_emission_shader_is_an_emission_map(bench, plain, exported):
    inspection, render = bench.examine(exported / "masked.blend")
    (material,) = inspection.summary.materials
    assert material.has_emission_map
    assert material.emission_peak == pytest.approx(5)
    emission, patch = (each.views["front_right"].emission for each in (render, plain[1]))
    assert (emission[patch[..., 0] == 1] == [0, 1, 0]).all()
    assert not emission[patch[..., 0] == 0].any()


def test_curves_become_meshes(bench, exported):
    inspection, render = bench.examine(exported / "curve.blend")
    assert {material.name for material in inspection.summary.materials} == {"shell", "tube"}
    assert render.transform[0, 0] == pytest.approx(0.575 / 2.1, rel=0.02)
    assert render.asset["material_names"].index("tube") in render.views["front_right"].material_id


def test_scripts_and_drivers_do_not_run(bench, plain, exported):
    assert_same_asset(bench.examine(exported / "scripts.blend"), plain)
    assert not (exported / "script-ran").exists()


OBJ_LIBRARIES = {
    "backslashes and letter case": """
        map_Kd Art Work\\COLOUR.png
        map_ke art work\\glow.PNG
        MAP_PM .\\art work\\metallic.png
        map_Pr "art work\\roughness.png"
    """,
    "absolute Windows paths": """
        map_Kd C:\\Users\\artist\\lantern\\art work\\colour.png
        map_Ke C:/Users/artist/lantern/art work/glow.png
        map_Pm D:\\art work\\metallic.png
        map_Pr \\\\server\\art work\\roughness.png
    """,
    "options": """
        map_Kd -s 1 1 1 -o 0 0 0 art work/colour.png
        map_Ke -clamp on -mm 0 1 -s 1 1 art work/glow.png
        map_Pm -imfchan b art work/packed.png
        map_Pr -blendu off -imfchan g -boost 1e0 art work/packed.png
    """,
}


@pytest.mark.parametrize(
    ("style", "line_end"), list(zip(OBJ_LIBRARIES, ["\r\n", "\n", "\r"], strict=True))
)
def test_obj_as_other_systems_write_it(bench, plain, exported, tmp_path, style, line_end):
    shutil.copytree(exported / "textures", tmp_path / "art work")
    geometry = (exported / "lantern.obj").read_text().partition("lantern.mtl")[2]
    files = {
        "my lantern.obj": "mtllib .\\My Materials.MTL" + geometry,
        "my materials.mtl": "newmtl shell" + OBJ_LIBRARIES[style],
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", line_end).encode())
    assert_same_asset(bench.examine(tmp_path / "my lantern.obj"), plain)


@pytest.mark.parametrize("name", ["external.fbx", "lantern.usda", "lantern.dae", "external.blend"])
def test_textures_are_found_after_a_move_to_another_system(bench, plain, exported, tmp_path, name):
    shutil.copy(exported / name, tmp_path)
    (tmp_path / "Textures").mkdir()
    for texture in (exported / "textures").iterdir():
        shutil.copy(texture, tmp_path / "Textures" / texture.name.upper())
    inspection, render = bench.examine(tmp_path / name)
    assert inspection.missing_textures == ()
    assert_same_maps(render, plain[1], ("albedo",))


def test_usd_layers_are_composed(bench, plain, exported, tmp_path):
    shutil.copytree(exported / "textures", tmp_path / "parts" / "textures")
    shutil.copy(exported / "lantern.usdc", tmp_path / "parts")
    shutil.copy(exported / "lantern.usdz", tmp_path / "parts")
    for layer in ("lantern.usdc", "lantern.usdz"):
        (tmp_path / "main.usda").write_text(
            f'#usda 1.0\n(upAxis = "Z")\ndef "lantern" (references = @parts/{layer}@) {{}}\n'
        )
        assert_same_asset(bench.examine(tmp_path / "main.usda"), plain)


def test_a_usd_texture_inside_a_neighbouring_package(bench, plain, exported, tmp_path):
    shutil.copy(exported / "lantern.usdz", tmp_path)
    with zipfile.ZipFile(tmp_path / "lantern.usdz") as package:
        packed = {Path(name).name: name for name in package.namelist()}
    text = (exported / "lantern.usda").read_text()
    text = re.sub("@textures/(.*)@", lambda path: f"@lantern.usdz[{packed[path[1]]}]@", text)
    (tmp_path / "main.usda").write_text(text)
    assert_same_asset(bench.examine(tmp_path / "main.usda"), plain)


def _credited_usd(content):
    notes = b'customLayerData = {string title = "Lantern"\nstring author = "Ann"\n'
    return content.replace(b"(", b"(\n" + notes + b'string copyright = "CC0"}', 1)


def _credited_collada(content):
    notes = b"<title>Lantern</title><contributor><author>Ann</author><copyright>CC0</copyright>"
    return re.sub(rb"<contributor>\s*<author>.*</author>", notes, content)


@pytest.mark.parametrize(
    ("name", "edit"), [("lantern.usda", _credited_usd), ("lantern.dae", _credited_collada)]
)
def test_credit_comes_from_the_file(bench, exported, tmp_path, name, edit):
    (tmp_path / name).write_bytes(edit((exported / name).read_bytes()))
    credit = bench.inspect(tmp_path / name).credit
    assert credit == Credit(title="Lantern", author="Ann", license="CC0")


TEXT_FBX = """; FBX 7.4.0 project file
FBXHeaderExtension: {
    FBXVersion: 7400
    SceneInfo: "SceneInfo::GlobalInfo", "UserData" {
        MetaData: {
            Title: "Lantern"
            Author: "Ann"
        }
    }
}
Objects: {
    Geometry: 1, "Geometry::", "Mesh" {
        Vertices: *9 { a: 0,0,0,1,0,0,0,1,0 }
        PolygonVertexIndex: *3 { a: 0,1,-3 }
    }
    Model: 2, "Model::triangle", "Mesh" {
    }
}
Connections: {
    C: "OO",2,0
    C: "OO",1,2
}
"""


def test_fbx_credit(bench, exported, tmp_path):
    (tmp_path / "text.fbx").write_text(TEXT_FBX)
    assert bench.inspect(tmp_path / "text.fbx").credit == Credit(title="Lantern", author="Ann")
    assert bench.inspect(exported / "credited.fbx").credit == Credit(title="Lantern", author="Ann")
    assert bench.inspect(exported / "external.fbx").credit == Credit()


@pytest.mark.parametrize("name", ["lantern.obj", "external.fbx", "external.blend", "lantern.glb"])
def test_names_that_are_not_utf8(bench, plain, exported, tmp_path, name):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    shutil.copytree(exported / "textures", folder / "textures")
    (folder / "textures" / "glow.png").rename(folder / "textures" / os.fsdecode(b"gl\xf6w.png"))
    for each in (name, "lantern.mtl"):
        content = (exported / each).read_bytes().replace(b"glow.png", b"gl\xf6w.png")
        (folder / each).write_bytes(content.replace(b"shell", b"sh\xe9ll"))
    path = (folder / name).rename(folder / os.fsdecode(b"\xe9" + name.encode()))
    inspection, render = bench.examine(path)
    assert re.fullmatch("sh.*ll", inspection.summary.materials[0].name)
    assert type(inspection).model_validate_json(inspection.model_dump_json()) == inspection
    assert_same_maps(render, plain[1])


@pytest.mark.parametrize("name", ["lantern.usda", "lantern.usdz", "lantern.dae", "lantern.ply"])
def test_a_path_that_is_not_utf8(bench, exported, tmp_path, name):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    shutil.copytree(exported / "textures", folder / "textures")
    path = folder / os.fsdecode(b"\xe9" + name.encode())
    shutil.copy(exported / name, path)
    inspection = bench.inspect(path)
    assert (inspection.summary.triangle_count, inspection.missing_textures) == (36, ())


def test_gltf_names_that_are_not_unicode(bench, plain, tmp_path):
    gltf = lantern(name="shell \ud800")
    for item in gltf.json["meshes"] + gltf.json["images"]:
        item["name"] = "\ud800"
    inspection, render = bench.examine(gltf.save(tmp_path / "lantern.glb"))
    assert type(inspection).model_validate_json(inspection.model_dump_json()) == inspection
    assert_same_maps(render, plain[1])


def test_results_do_not_depend_on_what_was_loaded_before(bench, exported, tmp_path):
    def render():
        return bench.render(exported / "lantern.glb", lights=("environment",), samples=2)

    first = render()
    bench.render(exported / "lamp-and-camera.blend", ("top",), ("point",), resolution=40)
    bench.inspect(exported / "lantern.usdz")
    (tmp_path / "cut.blend").write_bytes((exported / "packed.blend").read_bytes()[:999])
    bench.failure(tmp_path / "cut.blend")
    before, after = (each.views["front_right"] for each in (first, render()))
    for name in MAPS:
        np.testing.assert_array_equal(getattr(before, name), getattr(after, name))
    np.testing.assert_array_equal(before.reference(), after.reference())
