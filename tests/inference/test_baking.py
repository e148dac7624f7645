import numpy as np
import pytest
import trimesh
from support.gltf_builder import LANTERN, box, quad
from support.texturing_tools import axis_rasters, face_view, prepared, saved, texels_of

from glowkit.geometry.cameras import VIEWS, Camera, encode_positions
from glowkit.imaging.colour import linear_to_srgb, srgb_to_linear
from glowkit.imaging.scores import GLOW_THRESHOLD, emission_dice, glows, psnr
from glowkit.inference.texturing.views import bake_glow_maps

RED, BLUE = np.eye(3)[[0, 2]]
SHEET = quad((0, 0, 0), (1, 0, 0), (0, 1, 0))


def test_baked_positions_are_the_texels_own(tmp_path):
    mesh = prepared(saved(tmp_path, LANTERN))
    baker = mesh.baker(3)
    for raster in axis_rasters(mesh):
        baker.add(raster, raster.position)
    baked = baker.finish()
    error = np.abs(baked.values - encode_positions(mesh.atlas.points))[baked.seen]
    # A pixel is 0.016 of the map's range, so half a pixel's shift would fail.
    assert np.median(error) < 1e-3 and np.quantile(error, 0.99) < 0.03
    assert baked.seen.mean() > 0.8


@pytest.mark.parametrize("gap", [0.3, 0.002])
def test_a_part_leaves_no_colour_on_the_one_behind(tmp_path, gap):
    mesh = prepared(saved(tmp_path, SHEET, quad((0, 0, gap), (0.3, 0.1, 0), (-0.1, 0.3, 0))))
    colours = np.array([BLUE, BLUE, RED, RED])
    raster = mesh.rasteriser.view(VIEWS["front"], 48)
    view = face_view(raster, colours)
    assert ((view[..., 0] > 0) & (view[..., 2] > 0)).sum() > 20
    baker = mesh.baker(3)
    baker.add(raster, view)
    baked = baker.finish()
    assert (~baked.seen).mean() > 0.05
    assert np.abs(baked.values - colours[mesh.atlas.faces]).max() < 0.1


def test_a_fold_does_not_paint_what_it_hides(tmp_path):
    """One connected sheet, bent back over its own right half."""
    bend = quad((1, 0, 0.2), (0, 0, 0.2), (0, 1, 0))
    mesh = prepared(saved(tmp_path, SHEET, bend, quad((0.5, 0, 0.4), (0.5, 0, 0), (0, 1, 0))))
    atlas, raster = mesh.atlas, mesh.rasteriser.view(VIEWS["front"], 48)
    assert len(set(atlas.surface.parts)) == 1
    baker = mesh.baker(3)
    baker.add(raster, face_view(raster, np.array([BLUE] * 4 + [RED] * 2)))
    baked = baker.finish()
    on_sheet, x = atlas.faces < 2, atlas.points[:, 0]
    assert not baked.seen[on_sheet & (x > 0.01)].any()
    assert baked.values[on_sheet & (x < 0.02), 0].max() < 0.1


def test_views_count_by_their_angle_and_weight(tmp_path):
    mesh = prepared(saved(tmp_path, SHEET), texture_size=64)
    baker = mesh.baker(4)
    views = [(Camera(0, 0), 1), (Camera(60, 0), 2), (Camera(85, 0), 100), (Camera(90, 0), 1)]
    for (camera, weight), vote in zip(views, np.eye(4), strict=True):
        baker.add(mesh.rasteriser.view(camera, 64), np.tile(vote, (64, 64, 1)), weight)
    np.testing.assert_allclose(np.median(baker.finish().values, 0), [8 / 9, 1 / 9, 0, 0], atol=1e-3)


def test_holes_fill_across_seams_and_not_from_a_nearer_part(tmp_path):
    mesh = prepared(saved(tmp_path, box((1, 1, 1)), box((2, 2, 0.1), (0, 0, -0.56))))
    colours = np.repeat([RED, BLUE], 12, axis=0)
    raster = mesh.rasteriser.view(VIEWS["front"], 48)
    baker = mesh.baker(3)
    baker.add(raster, face_view(raster, colours))
    baked = baker.finish()
    assert baked.seen.mean() < 0.4 and baked.reached.all()
    assert np.abs(baked.values - colours[mesh.atlas.faces]).max() < 0.1


