import numpy as np
import pytest
import trimesh
from hypothesis import example, given
from hypothesis import strategies as st
from support.gltf_builder import Gltf, box, join, quad
from support.texturing_tools import prepared, saved, surface_of

from glowkit.geometry.mesh import distinct_rows, triangle_areas
from glowkit.geometry.unwrapping import PIECE_FACES, unwrap
from glowkit.inference.baking.atlas import Atlas
from glowkit.inference.prepared_mesh import new_uv, uv_fault

SHEET = quad((0, 0, 0), (1, 0, 0), (0, 1, 0))
OTHER = quad((0, 0, 1), (1, 0, 0), (0, 1, 0))
LED = quad((0, 0, 0.1), (0.03, 0, 0), (0, 0.03, 0))


def with_uv(shape, scale=1, offset=0):
    return shape._replace(uv=shape.uv * scale + offset)


@pytest.mark.parametrize(
    ("shapes", "fault"),
    [
        ([SHEET], None),
        ([with_uv(SHEET, offset=(3, -1))], None),
        ([with_uv(SHEET, 0.5), with_uv(OTHER, (-0.5, 0.5), (1, 0))], None),
        ([with_uv(SHEET, 0)], "missing"),
        ([with_uv(SHEET, np.nan)], "missing"),
        ([SHEET, with_uv(OTHER, 0)], "partly missing"),
        ([SHEET, with_uv(LED, 0)], "missing or overlapping on a small part"),
        ([with_uv(SHEET, 4)], "tiled"),
        ([SHEET, OTHER], "overlapping"),
        ([with_uv(SHEET, 0.5), with_uv(OTHER, 0.5, 0.3)], "overlapping"),
        ([with_uv(SHEET, 0.05)], "too small"),
    ],
)
def test_uvs_are_kept_only_if_usable(tmp_path, shapes, fault):
    mesh = prepared(saved(tmp_path, *shapes), texture_size=64)
    atlas, whole = mesh.atlas, join(*shapes)
    assert mesh.uv_fault == fault
    assert uv_fault(atlas.surface, atlas.corner_uv) is None
    assert np.allclose(atlas.corner_uv, whole.uv[whole.faces] % 1, atol=1e-6) == (fault is None)


def test_quantised_uvs_are_read_through_their_texture_transform(tmp_path):
    gltf = Gltf()
    colour = gltf.texture(np.ones((2, 2, 3)))
    colour["extensions"] = {"KHR_texture_transform": {"scale": [16, 16]}}
    uv = gltf.accessor(np.rint(SHEET.uv * 4096), "u2", normalized=True)
    gltf.root(mesh=gltf.mesh(SHEET, gltf.material({"baseColorTexture": colour}), TEXCOORD_0=uv))
    atlas = prepared(gltf.save(tmp_path / "small.glb")).atlas
    np.testing.assert_allclose(atlas.corner_uv, SHEET.uv[SHEET.faces], atol=1e-3)


def test_a_mesh_of_many_pieces_is_unwrapped_evenly():
    ball = trimesh.creation.icosphere(4)
    assert len(ball.faces) > 4 * PIECE_FACES
    surface = surface_of(ball.vertices * 1e-5, ball.faces)
    corner_uv = unwrap(surface, 256)
    uv_areas = triangle_areas(np.pad(corner_uv, [(0, 0), (0, 0), (0, 1)]))
    assert uv_fault(surface, corner_uv) is None
    assert np.ptp(np.log(uv_areas / surface.areas)) < np.log(3)


@given(st.integers(0, 2**32 - 1))
@example(187)  # xatlas folds one of its charts.
def test_any_tangle_of_faces_unwraps(seed):
    """Open, non-manifold, self-crossing, repeated and collapsed faces, all at once."""
    random = np.random.default_rng(seed)
    faces = np.vstack([[0, 1, 2], random.integers(0, 9, (20, 3))])
    surface = surface_of(random.normal(size=(9, 3)), faces)
    assert uv_fault(surface, new_uv(surface, 64)) is None


def test_a_ground_plane_takes_neither_the_frame_nor_the_atlas(tmp_path):
    path = saved(tmp_path, box((1, 1, 1)), quad((0, -0.5, 0), (500, 0, 0), (0, 0, -500)))
    atlas = prepared(path).atlas
    assert atlas.surface.left_out == 2
    assert 0 < (atlas.faces >= 12).mean() < 0.03
    assert prepared(path, whole_scene=True).atlas.surface.left_out == 0


def test_an_island_thinner_than_a_texel_gets_texels():
    surface = surface_of(join(SHEET, OTHER).vertices, join(SHEET, OTHER).faces)
    sliver = with_uv(OTHER, (0.001, 1), (0.75, 0))
    corner_uv = np.vstack([with_uv(SHEET, 0.5).uv[SHEET.faces], sliver.uv[OTHER.faces]])
    atlas = Atlas(surface, corner_uv.astype(np.float32), 16)
    assert (atlas.faces >= 2).sum() == 14


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(-2, 2)), min_size=1))
def test_distinct_rows_agrees_with_numpy(rows):
    _, first, numbers = np.unique(rows, True, True, axis=0)
    found = distinct_rows(*np.transpose(rows))
    assert (found[0].tolist(), found[1].tolist()) == (first.tolist(), numbers.ravel().tolist())
