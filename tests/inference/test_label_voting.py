import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import diags_array
from scipy.sparse.csgraph import connected_components
from support.gltf_builder import BODY, Gltf, box, join, quad
from support.texturing_tools import prepared, saved

from benchmarks.harness.spoilt_labels import Blotches, counter_of, visible_points
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.geometry.cameras import Camera
from glowkit.inference.materials.material_pipeline import MaterialPipeline
from glowkit.inference.materials.voting import VotingView, find_regions, voting_views
from glowkit.inference.settings import VotingSettings
from glowkit.manifests.labels import MIO

SHEET = quad((0, 0, 0), (1, 0, 0), (0, 1, 0))
FRONT = VotingView(Camera(0, 0))
VOTES_ONLY, UNIFIED = VotingSettings(unify=False), VotingSettings()


def opened(path, **settings):
    mesh = prepared(path, **settings)
    return mesh, MaterialSampler.base_colour(mesh.scene)


def row_of(count):
    return diags_array([np.ones(count - 1)] * 2, offsets=[1, -1]).tocsr()


def test_the_views_are_the_papers_and_the_underside():
    views = voting_views()
    angles = np.array([(view.camera.azimuth, view.camera.elevation) for view in views])
    assert [view.weight for view in views] == [2] * 5 + [1] * 37
    assert angles[:5].tolist() == [[0, 90], [0, 15], [90, 15], [180, 15], [270, 15]]
    azimuths, elevations = angles[5:41].reshape(12, 3, 2).T
    assert (azimuths == np.arange(0, 360, 30)).all() and angles[41, 1] == -90
    assert (np.sign(elevations).T == [1, 0, -1]).all() and np.abs(elevations).max() < 30


