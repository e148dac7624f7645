"""Cameras and the geometric maps, against Paint's conventions and against rays cast in NumPy."""

import numpy as np
import pytest
import trimesh
from scipy import ndimage
from scipy.spatial import KDTree
from support.blender_bench import assert_same_maps
from support.gltf_builder import BODY, LANTERN, MAST, SPOUT, TEXTURES, Gltf, lantern

RESOLUTION = 48
X, Y, Z = np.eye(3)
# Where the camera lies, then image right and image up.
AXES = {
    "front": (Z, X, Y),
    "right": (X, -Z, Y),
    "back": (-Z, -X, Y),
    "left": (-X, Z, Y),
    "top": (Y, X, -Z),
    "bottom": (-Y, -X, -Z),
    "front_right": (X + Y + Z, X - Z, 2 * Y - X - Z),
    "back_right": (X + Y - Z, -X - Z, 2 * Y - X + Z),
    "back_left": (-X + Y - Z, Z - X, 2 * Y + X + Z),
    "front_left": (-X + Y + Z, X + Z, 2 * Y + X - Z),
}
SHAPES = {"body": BODY, "mast": MAST, "spout": SPOUT}
PLACEMENT = trimesh.transformations.compose_matrix([3, 3, 3], None, [0.02, 0.13, 0.03], [5, -2, 1])


def cast(triangles, view_name, resolution):
    """For the ray through each pixel's centre: the face hit or -1, and its corners' weights."""
    backward, right, up = trimesh.unitize(np.array(AXES[view_name]))
    steps = ((np.arange(resolution) + 0.5) / resolution - 0.5) * 1.2
    origins = steps[None, :, None] * right - steps[:, None, None] * up + 1.45 * backward
    sides = triangles[:, 1:] - triangles[:, :1]
    systems = np.stack([sides[:, 0], sides[:, 1], np.tile(backward, (len(sides), 1))], axis=2)
    solvers = np.linalg.pinv(systems)
    u, v, depth = np.einsum("fab,hwfb->ahwf", solvers, origins[:, :, None] - triangles[:, 0])
    inside = (u >= 0) & (v >= 0) & (u + v <= 1) & (np.abs(np.linalg.det(systems)) > 1e-7)
    nearest = np.where(inside, depth, np.inf).argmin(axis=2)
    weights = np.stack([1 - u - v, u, v], axis=3)[*np.indices(nearest.shape), nearest]
    return np.where(inside.any(axis=2), nearest, -1), weights


def z_up(vectors):
    return vectors[..., [0, 2, 1]] * [1, -1, 1]


@pytest.fixture(scope="module")
def render(bench, tmp_path_factory):
    gltf = Gltf()
    for name, shape in SHAPES.items():
        gltf.place(shape, gltf.glowing_material(name=name), matrix=PLACEMENT.T.ravel().tolist())
    path = gltf.save(tmp_path_factory.mktemp("geometry") / "lantern.glb")
    return bench.render(path, tuple(AXES), resolution=RESOLUTION)


@pytest.mark.parametrize("name", AXES)
def test_cameras_follow_paint(render, name):
    backward, right, up = trimesh.unitize(np.array(AXES[name]))
    expected = np.vstack([np.column_stack([right, up, backward, 1.45 * backward]), [0, 0, 0, 1]])
    np.testing.assert_allclose(render.asset["cameras"][name], expected, atol=1e-9)


