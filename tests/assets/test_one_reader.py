"""Curation, through Blender, and the model commands read a file alike, and read it right."""

import io
import struct

import numpy as np
import OpenEXR
import pytest
from imagecodecs import rgbe_encode, tiff_encode
from PIL import Image
from support.gltf_builder import Gltf, join, png, quad

from glowkit.assets.asset_file import content_hash, file_sha256
from glowkit.assets.gltf.sampler import MaterialSampler, highest_emission_factor
from glowkit.assets.load import frame_scene, load_scene, reading_materials
from glowkit.core.errors import GlowkitError
from glowkit.core.limits import MeshLimits
from glowkit.imaging.colour import linear_to_srgb, srgb_to_linear

# Three panels in a row, facing the front. Maps are read at the centre of the first.
PANELS = join(*(quad((x, 0, 0), (0.5, 0, 0), (0, 0.5, 0)) for x in (-1.2, 0, 1.2)))
VERTICES = "".join(f"v {x} {y} {z}\n" for x, y, z in PANELS.vertices)
UVS = "vt .1 .1\nvt .3 .1\nvt .3 .3\nvt .1 .3\n"
FIRST, MIDDLE, LAST = "f 1/1 2/2 3/3 4/4\n", "f 5/1 6/2 7/3 8/4\n", "f 9/1 10/2 11/3 12/4\n"
RED, GREEN, BLUE = np.eye(3).tolist()
NAN_PANELS = PANELS._replace(vertices=PANELS.vertices.copy())
NAN_PANELS.vertices[5] = np.nan  # in one triangle


def obj(library, faces=f"usemtl M\n{FIRST}{MIDDLE}{LAST}", vertices=VERTICES, **textures):
    files = {name.replace("_", "."): content for name, content in textures.items()}
    geometry = f"mtllib a.mtl\n{vertices}{UVS}{faces}"
    return {"a.obj": geometry.encode(), "a.mtl": f"newmtl M\n{library}\n".encode(), **files}


def picture(colour, image_format="PNG", size=(4, 4), **options):
    Image.new("RGB", size, tuple(round(255 * it) for it in colour)).save(
        stream := io.BytesIO(), image_format, **options
    )
    return stream.getvalue()


def exr(value):
    OpenEXR.File({}, {"RGB": np.full((2, 2, 3), value, "f")}).write(stream := io.BytesIO())
    return stream.getvalue()


def stl(shape, padding=b""):
    facets = (
        bytes(12) + it.astype("<f4").tobytes() + bytes(2) for it in shape.vertices[shape.faces]
    )
    return {"a.stl": bytes(80) + struct.pack("<I", len(shape.faces)) + b"".join(facets) + padding}


def ply(shape):
    lines = [
        "ply",
        "format ascii 1.0",
        "element vertex 12",
        *(f"property float {it}" for it in "xyz"),
    ]
    lines += ["element face 6", "property list uchar int vertex_indices", "end_header"]
    lines += [
        " ".join(map(str, row)) for row in [*shape.vertices, *np.insert(shape.faces, 0, 3, 1)]
    ]
    return {"a.ply": "\n".join(lines).encode()}


def glb(shape, texture):
    gltf = Gltf()
    gltf.place(shape, gltf.material({"baseColorTexture": gltf.texture(texture)}))
    return {"a.glb": gltf}