def test_blotches_are_mended_and_a_handle_keeps_its_label(tmp_path):
    """The handle and the feet have the body's colour and material; the band is only painted on."""
    handle = box((0.2, 0.03, 0.05), (0.1, 0.1, 0.275))
    foot = box((0.06, 0.06, 0.06), (0.3, -0.33, 0.1))
    texels = np.full((64, 64, 3), 0.6)
    texels[40:] = 0.2
    gltf = Gltf()
    shape = join(BODY, handle.at_texel(0.5, 0.2), foot.at_texel(0.5, 0.2))
    gltf.place(shape, gltf.material({"baseColorTexture": gltf.texture(texels)}))
    mesh, colour = opened(gltf.save(tmp_path / "chest.glb"), texture_size=384)
    atlas = mesh.atlas

    def truth(faces, weights):
        return np.where(faces < 12, colour.at(faces, weights)[:, 0] < 0.4, faces // 12 + 1)

    blotches = Blotches(visible_points(mesh.rasteriser), 0.2, 5, seed=0)
    counter = counter_of(
        mesh,
        colour,
        5,
        lambda faces, weights, at, _: blotches.spoil(truth(faces, weights), at),
    )
    true = truth(atlas.faces, atlas.weights)
    (voted, seen), (unified, _) = counter.count(VOTES_ONLY), counter.count(UNIFIED)
    areas = atlas.texel_areas() * seen
    assert np.average(voted == true, weights=areas) == pytest.approx(0.8, abs=0.03)
    assert np.average(unified == true, weights=areas) > 0.98
    for part in (2, 3):
        assert np.average(unified == part, weights=areas * (true == part)) > 0.9


class FixedViewsSayMetal:
    """The five fixed views, which come first, give metal one vote. The rest vote for wood."""

    labels, resolution = MIO, 24

    def __init__(self, votes_for_wood):
        metal, wood = np.eye(14)[[MIO.label("metal") - 1, MIO.label("wood") - 1]]
        self._votes = iter([metal] * 5 + [votes_for_wood * wood] * 37)

    def votes(self, picture, side, metaclass):
        return np.tile(next(self._votes), (side, side, 1))


@pytest.mark.parametrize(("times", "winner"), [(1.9, "metal"), (2.1, "wood")])
def test_a_fixed_view_counts_twice(tmp_path, times, winner):
    """Wood gets `times` the votes of metal, once each view is weighed by its angle to the sheet."""
    angles = np.radians([(it.camera.azimuth, it.camera.elevation) for it in voting_views()])
    cosines = np.abs(np.cos(angles).prod(axis=1))
    cosines[cosines < np.cos(np.radians(80))] = 0
    pipeline = MaterialPipeline(FixedViewsSayMetal(times * cosines[:5].sum() / cosines[5:].sum()))
    segmented = pipeline(saved(tmp_path, SHEET), {"texture_size": 64, "unify": False})
    assert (segmented.labels[24:40, 24:40] == MIO.label(winner)).all()


def test_a_view_does_not_label_what_it_cannot_see(tmp_path):
    behind = quad((0, 0, -0.5), (0.5, 0, 0), (0, 0.5, 0))
    mesh, colour = opened(saved(tmp_path, SHEET, behind))
    views = [VotingView(FRONT.camera, 9), VotingView(Camera(180, 0))]
    counter = counter_of(mesh, colour, 2, lambda faces, *_: faces // 2, 32, views)
    np.testing.assert_equal(counter.count(VOTES_ONLY)[0], mesh.atlas.faces // 2)


def test_unseen_and_enclosed_surface_is_filled(tmp_path):
    mesh, colour = opened(saved(tmp_path, BODY, box((0.1, 0.1, 0.1))))
    counter = counter_of(mesh, colour, 3, lambda faces, *_: faces * 0 + 2, 32, [FRONT])
    classes, seen = counter.count(UNIFIED)
    assert seen.mean() < 0.4 and (classes == 2).all()


def test_a_region_crosses_uv_seams(tmp_path):
    wide, narrow = quad((-1, 0, 0), (1, 0, 0), (0, 1, 0)), quad((0.3, 0, 0), (0.3, 0, 0), (0, 1, 0))
    islands = wide._replace(uv=wide.uv / 2), narrow._replace(uv=narrow.uv / 2 + 0.5)
    mesh, colour = opened(saved(tmp_path, join(*islands)))
    counter = counter_of(mesh, colour, 2, lambda faces, *_: faces // 2, 32, [FRONT])
    assert mesh.uv_fault is None
    assert counter.count(VOTES_ONLY)[0].any() and not counter.count(UNIFIED)[0].any()


def test_memory_does_not_grow_with_the_views(tmp_path):
    mesh, colour = opened(saved(tmp_path, SHEET), texture_size=64)
    peaks = []
    for count in (3, 30):
        tracemalloc.start()
        counter_of(mesh, colour, 14, lambda faces, *_: faces, 48, [FRONT] * count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_crease_or_a_blurred_edge_parts_regions():
    greys = np.r_[[0.0] * 20, np.linspace(0, 0.5, 8), [0.5] * 40][:, None]
    normals = np.eye(3)[[0] * 48 + [1] * 20]
    regions = find_regions(row_of(68), greys, normals, 0.1, 50)
    assert [len(set(part)) for part in (regions[:20], regions[28:48], regions[48:])] == [1, 1, 1]
    assert len(set(regions[[0, 30, 60]])) == 3


@given(st.lists(st.floats(0, 1), min_size=2, max_size=40))
def test_regions_are_connected_and_unlike_their_neighbours(greys):
    greys, links = np.array(greys), row_of(len(greys))
    regions = find_regions(links, greys[:, None], np.eye(3)[[0] * len(greys)], 0.1, 50)
    for region in np.unique(regions):
        assert connected_components(links[regions == region][:, regions == region])[0] == 1
    means = (np.bincount(regions, greys) / np.bincount(regions))[regions]
    assert (np.abs(np.diff(means))[np.diff(regions) != 0] > 0.0999).all()
