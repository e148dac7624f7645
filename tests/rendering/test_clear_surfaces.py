import numpy as np
import pytest
from support.blender_bench import Bench
from support.gltf_builder import BODY, TEXTURES, Gltf, emissive_strength, lantern, quad
from support.texturing_tools import plainly_textured, prepared

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.load import frame_scene, load_scene
from glowkit.core.limits import Limits
from glowkit.geometry.cameras import VIEWS, decode_positions
from glowkit.imaging.scores import psnr
from glowkit.imaging.shading import studio_picture
from glowkit.inference.materials.voting import view_picture
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import MeshSettings
from glowkit.rendering.rasteriser import Rasteriser
from glowkit.rendering.supervisor import Blender

# From left to right, in quarters.
ALPHAS = np.repeat([0, 0.3, 0.6, 1], 4)
FADING = np.dstack([np.tile([1, 0, 0], (16, 16, 1)), np.tile(ALPHAS, (16, 1))])
PANE = quad((0, 0, 0.7), (0.6, 0, 0), (0, 0.4, 0))
WIDE_PANE = quad((0, 0, 0.9), (2, 0, 0), (0, 2, 0))
FLOOR = quad((0, -0.3, 0), (6, 0, 0), (0, 0, -6))


def screened(gltf, shape=PANE, alpha=1.0, **material):
    surface = {"baseColorTexture": gltf.texture(FADING), "baseColorFactor": [1, 1, 1, alpha]}
    gltf.place(shape, gltf.material(surface, **material))
    return gltf


def on_floor(**material):
    gltf = lantern()
    gltf.place(FLOOR, gltf.glowing_material(**material))
    return gltf


CASES = {
    "blend": lambda: screened(lantern(), alphaMode="BLEND"),
    "mask": lambda: screened(lantern(), alphaMode="MASK"),
    "cutoff": lambda: screened(lantern(), alpha=0.9, alphaMode="MASK", alphaCutoff=0.7),
    "clear faces": lambda: screened(lantern(), WIDE_PANE.at_texel(0.1, 0.5), alphaMode="BLEND"),
    "faint": lambda: screened(lantern(), WIDE_PANE, alpha=0.04, alphaMode="BLEND"),
    "glowing floor": on_floor,
    "dark floor": lambda: on_floor(glow=0 * TEXTURES["glow"]),
    "floor turned off": lambda: on_floor(extensions=emissive_strength(0)),
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    blender = Blender(Limits(timeout_s=120))
    yield Bench(blender, tmp_path_factory.mktemp("renders"))
    blender.close()


@pytest.mark.parametrize("case", CASES)
def test_the_network_sees_what_curation_saw(case, bench, tmp_path):
    path = CASES[case]().save(tmp_path / "in.glb")
    curated, scene = bench.render(path), load_scene(path)
    surface, colour = frame_scene(scene), MaterialSampler.base_colour(scene)
    assert surface.shown.sum() == len(curated.faces)
    (view,) = curated.views.values()
    raster = Rasteriser(surface, colour.is_clear).view(view.camera, 32)
    for name in ("mask", "position"):
        error = np.atleast_3d(np.abs(getattr(raster, name) - getattr(view, name)))
        assert (error.max(axis=2) > 0.01).sum() <= 3, name
    used = view_picture(raster, colour).reshape(32, 3, 32, 3, 3).mean(axis=(1, 3))
    stored = studio_picture(view.albedo, view.normal, view.mask, view.camera)
    assert psnr(used[stored < 1], stored[stored < 1]) > 26


def test_rays_pass_through_clear_layers_and_keep_their_depth(tmp_path):
    gltf = Gltf()
    for z in (0, 0.1, 0.2):
        screened(gltf, quad((0, 0, z), (1, 0, 0), (0, 1, 0)), alphaMode="MASK")
    surface, camera = frame_scene(load_scene(gltf.save(tmp_path / "in.glb"))), VIEWS["front"]
    raster = Rasteriser(surface, lambda faces, weights: faces >= 2).view(camera, 16)
    assert set(raster.nearest.faces) == {0, 1}
    depths = camera.distance - decode_positions(raster.position[raster.covered])[:, 2]
    np.testing.assert_allclose(raster.nearest.depths, depths, atol=1e-5)
    assert not Rasteriser(surface, lambda faces, _: faces >= 0).view(camera, 16).covered.any()


def test_what_is_behind_a_hole_is_seen_and_the_hole_is_not(tmp_path):
    gltf = screened(Gltf(), alphaMode="MASK")
    gltf.place(quad((0, 0, 0), (0.6, 0, 0), (0, 0.4, 0)), gltf.material())
    scene = load_scene(gltf.save(tmp_path / "in.glb"))
    is_clear = MaterialSampler.base_colour(scene).is_clear
    prepared_mesh = PreparedMesh.prepare(scene, MeshSettings(texture_size=64), is_clear)
    baker, atlas = prepared_mesh.baker(channels=1), prepared_mesh.atlas
    baker.add(prepared_mesh.rasteriser.view(VIEWS["front"], 32), np.ones((32, 32, 1)))
    # The pane's alpha passes the cutoff at x = -0.015 or so.
    sure = np.abs(atlas.points[:, 0]) > 0.03
    expected = (atlas.faces < 2) == (atlas.points[:, 0] > 0)
    np.testing.assert_equal(baker.finish().seen[sure], expected[sure])


def test_opaque_materials_need_no_test_of_hits(tmp_path):
    scene = load_scene(screened(lantern()).save(tmp_path / "in.glb"))
    assert MaterialSampler.base_colour(scene).is_clear is None


def test_texturing_leaves_clear_faces_clear(tmp_path, validator_errors):
    gltf = screened(lantern(), WIDE_PANE.at_texel(0.1, 0.5), alphaMode="BLEND")
    textured = plainly_textured(gltf.save(tmp_path / "in.glb"))
    surface, out = textured.prepared.atlas.surface, textured.save(tmp_path / "out.glb")[0]
    assert (surface.clear.sum(), surface.left_out) == (2, 0)
    np.testing.assert_allclose(
        frame_scene(load_scene(out)).triangles, surface.triangles[~surface.clear], atol=1e-6
    )
    assert validator_errors(out) == []


def test_texturing_takes_a_mesh_whose_cut_out_is_lost_or_wholly_clear(tmp_path):
    for texture in ("lost.png", 0 * FADING):
        gltf = Gltf()
        surface = {"baseColorTexture": gltf.texture(texture)}
        gltf.place(BODY, gltf.material(surface, alphaMode="MASK"))
        assert prepared(gltf.save(tmp_path / "in.glb")).atlas.surface.shown.all()