def test_only_what_glows_is_not_black_and_islands_are_padded(tmp_path):
    lamp, sealed_in_lamp = box((0.4, 0.4, 0.4), (0, 0.7, 0)), box((0.2, 0.2, 0.2), (0, 0.7, 0))
    mesh = prepared(saved(tmp_path, box((1, 1, 1)), lamp, sealed_in_lamp))
    random = np.random.default_rng(0)
    views = []
    for raster in axis_rasters(mesh):
        glow = face_view(raster, np.repeat([0 * RED, RED, 0 * RED], 12, axis=0))
        haze = random.uniform(0, 0.09, glow.shape)
        views.append((raster, np.full(glow.shape, 0.6), np.maximum(glow, haze)))
    albedo, emission = bake_glow_maps(mesh, views, GLOW_THRESHOLD)
    np.testing.assert_allclose(albedo, 0.6, atol=1e-3)
    texels, on_lamp = (
        emission.reshape(-1, 3)[mesh.atlas.cells],
        mesh.atlas.faces // 12 == 1,
    )
    assert not texels[~on_lamp].any()
    assert texels[on_lamp, 0].min() > 0.9


def test_glow_is_padded_by_four_texels(tmp_path):
    mesh = prepared(saved(tmp_path, SHEET), texture_size=100)
    raster, white = mesh.rasteriser.view(VIEWS["front"], 32), np.ones((32, 32, 3))
    _, emission = bake_glow_maps(mesh, [(raster, white, white)], GLOW_THRESHOLD)
    # The island spans texels 10 to 89.
    assert np.flatnonzero(emission[50, :, 0]).tolist() == list(range(6, 94))


def test_glow_does_not_creep_into_unseen_surface(tmp_path):
    trimesh.creation.icosphere(3).export(tmp_path / "ball.stl")
    mesh = prepared(tmp_path / "ball.stl")
    raster = mesh.rasteriser.view(VIEWS["front"], 64)
    top_half = np.dstack([raster.position[..., 2] > 0.5] * 3).astype(float)
    _, emission = bake_glow_maps(mesh, [(raster, top_half, top_half)], GLOW_THRESHOLD)
    texels, (_, y, z) = (
        emission.reshape(-1, 3)[mesh.atlas.cells],
        mesh.atlas.points.T,
    )
    assert not texels[(y < -0.02) | (z < -0.3)].any()
    assert texels[(y > 0.03) & (z > 0.2)].min() > 0.9


def test_a_real_asset_survives_a_round_trip_through_its_views(shared):
    """The artist's maps are drawn, baked onto a new layout, and drawn again from elsewhere."""
    path = shared / "assets/scifi-crate-kelvar/scene-ORIG.gltf"
    original, bare = prepared(path), prepared(path, keep_uvs=False, texture_size=512)
    tree = original.scene.tree
    material = tree["materials"][0]
    uses = material["pbrMetallicRoughness"]["baseColorTexture"], material["emissiveTexture"]
    maps = [texels_of(tree, use)[..., :3] / np.float32(255) for use in uses]

    def drawn(raster, mesh, maps):
        uv = mesh.atlas.corner_uv
        return [linear_to_srgb(raster.textured(uv, linear)) for linear in maps]

    maps = [srgb_to_linear(each) for each in maps]
    views = [(raster, *drawn(raster, original, maps)) for raster in axis_rasters(bare, 256)]
    baked = [srgb_to_linear(each) for each in bake_glow_maps(bare, views, GLOW_THRESHOLD)]
    raster = bare.rasteriser.view(VIEWS["front_right"], 128)
    (albedo, emission), (true_albedo, true_emission) = (
        drawn(raster, bare, baked),
        drawn(raster, original, maps),
    )
    assert psnr(albedo[raster.covered], true_albedo[raster.covered]) > 28
    assert glows(true_emission).any() and emission_dice(emission, true_emission) > 0.9


def test_an_unfamiliar_view_only_fills_gaps(tmp_path):
    mesh = prepared(saved(tmp_path, quad((0, 0, 0), (1, 0, 0), (0, 1, 0))), texture_size=64)
    front, odd = (mesh.rasteriser.view(Camera(turn, 0), 64) for turn in (0, 10))
    white, black = np.ones((64, 64, 3)), np.zeros((64, 64, 3))
    views = [(odd, black, black), (front, white, white)]
    for baked in bake_glow_maps(mesh, views, GLOW_THRESHOLD):
        assert np.median(baked) > 0.95
    alone = bake_glow_maps(mesh, [(odd, white, white)], GLOW_THRESHOLD)
    assert np.median(alone) == pytest.approx(1)
