import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from support.triangle_shapes import box, seeds

from glowkit.geometry.mesh import Mesh, triangle_areas


def face_normals(triangles):
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def flat_shaded(triangles):
    vertices, count = triangles.reshape(-1, 3), len(triangles)
    normals = face_normals(triangles).repeat(3, axis=0)
    faces = np.arange(3 * count).reshape(-1, 3)
    return Mesh(vertices, normals, vertices[:, :2], faces, np.arange(count))


def test_known_areas():
    triangles = np.array([[[0, 0, 0], [3, 0, 0], [0, 0, 4]], [[0, 0, 0], [1, 1, 1], [2, 2, 2]]])
    assert_array_equal(triangle_areas(triangles), [6, 0])


@pytest.mark.parametrize("mirror", [1, -1])
@given(seeds)
def test_faces_and_normals_point_outward_after_any_transform(mirror, seed):
    matrix = np.eye(4)
    matrix[:3] = np.random.default_rng(seed).normal(size=(3, 4)) * mirror
    cube = flat_shaded(box())
    moved = cube.transformed(matrix)
    assert_allclose(moved.vertices, np.insert(cube.vertices, 3, 1, axis=1) @ matrix[:3].T)
    normals = face_normals(moved.triangles)
    assert_allclose(moved.normals[moved.faces[:, 0]], normals, atol=1e-8)
    assert (np.sum(normals * (moved.triangles[:, 0] - matrix[:3, 3]), axis=1) > 0).all()
    assert_array_equal(moved.uv, cube.uv)


def test_a_flattened_part_keeps_the_normals_of_the_faces_that_remain():
    cube = flat_shaded(box())
    assert_array_equal(cube.transformed(np.diag([2.0, 0, 2, 1])).normals, cube.normals * [0, 1, 0])


@given(seeds)
def test_selecting_from_joined_parts_keeps_each_face_whole(seed):
    parts = [box(), box((1, 2, 3), at=(5, 0, 0))]
    kept = np.random.default_rng(seed).random(24) < seed % 3 / 2
    chosen = Mesh.join([flat_shaded(part) for part in parts]).select(kept)
    assert_array_equal(chosen.triangles, np.concatenate(parts)[kept])
    assert_array_equal(chosen.uv, chosen.vertices[:, :2])
    assert_array_equal(chosen.normals[chosen.faces[:, 0]], face_normals(chosen.triangles))
    assert_array_equal(chosen.face_materials, np.tile(np.arange(12), 2)[kept])
    assert len(chosen.vertices) == 3 * kept.sum()
