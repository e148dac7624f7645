"""Damaged files, absent textures, side files that are off limits, and assets over the limits."""

import ctypes
import os
import re
import shutil
import socket
import struct
import sys
import zlib
from contextlib import closing, contextmanager

import numpy as np
import pytest
from support.blender_bench import Bench, assert_same_asset
from support.gltf_builder import TEXTURES, box, lantern, png

from glowkit.core.limits import Limits
from glowkit.rendering.supervisor import Blender

ONE_OF_EACH = [
    "lantern.glb",
    "lantern.obj",
    "embedded.fbx",
    "lantern.usda",
    "lantern.usdc",
    "lantern.usdz",
    "lantern.dae",
    "external.blend",
    "packed.blend",
    "lantern.ply",
    "text.ply",
    "lantern.stl",
    "text.stl",
]
WITH_TEXTURE_FILES = [
    "lantern.gltf",
    "lantern.obj",
    "external.fbx",
    "lantern.usda",
    "lantern.dae",
    "external.blend",
]
DAMAGE = {
    "noise": lambda content: np.random.default_rng(0).bytes(3000),
    "error page": lambda content: b"<html><body>" + b"404 Not Found " * 20 + b"</body></html>\n",
    "first half": lambda content: content[: len(content) // 2].rstrip(),
    "most": lambda content: content[: len(content) * 9 // 10].rstrip(b"0123456789 \n"),
}


@pytest.fixture
def source(exported, tmp_path):
    """A copy of the files that name textures, with an `outside` folder beside it."""
    folder = tmp_path / "source"
    shutil.copytree(exported / "textures", folder / "textures")
    shutil.copytree(exported / "textures", tmp_path / "outside")
    for name in [*WITH_TEXTURE_FILES[1:], "lantern.mtl"]:
        shutil.copy(exported / name, folder)
    lantern(glow="textures/glow.png").save(folder / "lantern.gltf")
    return folder


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_damaged_files_are_unreadable(bench, exported, tmp_path, name, damage):
    (tmp_path / name).write_bytes(DAMAGE[damage]((exported / name).read_bytes()))
    error = bench.failure(tmp_path / name)
    assert error.reason == "unreadable", error.detail
    assert 10 < len(error.detail) < 300
    assert "glowkit-blender" not in error.detail, "scratch paths differ from run to run"


@pytest.mark.parametrize("fault", ["absent accessor", "absent material", "short view"])
def test_inconsistent_gltf_is_unreadable(bench, tmp_path, fault):
    gltf = lantern()
    primitive = gltf.json["meshes"][0]["primitives"][0]
    owner, key = {
        "absent accessor": (primitive, "indices"),
        "absent material": (primitive, "material"),
        "short view": (gltf.json["accessors"][0], "count"),
    }[fault]
    owner[key] = 9999
    assert bench.failure(gltf.save(tmp_path / "lantern.glb")).reason == "unreadable"


@pytest.mark.parametrize("fault", ["absent", "noise", "cut off"])
@pytest.mark.parametrize("name", WITH_TEXTURE_FILES)
def test_a_lost_texture_is_named(bench, source, name, fault):
    texture = source / "textures" / "colour.png"
    if name.endswith(".gltf"):
        texture = texture.with_name("glow.png")
    if fault == "absent":
        texture.unlink()
    else:
        damage = DAMAGE["noise" if fault == "noise" else "first half"]
        texture.write_bytes(damage(texture.read_bytes()))
    (missing,) = bench.inspect(source / name).missing_textures
    assert texture.name in missing


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP"])
def test_a_cut_off_embedded_texture_is_missing(bench, tmp_path, image_format):
    image = png(np.random.default_rng(0).random((64, 64, 3)), image_format)
    gltf = lantern(glow=image[: len(image) // 2])
    assert len(bench.inspect(gltf.save(tmp_path / "lantern.glb")).missing_textures) == 1


@pytest.mark.parametrize("name", WITH_TEXTURE_FILES[1:])
def test_side_files_are_part_of_an_assets_identity(bench, source, name):
    texture = source / "textures" / "colour.png"
    before = bench.inspect(source / name)
    assert texture in before.side_files
    texture.write_bytes(png(TEXTURES["packed"]))
    assert bench.inspect(source / name).side_file_hashes != before.side_file_hashes


def test_a_lost_bump_texture_is_named(bench, exported, source):
    shutil.copy(exported / "bumpy.blend", source)
    (source / "textures" / "packed.png").unlink()
    assert bench.inspect(source / "bumpy.blend").missing_textures == ("packed.png",)


def test_an_image_node_with_no_image_is_missing(bench, exported):
    assert len(bench.inspect(exported / "empty-image-node.blend").missing_textures) == 1


def test_textures_that_never_show_are_not_missed(bench, plain, tmp_path):
    gltf = lantern()
    gltf.json["materials"][0]["occlusionTexture"] = gltf.texture("occlusion.png")
    gltf.glowing_material(glow="unused.png")
    clear = {"baseColorFactor": [1, 1, 1, 0], "baseColorTexture": gltf.texture("clear.png")}
    gltf.place(box((3, 3, 3)), gltf.material(clear, alphaMode="BLEND"))
    gltf.place(box((0.01, 0.01, 0.01), (90, 0, 0)), gltf.glowing_material(glow="speck.png"))
    assert_same_asset(bench.examine(gltf.save(tmp_path / "lantern.glb")), plain)


@contextmanager
def nothing_is_read_in(folder):
    if sys.platform != "linux":
        pytest.skip("reads are watched with inotify")
    libc, on_access = ctypes.CDLL(None), 1
    with os.fdopen(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(folder), on_access) >= 0
        yield
        assert events.read(4096) is None
        next(folder.iterdir()).read_bytes()
        assert events.read(4096), "the watch does not work here"


@pytest.mark.parametrize("route", ["relative path", "link"])
@pytest.mark.parametrize("name", WITH_TEXTURE_FILES)
def test_a_texture_outside_the_root_is_not_read(bench, source, name, route):
    outside = source.parent / "outside"
    shutil.rmtree(source / "textures")
    if route == "link":
        (source / "textures").symlink_to(outside)
    else:
        # Of the same length, so that offsets in binary files hold.
        outside = outside.rename(source.parent / "other")
        for path in source.iterdir():
            path.write_bytes(path.read_bytes().replace(b"textures/", b"../other/"))
    with nothing_is_read_in(outside):
        assert bench.inspect(source / name).missing_textures


def test_other_side_files_outside_the_root_are_not_read(bench, exported, source):
    outside = source.parent / "outside"
    for name in ("lantern.usda", "lantern.usdz", "packed.blend", "lantern.stl"):
        shutil.copy(exported / name, outside)
    for name in ("lantern.bin", "lantern.mtl"):
        shutil.move(source / name, outside)
    for name in ("linked-outside.blend", "import-node.blend"):
        shutil.copy(exported / name, source)

    def edited(name, old, new):
        path = source / f"edited-{name}"
        path.write_text((source / name).read_text().replace(old, new))
        return path

    (source / "layered.usda").write_text("#usda 1.0\n(subLayers = [@../outside/lantern.usda@])\n")
    packaged = "../outside/lantern.usdz[textures/colour.png]"
    with nothing_is_read_in(outside):
        for path in (
            edited("lantern.gltf", "lantern.bin", "../outside/lantern.bin"),
            source / "linked-outside.blend",
        ):
            assert "source folder" in bench.failure(path).detail
        obj = edited("lantern.obj", "lantern.mtl", str(outside / "lantern.mtl"))
        assert not any(each.has_emission_map for each in bench.inspect(obj).summary.materials)
        assert bench.inspect(source / "import-node.blend").summary.triangle_count == 0
        usd = edited("lantern.usda", "textures/colour.png", packaged)
        assert "source folder" in bench.failure(usd).detail
        (source / "lantern.usda").unlink()
        assert "source folder" in bench.failure(source / "layered.usda").detail


@pytest.mark.parametrize("name", ["lantern.gltf", "lantern.obj", "lantern.usda", "lantern.dae"])
def test_a_url_is_not_fetched(bench, source, name):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        shutil.rmtree(source / "textures")
        text = source / name.replace(".obj", ".mtl")
        text.write_text(re.sub(r'[^\s"@>]*textures/', url, text.read_text()))
        assert bench.inspect(source / name).missing_textures
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def png_header(width, height):
    """With no pixels, so only a check made before decoding can find it too large."""
    content = bytearray(png(TEXTURES["glow"]))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize("name", [*WITH_TEXTURE_FILES, "embedded.glb"])
def test_an_oversized_texture_is_refused_from_its_header(bench, source, name):
    header = png_header(20_000, 20_000)
    for texture in ("glow.png", "colour.png"):
        (source / "textures" / texture).write_bytes(header)
    lantern(glow=header).save(source / "embedded.glb")
    error = bench.failure(source / name)
    assert error.reason == "too_large"
    assert "20,000 is over limits.texture_pixels" in error.detail


def test_too_many_triangles(exported, tmp_path):
    # Subdividing would take gigabytes, so the memory limit shows that it is never begun.
    with closing(Blender(Limits(triangles=35, memory_gb=1.5))) as blender:
        for name in ("lantern.glb", "lantern.obj", "linked.blend", "subdivided.blend"):
            error = Bench(blender, tmp_path).failure(exported / name)
            assert error.reason == "too_large", name
            assert "limits.triangles" in error.detail
