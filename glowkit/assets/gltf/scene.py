"""A glTF tree's default scene as one mesh in world space, which can be given new UVs."""

from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from scipy.spatial.transform import Rotation

from glowkit.assets.gltf.document import (
    TRIANGLES,
    GltfDocument,
    Json,
    append,
    compacted,
    copied,
    extension,
    texture_slots,
    with_vertices,
)
from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError
from glowkit.core.limits import MeshLimits
from glowkit.geometry.mesh import Mesh, split_by_uv


class Scene:
    """`mesh` is what the file shows before any animation, with skins and morphs applied.

    Its `face_materials` index the tree's materials, or are -1. UVs and normals are zero where the
    file has none. With `transform_uv`, the UVs include the material's texture transform. A face
    with a NaN or infinite vertex is taken out of the tree.
    """

    def __init__(
        self,
        tree: Json,
        *sources: Path,
        limits: MeshLimits | None = None,
        transform_uv: bool = True,
    ) -> None:
        self.tree, self.sources, self.limits = tree, sources, limits or MeshLimits()
        self._transform_uv = transform_uv
        self._placements: list[_Placement] = []
        parts, broken = [], 0
        shown = sorted(GltfDocument(tree, None).shown_nodes())
        matrices = _world_matrices(tree.get("nodes", []))
        nodes = {index: tree["nodes"][index] for index in shown if "mesh" in tree["nodes"][index]}
        drawn = []
        for index, node in nodes.items():
            # Every node gets a mesh of its own, so that copies can be painted differently.
            mesh = copied(tree["meshes"][node["mesh"]])
            node["mesh"] = append(tree, "meshes", mesh)
            for number, primitive in enumerate(mesh["primitives"]):
                if primitive["mode"] == TRIANGLES and len(primitive["indices"]):
                    drawn.append((index, mesh, number, primitive))
        # As in curation, clear helpers such as collision shapes count only if nothing else shows.
        visible = [each for each in drawn if not self._is_clear(each[-1])]
        for index, mesh, number, primitive in visible or drawn:
            node = nodes[index]
            part = self._morphed(primitive, node.get("weights") or mesh.get("weights") or [])
            if "skin" in node and "JOINTS_0" in primitive["attributes"]:
                placed = _skinned(part, primitive, tree["skins"][node["skin"]], matrices)
            else:
                placed = part.transformed(matrices[index])
            mirrored = not np.array_equal(placed.faces, part.faces)
            if not (is_finite := np.isfinite(placed.vertices.astype(np.float32)).all(axis=1)).all():
                broken += (~is_finite).sum()
                kept = is_finite[part.faces].all(axis=1)
                primitive.update(compacted(primitive | {"indices": part.faces[kept]}))
                placed = placed.select(kept)
            if len(placed.faces):
                parts.append(placed)
                self._placements.append(_Placement(node["mesh"], number, mirrored))
        if not parts:
            cause = f"{broken:,} of its vertices are NaN or infinite"
            raise AssetError("unreadable", cause if broken else "it has no triangles")
        self.mesh = Mesh.join(parts)

    @property
    def primitives(self) -> list[Json]:
        """The primitives that make up `mesh`, in its order."""
        meshes = self.tree["meshes"]
        return [meshes[each.mesh]["primitives"][each.primitive] for each in self._placements]

    def by_primitive(self, values: np.ndarray) -> list[np.ndarray]:
        """Splits (faces, ...) values into a view for each of `primitives`."""
        ends = np.cumsum([len(primitive["indices"]) // 3 for primitive in self.primitives])
        return np.split(values, ends[:-1])

    def with_uv(
        self, corner_uv: Annotated[Floats, "faces 3 2"], attribute: str = "TEXCOORD_0"
    ) -> Self:
        """A copy whose tree has these UVs, with its vertices split at their seams."""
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

    def _is_clear(self, primitive: Json) -> bool:
        material = self.material_of(primitive)
        alpha = material.get("pbrMetallicRoughness", {}).get("baseColorFactor", [1] * 4)[3]
        return alpha == 0 and material.get("alphaMode", "OPAQUE") != "OPAQUE"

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
            _material_uv(uv, self.material_of(primitive)) if self._transform_uv else uv,
            faces,
            np.full(len(faces), primitive.get("material", -1)),
        )


def transformed_uv(uv: Floats, use: Json) -> Floats:
    """The UVs at which a material's texture slot reads."""
    if not (transform := extension(use, "KHR_texture_transform")):
        return uv
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    turned = uv * transform.get("scale", [1, 1]) @ np.array([[cos, -sin], [sin, cos]])
    return turned + transform.get("offset", [0, 0])


@dataclass(frozen=True)
class _Placement:
    mesh: int
    primitive: int
    mirrored: bool  # if so, `Scene.mesh` lists each face's corners in reverse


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
        bindings = skin["inverseBindMatrices"][: len(joints)].reshape(-1, 4, 4)
        joints = joints @ bindings.swapaxes(1, 2)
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
