"""Meshes and maps whose right answers are known."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.gltf.document import GltfDocument
from glowkit.assets.gltf.reader import read_tree
from glowkit.assets.load import load_scene
from glowkit.geometry.mesh import Mesh
from glowkit.geometry.surface import Surface
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import MeshSettings
from glowkit.inference.texturing.textured import Textured
from glowkit.inference.texturing.views import AXIS_CAMERAS
from glowkit.manifests.labels import MIO
from support.gltf_builder import Gltf


class RedIsMetal:
    """A segmenter whose answers are known. What is not more red than blue is wood."""

    labels = MIO

    def __init__(self, resolution=48):
        self.resolution = resolution

    def votes(self, picture, side, metaclass=None):
        step = len(picture) // side
        centres = picture[step // 2 :: step, step // 2 :: step]
        is_red = centres[..., 0] > centres[..., 2]
        return np.eye(14)[np.where(is_red, MIO.label("metal"), MIO.label("wood")) - 1]


def surface_of(vertices, faces):
    vertices, faces = np.asarray(vertices, float), np.asarray(faces)
    mesh = Mesh(vertices, vertices, vertices[:, :2], faces, np.zeros(len(faces), int))
    return Surface.frame(mesh)


def saved(folder, *shapes):
    """A GLB with a node for each shape, all of one material."""
    gltf = Gltf()
    material = gltf.material()
    for shape in shapes:
        gltf.place(shape, material)
    return gltf.save(folder / "mesh.glb")


def prepared(path, **settings):
    return PreparedMesh.prepare(load_scene(path), MeshSettings(**{"texture_size": 128, **settings}))


def axis_rasters(mesh, resolution=64):
    return [mesh.rasteriser.view(camera, resolution) for camera in AXIS_CAMERAS]


def face_view(raster, face_colours):
    """Each face in its own colour, mixed where a pixel holds several, as a camera would."""
    hit = (raster.rays.faces >= 0)[..., None]
    return raster.image((face_colours[raster.rays.faces] * hit).sum(axis=0) / hit.sum(axis=0))


def plainly_textured(path, **changes):
    mesh = prepared(path, texture_size=64)
    grey = np.full((64, 64, 3), 0.5, np.float32)
    return replace(Textured(mesh, np.ones((4, 4, 4)), grey, grey, None, 2.0, {}), **changes)


def tree_of(path):
    return read_tree(GltfDocument.read(path), AssetFile(path, path.parent))


def texels_of(tree, use):
    image = tree["images"][tree["textures"][use["index"]]["source"]]
    return np.asarray(Image.open(io.BytesIO(image["data"])))