def saved(tmp_path, files):
    """Returns the first file. All lie in a folder that has siblings."""
    for name, content in files.items():
        (path := tmp_path / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        content.save(path) if isinstance(content, Gltf) else path.write_bytes(content)
    return tmp_path / "models" / next(iter(files))


def as_curated(bench, path):
    summary, view = bench.inspect(path).summary, bench.render(path, ("front",)).views["front"]
    pixel = 16, np.flatnonzero(view.mask[16] == 1)[2]
    return {
        "triangles": summary.triangle_count,
        "colour": view.albedo[pixel],
        "glow": srgb_to_linear(view.emission[pixel]) * max(summary.emission_peak, 1),
        "metallic, roughness": view.metallic_roughness[pixel],
    }


def as_modelled(path):
    scene, centre = load_scene(path, side_materials=True), (np.array([0]), np.array([[0, 0.5]]))
    shown = [frame_scene(each).shown.sum() for each in (scene, load_scene(path))]
    assert shown[0] == shown[1], "`materials` and `texture` see the same faces"
    return {
        "triangles": shown[0],
        "colour": MaterialSampler.base_colour(scene).at(*centre)[0, :3],
        "glow": MaterialSampler.emission(scene).light_at(*centre)[0]
        * highest_emission_factor(scene),
        "metallic, roughness": MaterialSampler.metallic_roughness(scene).at(*centre)[0, [2, 1]],
    }


HALVES = png([[RED] * 4 + [BLUE] * 4])
TWO_MATERIALS = f"usemtl M\n{FIRST}{LAST}usemtl N\n{MIDDLE}"
CASES = {
    "map_Pm and map_Pr": (
        obj("map_Pm m.png\nmap_Pr r.png", m_png=picture([0.8] * 3), r_png=png([[0.4]])),
        {"metallic, roughness": [0.8, 0.4]},
    ),
    "-imfchan": (
        obj("map_Pm -imfchan b p.png\nmap_Pr -imfchan r p.png", p_png=picture([0.2, 1, 0.6])),
        {"metallic, roughness": [0.6, 0.2]},
    ),
    "Pm and Pr": (obj("Ns 900\nPm 0.3\nPr 0.7"), {"metallic, roughness": [0.3, 0.7]}),
    "Pm and map_Pr": (
        obj("Pm 0.3\nPr 0.1\nmap_Pr r.png", r_png=png([[0.4]])),
        {"metallic, roughness": [0.3, 0.4]},
    ),
    "maps placed differently": (
        obj("map_Pm -o .5 0 h.png\nmap_Pr h.png", h_png=png([[0.2] * 4 + [0.8] * 4])),
        {"metallic, roughness": [0.8, 0.2]},
    ),
    "Ns": (obj("Ns 250"), {"metallic, roughness": [0, 0.5], "colour": [0.906] * 3}),
    "d 0": (obj("newmtl N\nd 0", TWO_MATERIALS), {"triangles": 4}),
    "map_d": (obj("newmtl N\nmap_d d.png", TWO_MATERIALS, d_png=png([[0]])), {"triangles": 4}),
    "usemtl in another case": (
        obj("Kd 0 1 0\nnewmtl N", f"usemtl m\n{FIRST}{LAST}usemtl n\n{MIDDLE}"),
        {"colour": GREEN},
    ),
    "padded STL": (stl(PANELS, b"\r\n"), {}),
    "NaN in an OBJ": (
        obj("", vertices=VERTICES.replace("v 0.5 -0.5", "v nan -0.5")),
        {"triangles": 5},
    ),
    "NaN in an STL": (stl(NAN_PANELS), {"triangles": 5}),
    "NaN in a PLY": (ply(NAN_PANELS), {"triangles": 5}),
    "NaN in a GLB": (glb(NAN_PANELS, picture(RED)), {"triangles": 5, "colour": RED}),
    "absent vertex": (obj("", f"usemtl M\n{FIRST}f 5 6 99\n{LAST}"), {"triangles": 4}),
    "../textures from an OBJ": (
        obj("map_Kd ../textures/x.png") | {"../textures/x.png": picture(BLUE)},
        {"colour": BLUE},
    ),
    "../textures from a GLB": (
        glb(PANELS, "../textures/x.png") | {"../textures/x.png": picture(BLUE)},
        {"colour": BLUE},
    ),
    "DDS": (obj("map_Kd x.dds", x_dds=picture(RED, "DDS", pixel_format="DXT1")), {"colour": RED}),
    "TGA, BMP and TIFF": (
        obj(
            "map_Kd c.tga\nmap_Pm m.bmp\nmap_Pr r.tif",
            c_tga=picture(BLUE, "TGA"),
            m_bmp=picture([0.2] * 3, "BMP"),
            r_tif=picture([0.6] * 3, "TIFF"),
        ),
        {"colour": BLUE, "metallic, roughness": [0.2, 0.6]},
    ),
    "EXR and HDR": (
        obj(
            "map_Kd x.exr\nmap_Pm x.hdr\nmap_Pr x.exr",
            x_exr=exr(0.25),
            x_hdr=rgbe_encode(np.full((2, 2, 3), 0.5, "f"), header=True),
        ),
        {"colour": linear_to_srgb(np.full(3, 0.25)), "metallic, roughness": [0.5, 0.25]},
    ),
    "float TIFFs": (
        obj(
            "map_Kd c.tif\nmap_d d.tif\nmap_Pm m.tif\nmap_Pr r.tif",
            c_tif=tiff_encode(np.full((5, 6, 3), [0.2, 0.4, 0.6], "f4"), photometric="rgb"),
            d_tif=tiff_encode(np.ones((5, 6), "f4")),
            m_tif=tiff_encode(np.full((5, 6, 3), 0.3, "f2"), photometric="rgb"),
            r_tif=tiff_encode(np.full((3, 5, 6), 0.7, "f4"), photometric="rgb", planarconfig=2),
        ),
        {"colour": [0.2, 0.4, 0.6], "metallic, roughness": [0.3, 0.7]},
    ),
    "one file as colour and as bump": (
        obj("map_Kd x.png\nmap_Bump x.png", x_png=picture([0.5] * 3)),
        {"colour": [0.5] * 3},
    ),
    "odd numbers in the MTL": (
        obj("Kd 1 0 0\nKd 0.0f 1.0f 0.0f\nKe 0 0 1;\nNs nan"),
        {"colour": GREEN, "glow": BLUE},
    ),
    "a damaged index": (obj("", f"usemtl M\n{FIRST}f 5 x 7\n{LAST}"), {"triangles": 4}),
    "absent vertex in a PLY": (
        ply(PANELS._replace(faces=np.where(PANELS.faces == 5, 99, PANELS.faces))),
        {"triangles": 5},
    ),
    "vertex colours that are all black": (
        obj("Kd 1 0 0", vertices=VERTICES.replace("\n", " 0 0 0\n")),
        {"colour": RED},
    ),
    "16,384 px": (obj("map_Kd x.png", x_png=picture(RED, size=(16_384, 4))), {"colour": RED}),
    "Ke over 1": (obj("Ke 8 2 0.5"), {"glow": [8, 2, 0.5]}),
    "one face without UVs": (
        obj(
            "map_Kd h.png",
            f"usemtl M\n{FIRST}f 5 6 7 8\n{LAST}",
            h_png=png([[RED, *[BLUE] * 14, RED]]),
        ),
        {"colour": BLUE},
    ),
    "-s": (obj("map_Kd -s 4 1 1 h.png", h_png=HALVES), {"colour": BLUE}),
    "-clamp": (obj("map_Kd -clamp on -o 1 0 h.png", h_png=HALVES), {"colour": BLUE}),
    "vertex colours": (obj("", vertices=VERTICES.replace("\n", " 0 1 0\n")), {"colour": GREEN}),
    "vertex colours beside a texture": (
        obj("map_Kd h.png", vertices=VERTICES.replace("\n", " .5 .5 .5\n"), h_png=HALVES),
        {"colour": RED},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_both_readers_give_the_right_value(bench, tmp_path, case):
    files, expected = CASES[case]
    path = saved(tmp_path, files)
    for reader, found in {"Blender": as_curated(bench, path), "models": as_modelled(path)}.items():
        for name, value in ({"triangles": 6, "glow": 0} | expected).items():
            np.testing.assert_allclose(found[name], value, 0.02, 0.01, err_msg=f"{reader}: {name}")


def test_the_content_hash_of_a_released_obj_is_unchanged(bench, tmp_path):
    files = {
        "a.obj": b"mtllib a.mtl b.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nusemtl M\nf 1 2 3\n",
        "a.mtl": b"newmtl unused\nmap_Ke 2.png\nnewmtl M\nmap_Pr 1.png\nmap_Ka lost.png\n",
        "b.mtl": b"newmtl N\nmap_Kd -s 2 2 1 1.png\ndisp t.<UDIM>.png\n",
        **{name: name.encode() for name in ("1.png", "2.png", "t.1002.png")},
    }
    path = saved(tmp_path, files)
    # Released datasets hold this value, and would be rendered again if it changed.
    released = "a0c3e1e5202927b177674962db0ecb703a16d4eab05e31aadfda50f219d445c7"
    assert content_hash(file_sha256(path), bench.inspect(path).side_file_hashes) == released


def test_a_constant_beside_a_map_is_no_map(bench, tmp_path):
    inspection = bench.inspect(saved(tmp_path, obj("map_Pr h.png\nmap_d h.png", h_png=HALVES)))
    assert not inspection.summary.materials[0].has_metallic_roughness_map
    assert inspection.texture_entropy is None


@pytest.mark.parametrize("slot", ["map_Pm", "map_d", "map_Ks", "map_Ns", "norm", "bump"])
def test_any_lost_map_that_a_render_needs_is_named(bench, tmp_path, slot):
    path = saved(tmp_path, obj(f"{slot} maps\\lost.png\nmap_Ka unused.png"))
    assert bench.inspect(path).missing_textures == ("lost.png",)


TENT = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 2\n"


@pytest.mark.parametrize(
    ("faces", "vertices", "triangles"),
    [
        ("f 1 2 3\nf 1 4 2\n", 6, 2),
        ("s 1\nf 1 2 3\nf 1 4 2\n", 4, 2),
        ("s 1\nusemtl M\nf 1 2 3\ng part\nusemtl N\nf 1 4 2\n", 4, 2),
        ("f 1 2 4 3\n", 4, 2),
        ("f 1 2 3\nf 3 2 1\n", 3, 1),
        ("", 0, 0),
    ],
    ids=["flat", "smooth", "two materials", "bent quad", "back to back", "points"],
)
def test_an_objs_vertices_are_counted_as_they_are_shaded(
    bench, tmp_path, faces, vertices, triangles
):
    summary = bench.inspect(saved(tmp_path, {"a.obj": (TENT + faces).encode()})).summary
    assert (summary.vertex_count, summary.triangle_count) == (vertices, triangles)
    assert bool(summary.materials) == ("usemtl" in faces)


def test_a_smooth_vertex_weighs_its_faces_by_their_angles(tmp_path):
    mesh = load_scene(saved(tmp_path, {"a.obj": f"{TENT}s on\nf 1 2 3\nf 1 4 2\n".encode()})).mesh
    second = np.array([0, np.arctan(2), np.arctan(1)])
    expected = [[0, 0.5**0.5, 0.5**0.5], second / np.linalg.norm(second), [0, 0, 1], [0, 1, 0]]
    np.testing.assert_allclose(mesh.normals, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["../other/x.png", "../x.png", "../textures/x.txt"])
def test_only_images_in_a_sibling_textures_folder_are_read(bench, tmp_path, name):
    path = saved(tmp_path, obj(f"map_Kd {name}") | {name: picture(RED)})
    assert bench.inspect(path).missing_textures
    with pytest.raises(GlowkitError, match="is not in its folder"):
        load_scene(path, side_materials=True)


def test_a_link_in_the_textures_folder_does_not_lead_out_of_it(tmp_path):
    path = saved(tmp_path, obj("map_Kd ../textures/x.png") | {"../other/x.png": picture(RED)})
    (tmp_path / "textures").symlink_to(tmp_path / "other")
    with pytest.raises(GlowkitError, match="is not in its folder"):
        load_scene(path, side_materials=True)


@pytest.mark.parametrize("library", [None, "Kd spectral a.rfl", "map_Kd lost.png\nmap_d lost.png"])
def test_texturing_needs_no_material(tmp_path, library):
    path = saved(tmp_path, obj(library))
    if library is None:
        path.with_suffix(".mtl").unlink()
    assert frame_scene(load_scene(path)).shown.all()


def test_a_texture_may_be_as_large_as_the_limit_and_no_larger(tmp_path):
    Image.new("1", (16_384, 16_384), 1).save(stream := io.BytesIO(), "PNG", compress_level=1)
    path = saved(tmp_path, obj("map_Kd x.png", x_png=stream.getvalue()))
    texels = MaterialSampler.base_colour(load_scene(path)).textures[1].texels
    assert texels.shape == (2048, 2048, 4) and texels.min() == 255
    scene = load_scene(path, MeshLimits(texture_pixels=16_383))
    with pytest.raises(GlowkitError, match=r"16,384 is over limits"), reading_materials(path):
        MaterialSampler.base_colour(scene)
