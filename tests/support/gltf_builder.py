"""Small glTF files, built by hand so that tests know every number in them."""

import io
import json
import struct
from typing import NamedTuple

import numpy as np
import trimesh
from PIL import Image

COMPONENT_TYPES = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class Shape(NamedTuple):
    vertices: np.ndarray
    normals: np.ndarray
    uv: np.ndarray
    faces: np.ndarray

    def moved(self, matrix):
        normals = self.normals @ np.linalg.inv(matrix[:3, :3])
        return self._replace(
            vertices=trimesh.transform_points(self.vertices, matrix),
            normals=trimesh.unitize(normals),
            faces=self.faces[:, ::-1] if np.linalg.det(matrix) < 0 else self.faces,
        )

    def at_texel(self, u, v):
        return self._replace(uv=np.tile([u, v], (len(self.uv), 1)))


def quad(centre, right, up):
    """`right` and `up` reach from the centre to the sides."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return Shape(
        centre + corners @ np.array([right, up], float),
        np.tile(trimesh.unitize(np.cross(right, up).astype(float)), (4, 1)),
        0.5 + corners * [0.4, -0.4],
        np.array([[0, 1, 2], [0, 2, 3]]),
    )


def join(*shapes):
    starts = np.cumsum([0] + [len(shape.vertices) for shape in shapes])
    shapes = [shape._replace(faces=shape.faces + starts[n]) for n, shape in enumerate(shapes)]
    return Shape(*map(np.concatenate, zip(*shapes, strict=True)))


def box(size, centre=(0, 0, 0)):
    half = np.diag(size) / 2
    return join(
        *(
            quad(centre + sign * half[axis], sign * half[axis - 2], half[axis - 1])
            for axis in range(3)
            for sign in (1, -1)
        )
    )


# No two views of these look alike. The body's underside is at y = -0.3.
BODY = box((0.9, 0.6, 0.5))
MAST = box((0.2, 0.5, 0.16), (0.27, 0.52, -0.11))
SPOUT = box((0.22, 0.18, 0.5), (-0.2, 0.15, 0.36)).moved(
    trimesh.transformations.euler_matrix(0.2, -0.3, 0.1)
)
LANTERN = join(BODY, MAST, SPOUT)

_V, _U = (np.indices((32, 32)) + 0.5) / 32
_PATCH = (_U > 0.25) & (_U < 0.6) & (_V > 0.2) & (_V < 0.5)
TEXTURES = {
    "colour": np.dstack([0.2 + 0.7 * _U, 0.9 - 0.6 * _V, 0.3 + 0.4 * _U * _V]),
    "glow": _PATCH[..., None] * np.array([1, 0.6, 0.2]),
    "metallic": _U,
    "roughness": 0.3 + 0.6 * _V,
    "packed": np.dstack([np.ones_like(_U), 0.3 + 0.6 * _V, _U]),
}


def png(texels, image_format="PNG"):
    file = io.BytesIO()
    levels = np.rint(np.array(texels) * 255).astype(np.uint8)
    Image.fromarray(levels).save(file, image_format, lossless=True)
    return file.getvalue()


class Gltf:
    def __init__(self):
        self.json = {"asset": {"version": "2.0"}, "scenes": [{"nodes": []}], "scene": 0}
        self.binary = b""

    def add(self, kind, **item):
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def require(self, extension):
        for kind in ("extensionsUsed", "extensionsRequired"):
            self.json.setdefault(kind, []).append(extension)

    def append(self, data):
        place = {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data)}
        self.binary += data + bytes(-len(data) % 4)
        return place

    def accessor(self, values, dtype="f4", **fields):
        values = np.array(values).astype(dtype).reshape(len(values), -1)
        return self.add(
            "accessors",
            bufferView=self.add("bufferViews", **self.append(values.tobytes())),
            componentType=COMPONENT_TYPES[dtype],
            count=len(values),
            **{"type": ACCESSOR_TYPES[values.shape[1]], **fields},
        )

    def image(self, data, mime_type="image/png"):
        view = self.add("bufferViews", **self.append(data))
        return self.add("images", bufferView=view, mimeType=mime_type)

    def texture(self, source):
        """From texels, an encoded image or a URI."""
        if isinstance(source, str):
            image = self.add("images", uri=source)
        else:
            image = self.image(source if isinstance(source, bytes) else png(source))
        return {"index": self.add("textures", source=image)}

    def material(self, surface=None, **fields):
        return self.add("materials", pbrMetallicRoughness=surface or {}, **fields)

    def glowing_material(self, glow=TEXTURES["glow"], **fields):
        surface = {
            "baseColorTexture": self.texture(TEXTURES["colour"]),
            "metallicRoughnessTexture": self.texture(TEXTURES["packed"]),
        }
        fields = {"name": "shell", "emissiveFactor": [1, 1, 1], **fields}
        return self.material(surface, emissiveTexture=self.texture(glow), **fields)

    def primitive(self, shape, material, **attributes):
        attributes = {
            "POSITION": self.accessor(shape.vertices),
            "NORMAL": self.accessor(shape.normals),
            "TEXCOORD_0": self.accessor(shape.uv),
            **attributes,
        }
        indices = self.accessor(shape.faces.ravel(), "u2")
        return {"attributes": attributes, "indices": indices, "material": material}

    def mesh(self, shape, material, **attributes):
        return self.add("meshes", primitives=[self.primitive(shape, material, **attributes)])

    def root(self, **node):
        self.json["scenes"][0]["nodes"].append(index := self.add("nodes", **node))
        return index

    def place(self, shape, material, **node):
        return self.root(mesh=self.mesh(shape, material), **node)

    def save(self, path):
        buffer = {"byteLength": len(self.binary)}
        if path.suffix == ".gltf":
            buffer["uri"] = path.with_suffix(".bin").name
            path.with_suffix(".bin").write_bytes(self.binary)
        document = self.json | {"buffers": [buffer, *self.json.get("buffers", [])]}
        content = json.dumps(document).encode()
        if path.suffix == ".glb":
            content += b" " * (-len(content) % 4)
            content = struct.pack("<I4s", len(content), b"JSON") + content
            content += struct.pack("<I4s", len(self.binary), b"BIN") + self.binary
            content = struct.pack("<4sII", b"glTF", 2, len(content) + 12) + content
        path.write_bytes(content)
        return path


def lantern(shape=LANTERN, **material):
    gltf = Gltf()
    gltf.place(shape, gltf.glowing_material(**material))
    return gltf


def emissive_strength(strength):
    return {"KHR_materials_emissive_strength": {"emissiveStrength": strength}}
