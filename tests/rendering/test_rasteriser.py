import numpy as np
import pytest
from support.gltf_builder import LANTERN, box, join, quad
from support.texturing_tools import surface_of

from glowkit.geometry.cameras import VIEWS, Camera, decode_normals, decode_positions
from glowkit.geometry.surface import Surface, interpolate
from glowkit.inference.texturing.views import AXIS_CAMERAS, choose_cameras
from glowkit.rendering.rasteriser import Rasteriser, UvRasteriser


def rasteriser_of(shape):
    return Rasteriser(surface_of(shape.vertices, shape.faces))


def test_maps_match_blenders_in_all_ten_views(sample_dataset):
    assert len(sample_dataset)
    for asset in sample_dataset.values():
        rasteriser = Rasteriser(Surface.frame(asset.mesh))
        assert list(asset.views) == list(VIEWS)
        for view in asset.views.values():
            raster = rasteriser.view(view.camera, view.resolution)
            for name, tolerance in {"mask": 0.01, "normal": 1 / 255, "position": 2e-4}.items():
                error = np.atleast_3d(np.abs(getattr(raster, name) - getattr(view, name)))
                # A ray that grazes an edge may go either way.
                assert (error.max(axis=2) > tolerance).sum() <= 3, (view.name, name)


@pytest.mark.parametrize("camera", [VIEWS["bottom"], Camera(200, -20), Camera(30, 55)])
def test_each_pixel_shows_a_point_within_it_that_faces_the_camera(camera):
    raster = rasteriser_of(LANTERN).view(camera, 48)
    whole = raster.mask == 1
    places = camera.project(decode_positions(raster.position[whole]), 48)
    np.testing.assert_allclose(places, np.argwhere(whole)[:, ::-1] + 0.5, atol=1e-3)
    assert (decode_normals(raster.normal[whole]) @ camera.camera_to_world[:3, 2] > 0).all()
    assert not raster.normal[raster.mask == 0].any()


def test_a_sheet_is_solid_from_behind_and_invisible_edge_on():
    rasteriser = rasteriser_of(quad((0, 0, 0), (1, 0, 0), (0, 1, 0)))
    behind = rasteriser.view(VIEWS["back"], 64)
    np.testing.assert_allclose(decode_normals(behind.normal[32, 32]), [0, 0, -1], atol=1e-6)
    assert behind.mask.mean() == pytest.approx(2 * 0.575**2 / 1.2**2, rel=0.03)
    assert not rasteriser.view(VIEWS["right"], 64).normal.any()


def test_texels_start_at_the_top_left():
    corner_uv = np.array([[[0, 0], [0.9, 0], [0, 0.45]]], np.float32)
    hits = UvRasteriser(corner_uv).texels(4)
    assert np.argwhere(hits.faces == 0).tolist() == [[0, 0], [0, 1], [0, 2], [1, 0]]
    found = interpolate(corner_uv, hits.faces[0, :3], hits.weights[0, :3])
    np.testing.assert_allclose(found, [[1 / 8, 1 / 8], [3 / 8, 1 / 8], [5 / 8, 1 / 8]], atol=1e-6)


def test_views_are_added_only_where_six_leave_surface_unseen():
    assert choose_cameras(rasteriser_of(box((1, 1, 1))), 10) == list(AXIS_CAMERAS)
    # The middle one of three spaced plates is hidden from the front and edge-on to the sides.
    plates = rasteriser_of(join(*(quad((0, 0, z), (1, 0, 0), (0, 1, 0)) for z in (-1, 0, 1))))
    cameras = choose_cameras(plates, 8)
    assert cameras[:6] == list(AXIS_CAMERAS) and len(cameras) > 6
    faces, weights = plates.surface.scatter(3000)
    points = interpolate(plates.surface.triangles, faces, weights)
    assert np.any([plates.sees(camera, points, faces) for camera in cameras[6:]], 0).mean() > 0.95
    assert len(choose_cameras(plates, 6)) == 6
