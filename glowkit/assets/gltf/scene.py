"""A glTF tree's default scene as one mesh in world space, and the way back for new UVs."""

from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from glowkit.assets.gltf.document import (
    TRIANGLES,
    GltfDocument,
    Json,
    append,
    copied,
    extension,
    texture_slots,
    with_vertices,
)
from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError
from glowkit.geometry.mesh import Mesh, split_by_uv


@dataclass(frozen=True)
class _Placement:
    mesh: int
    primitive: int
    mirrored: bool  # if so, `Scene.mesh` lists each face's corners in reverse


class Scene:
    """`mesh` is what the file shows before any animation, with skins and morphs applied.

    Its `face_materials` index the tree's materials, or are -1. Its UVs include the material's
    texture transform. UVs and normals are zero where the file has none.
    """

    def __init__(self, tree: Json, *sources: Path) -> None:
        self.tree, self.sources = tree, sources
        self._placements: list[_Placement] = []
        parts = []
        shown = sorted(GltfDocument(tree, None).shown_nodes())
        matrices = _world_matrices(tree.get("nodes", []))
        for index in shown:
            node = tree["nodes"][index]
            if "mesh" not in node:
                continue
            # Every node gets a mesh of its own, so that copies can be painted differently.
            mesh = copied(tree["meshes"][node["mesh"]])
            node["mesh"] = append(tree, "meshes", mesh)
            for number, primitive in enumerate(mesh["primitives"]):
                if not self._is_surface(primitive):
                    continue
                part = self._morphed(primitive, node.get("weights") or mesh.get("weights") or [])
                if "skin" in node and "JOINTS_0" in primitive["attributes"]:
                    placed = _skinned(part, primitive, tree["skins"][node["skin"]], matrices)
                else:
                    placed = part.transformed(matrices[index])
                parts.append(placed)
                mirrored = not np.array_equal(placed.faces, part.faces)
                self._placements.append(_Placement(node["mesh"], number, mirrored))
        if not parts:
            raise AssetError("unreadable", "it has no triangles")
        self.mesh = Mesh.join(parts)
        if broken := int((~np.isfinite(self.mesh.vertices).all(axis=1)).sum()):
            raise AssetError("unreadable", f"{broken:,} of its vertices are NaN or infinite")

    @property
    def primitives(self) -> list[Json]:
        """Those that make up `mesh`, in its order."""
        meshes = self.tree["meshes"]
        return [meshes[each.mesh]["primitives"][each.primitive] for each in self._placements]

    def by_primitive(self, values: np.ndarray) -> list[np.ndarray]:
        """(faces, ...) values, as a view for each of `primitives`."""
        ends = np.cumsum([len(primitive["indices"]) // 3 for primitive in self.primitives])
        return np.split(values, ends[:-1])

    def with_uv(self, corner_uv: Floats, attribute: str = "TEXCOORD_0") -> Self:
        """A copy whose tree has these (faces, 3, 2) UVs, with its vertices split at their seams."""
        scene = copy(self)
        scene.tree = copied(self.tree)
        for placement, primitive, uv in zip(
            self._placements, scene.primitives, self.by_primitive(corner_uv), strict=True
        ):
            vertices, faces, vertex_uv = split_by_uv(
                primitive["indices"].reshape(-1, 3), uv[:, ::-1] if placement.mirrored else uv
            )
            primitive.update(with_vertices(primitive, vertices, faces))
            primitive["attributes"][attribute] = vertex_uv
            for target in primitive["targets"]:
                target.pop(attribute, None)
        return scene

    def material_of(self, primitive: Json) -> Json:
        return self.tree["materials"][primitive["material"]] if "material" in primitive else {}

    def _is_surface(self, primitive: Json) -> bool:
        """Not points or lines, nor a wholly clear helper such as a collision shape."""
        material = self.material_of(primitive)
        alpha = material.get("pbrMetallicRoughness", {}).get("baseColorFactor", [1] * 4)[3]
        is_clear = alpha == 0 and material.get("alphaMode", "OPAQUE") != "OPAQUE"
        is_drawn = primitive["mode"] == TRIANGLES and len(primitive["indices"]) > 0
        return is_drawn and not is_clear

    def _morphed(self, primitive: Json, weights: list[float]) -> Mesh:
        attributes = primitive["attributes"]
        vertices = attributes["POSITION"].astype(float)
        for weight, target in zip(weights, primitive["targets"], strict=False):
            if weight and "POSITION" in target:
                vertices += weight * target["POSITION"]
        faces = primitive["indices"].reshape(-1, 3)
        uv = attributes.get("TEXCOORD_0", np.zeros((len(vertices), 2), np.float32))
        return Mesh(
            vertices,
            attributes.get("NORMAL", np.zeros_like(vertices)),
            _material_uv(uv, self.material_of(primitive)),
            faces,
            np.full(len(faces), primitive.get("material", -1)),
        )


def _world_matrices(nodes: list[Json]) -> Floats:
    matrices = np.tile(np.eye(4), (len(nodes), 1, 1))
    for matrix, node in zip(matrices, nodes, strict=True):
        if "matrix" in node:
            matrix[:] = np.reshape(node["matrix"], (4, 4)).T
        else:
            turn = Rotation.from_quat(node.get("rotation", [0, 0, 0, 1])).as_matrix()
            matrix[:3, :3] = turn * node.get("scale", [1, 1, 1])
            matrix[:3, 3] = node.get("translation", [0, 0, 0])
    children = {child for node in nodes for child in node.get("children", [])}
    waiting = [index for index in range(len(nodes)) if index not in children]
    while waiting:
        parent = waiting.pop()
        for child in children.intersection(nodes[parent].get("children", [])):
            children.remove(child)
            matrices[child] = matrices[parent] @ matrices[child]
            waiting.append(child)
    return matrices


def _skinned(part: Mesh, primitive: Json, skin: Json, matrices: Floats) -> Mesh:
    """Joints place a skinned mesh; the transform of its own node does not count."""
    joints = matrices[skin["joints"]]
    if "inverseBindMatrices" in skin:
        joints = joints @ skin["inverseBindMatrices"][: len(joints)].reshape(-1, 4, 4).swapaxes(
            1, 2
        )
    attributes = primitive["attributes"]
    blended = np.zeros((len(part.vertices), 4, 4))
    for name in filter(lambda name: name.startswith("JOINTS_"), attributes):
        weights = attributes[name.replace("JOINTS", "WEIGHTS")]
        for column, weight in zip(attributes[name].T.astype(int), weights.T, strict=True):
            blended += joints[column] * weight[:, None, None]
    blended[blended[:, 3, 3] == 0] = joints[0]
    blended /= blended[:, 3:, 3:].copy()
    linear = blended[:, :3, :3]
    normals = np.einsum("vij,vj->vi", linear, part.normals)
    return replace(
        part,
        vertices=np.einsum("vij,vj->vi", linear, part.vertices) + blended[:, :3, 3],
        normals=normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30),
    )


def _material_uv(uv: Floats, material: Json) -> Floats:
    """Quantised files keep the true scale of their UVs in the texture transform."""
    slots = sorted(texture_slots([material]), key=lambda each: each[1] != "baseColorTexture")
    uses = (owner[slot] for owner, slot in slots)
    first: Json = next((use for use in uses if not use.get("texCoord")), {})
    return transformed_uv(uv, first)


def transformed_uv(uv: Floats, use: Json) -> Floats:
    """As a material's texture slot reads them."""
    if not (transform := extension(use, "KHR_texture_transform")):
        return uv
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    turned = uv * transform.get("scale", [1, 1]) @ np.array([[cos, -sin], [sin, cos]])
    return turned + transform.get("offset", [0, 0])