@pytest.mark.parametrize("name", AXES)
def test_maps_agree_with_rays_cast_at_the_stored_mesh(render, name):
    view, triangles = render.views[name], render.vertices[render.faces]
    faces, weights = cast(triangles, name, RESOLUTION)
    hit = faces >= 0
    faces, weights = faces[hit], weights[hit]
    assert hit.sum() > 200

    positions = np.einsum("pc,pca->pa", weights, triangles[faces])
    np.testing.assert_allclose(view.position[hit], 0.5 + z_up(positions) / 1.15, atol=5e-4)
    normals = trimesh.triangles.normals(triangles)[0][faces]
    np.testing.assert_allclose(view.normal[hit], 0.5 + z_up(normals) / 2, atol=0.6 / 255)
    assert (view.material_id[hit] == np.take(render.asset["face_materials"], faces)).all()

    fine_hits = cast(triangles, name, 3 * RESOLUTION)[0] >= 0
    coverage = fine_hits.reshape(RESOLUTION, 3, RESOLUTION, 3).mean(axis=(1, 3))
    assert (np.abs(view.mask - coverage) > 1 / 255).sum() <= 1
    assert (view.material_id[view.mask == 0] == -1).all()
    assert not view.normal[view.mask == 0].any()


@pytest.mark.parametrize("name", AXES)
def test_stored_uvs_sample_the_texture_to_the_albedo(render, name):
    faces, weights = cast(render.vertices[render.faces], name, RESOLUTION)
    # Albedo is averaged over a pixel, so it is compared where a pixel sees a single face.
    within = (ndimage.minimum_filter(faces, 3) == ndimage.maximum_filter(faces, 3)) & (faces >= 0)
    corners = np.reshape(render.asset["uv"], (-1, 2))[render.faces[faces[within]]]
    u, v = np.einsum("pc,pca->ap", weights[within], corners) * 32 - 0.5
    channels = np.moveaxis(TEXTURES["colour"], 2, 0)
    expected = np.transpose([ndimage.map_coordinates(each, [v, u], order=1) for each in channels])
    assert within.sum() > 50
    np.testing.assert_allclose(render.views[name].albedo[within], expected, atol=2 / 255)


def test_the_transform_takes_each_source_part_onto_the_stored_mesh(render):
    for material_id, name in enumerate(render.asset["material_names"]):
        faces = render.faces[np.equal(render.asset["face_materials"], material_id)]
        stored = render.vertices[np.unique(faces)]
        source = SHAPES[name].moved(render.transform @ PLACEMENT).vertices
        assert len(stored) == len(source)
        assert KDTree(stored).query(source)[0].max() < 1e-5
    np.testing.assert_allclose(render.vertices.min(axis=0), -render.vertices.max(axis=0), atol=1e-6)
    assert np.linalg.norm(render.vertices, axis=1).max() == pytest.approx(0.575)


TURN = trimesh.transformations.rotation_matrix(0.6, Z)


@pytest.mark.parametrize(
    "matrices",
    [
        pytest.param([np.diag([-1.0, 1, 1, 1]), np.eye(4)], id="mirrored"),
        pytest.param([np.diag([2.0, 1, 1, 1]), TURN], id="sheared by a parent"),
        pytest.param([np.diag([2.0, 1, -1, 1]), TURN], id="mirrored and sheared"),
        pytest.param([np.diag([2.0, 1, 1, 1]) @ TURN, np.eye(4)], id="sheared by one matrix"),
    ],
)
def test_a_transformed_node_equals_its_baked_mesh(bench, tmp_path, matrices):
    outer, inner = (matrix.T.ravel().tolist() for matrix in matrices)
    gltf = Gltf()
    child = gltf.add("nodes", mesh=gltf.mesh(LANTERN, gltf.glowing_material()), matrix=inner)
    gltf.root(children=[child], matrix=outer)
    render = bench.render(gltf.save(tmp_path / "node.glb"))
    baked = lantern(LANTERN.moved(matrices[0] @ matrices[1]))
    assert_same_maps(render, bench.render(baked.save(tmp_path / "baked.glb")))

    mesh = trimesh.Trimesh(render.vertices, render.faces, process=False)
    assert mesh.volume > 0
    stored_normals = np.reshape(render.asset["normals"], (-1, 3))[render.faces[:, 0]]
    np.testing.assert_allclose(stored_normals, mesh.face_normals, atol=0.01)
