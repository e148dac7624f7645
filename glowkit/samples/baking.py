"""Paint an assembly's patches into one texture atlas, and encode the result as a GLB."""

import io
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from glowkit.assets.gltf.document import Json, append
from glowkit.assets.gltf.writer import Storage
from glowkit.samples.assembly import Assembly
from glowkit.samples.patterns import Canvas
from glowkit.samples.shapes import Patch

ATLAS_SIDE = 512
PADDING = 2
# Lettering and thin lines need more texels than plain grain does.
_DECAL_DETAIL = 1.6


@dataclass(frozen=True)
class Slot:
    """A patch's rectangle in the atlas, without its padding. Tall patches lie on their side."""

    left: int
    top: int
    width: int
    height: int
    sideways: bool

    def uvs(self, patch: Patch) -> np.ndarray:
        """(rows, columns, 2), with glTF's origin at the top left."""
        right, up = np.moveaxis((patch.chart - patch.chart.min(axis=(0, 1))) / patch.size, -1, 0)
        local = np.stack([1 - up, 1 - right] if self.sideways else [right, 1 - up], axis=-1)
        return (local * (self.width, self.height) + (self.left, self.top)) / ATLAS_SIDE

    def canvas(self, patch: Patch, rng: np.random.Generator) -> Canvas:
        """The upright patch. The canvas includes the padding, so filtering shows no seam."""
        columns, rows = (self.height, self.width) if self.sideways else (self.width, self.height)
        width, height = patch.size.tolist()
        x, y = _centres(columns) * width, -_centres(rows) * height
        texel = max(width / columns, height / rows)
        return Canvas(x[None], y[:, None], width, height, texel, patch.outline, rng)

    def paste(self, atlas: np.ndarray, painted: np.ndarray) -> None:
        rows = slice(self.top - PADDING, self.top + self.height + PADDING)
        columns = slice(self.left - PADDING, self.left + self.width + PADDING)
        atlas[rows, columns] = np.rot90(painted) if self.sideways else painted


def pack_atlas(sizes: np.ndarray) -> list[Slot]:
    """Shelf-pack (patches, 2) widths and heights, at about the largest scale that fits."""
    lying = np.sort(sizes, axis=1)[:, ::-1]
    density = ATLAS_SIDE * np.sqrt(0.9 / sizes.prod(axis=1).sum())
    while density > 1:
        texels = np.clip(np.ceil(lying * density), 2, ATLAS_SIDE - 2 * PADDING).astype(int)
        if corners := _shelve((texels + 2 * PADDING).tolist()):
            return [
                Slot(left + PADDING, top + PADDING, width, height, bool(size[1] > size[0]))
                for (left, top), (width, height), size in zip(
                    corners, texels.tolist(), sizes, strict=True
                )
            ]
        density *= 0.96
    raise ValueError(f"{len(sizes)} patches do not fit in a {ATLAS_SIDE} px atlas")


@dataclass(frozen=True)
class Primitive:
    material: str
    positions: np.ndarray
    normals: np.ndarray
    uvs: np.ndarray
    triangles: np.ndarray
    glows: bool


@dataclass(frozen=True)
class BakedSample:
    """One mesh for each material, and the uint8 textures that they share, in glTF's channels."""

    primitives: tuple[Primitive, ...]
    base_colour: np.ndarray
    metallic_roughness: np.ndarray | None
    emission: np.ndarray | None
    emissive_factor: tuple[float, float, float] | None = (1.0, 1.0, 1.0)
    alpha_mode: Literal["OPAQUE", "MASK"] = "OPAQUE"
    has_materials: bool = True


def bake(parts: Assembly, rng: np.random.Generator) -> BakedSample:
    sizes = [piece.patch.size * (_DECAL_DETAIL if piece.decals else 1) for piece in parts.pieces]
    base_colour = np.full((ATLAS_SIDE, ATLAS_SIDE, 3), 96, dtype=np.uint8)
    metallic_roughness = np.full_like(base_colour, (255, 128, 0))
    emission = np.zeros_like(base_colour)
    placed = defaultdict(list)
    glowing = set()
    for piece, slot in zip(parts.pieces, pack_atlas(np.array(sizes)), strict=True):
        canvas = slot.canvas(piece.patch, rng)
        texels = piece.material.paint(canvas)
        for decal in piece.decals:
            decal(canvas, texels)
        slot.paste(base_colour, _to_bytes(texels.colour))
        slot.paste(metallic_roughness[..., 1], _to_bytes(texels.roughness))
        slot.paste(metallic_roughness[..., 2], _to_bytes(texels.metallic))
        if texels.emission.any():
            slot.paste(emission, _to_bytes(texels.emission))
            glowing.add(piece.material.name)
        placed[piece.material.name].append((piece.patch, slot))
    primitives = tuple(_merge(name, patches, name in glowing) for name, patches in placed.items())
    return BakedSample(primitives, base_colour, metallic_roughness, emission)


def encode_sample(baked: BakedSample, title: str) -> bytes:
    extras = {"title": title, "author": "glowkit samples", "license": "CC0-1.0"}
    tree: Json = {"asset": {"version": "2.0", "generator": "glowkit", "extras": extras}, "scene": 0}
    storage = Storage(tree)
    primitives = [_geometry(storage, primitive) for primitive in baked.primitives]
    if baked.has_materials:
        for primitive, material in zip(primitives, _materials(tree, storage, baked), strict=True):
            primitive["material"] = append(tree, "materials", material)
    mesh = append(tree, "meshes", {"name": title, "primitives": primitives})
    append(tree, "scenes", {"nodes": [append(tree, "nodes", {"name": title, "mesh": mesh})]})
    return storage.glb(tree)


def _shelve(sizes: list[list[int]]) -> list[tuple[int, int]] | None:
    corners = [(0, 0)] * len(sizes)
    shelves: list[list[int]] = []  # the left and top of the free space on each
    bottom = 0
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index][1]):
        width, height = sizes[index]
        shelf = next((shelf for shelf in shelves if shelf[0] + width <= ATLAS_SIDE), None)
        if shelf is None:
            shelf = [0, bottom]
            shelves.append(shelf)
            bottom += height
            if bottom > ATLAS_SIDE:
                return None
        corners[index] = (shelf[0], shelf[1])
        shelf[0] += width
    return corners


def _centres(count: int) -> np.ndarray:
    return (np.arange(-PADDING, count + PADDING, dtype=np.float32) + 0.5) / count - 0.5


def _merge(material: str, placed: list[tuple[Patch, Slot]], glows: bool) -> Primitive:
    positions, normals, uvs, triangles = [], [], [], []
    first_vertex = 0
    for patch, slot in placed:
        positions.append(patch.positions.reshape(-1, 3))
        normals.append(patch.normals.reshape(-1, 3))
        uvs.append(slot.uvs(patch).reshape(-1, 2))
        triangles.append(patch.triangles() + first_vertex)
        first_vertex += len(positions[-1])
    # Each pole leaves one vertex that no triangle uses.
    used, indices = np.unique(np.concatenate(triangles), return_inverse=True)
    return Primitive(
        material,
        np.concatenate(positions)[used],
        np.concatenate(normals)[used],
        np.concatenate(uvs)[used],
        indices.reshape(-1, 3),
        glows,
    )


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return (np.clip(values, 0, 1) * 255 + 0.5).astype(np.uint8)


def _geometry(storage: Storage, primitive: Primitive) -> Json:
    arrays = {
        "POSITION": primitive.positions,
        "NORMAL": primitive.normals,
        "TEXCOORD_0": primitive.uvs,
    }
    attributes = {
        name: storage.attribute(it.astype("<f4"), bounds=True) for name, it in arrays.items()
    }
    return {"attributes": attributes, "indices": storage.indices(primitive.triangles)}


def _materials(tree: Json, storage: Storage, baked: BakedSample) -> list[Json]:
    def texture(name: str, pixels: np.ndarray, lossy: bool = False) -> Json:
        stream = io.BytesIO()
        if lossy:
            Image.fromarray(pixels).save(stream, "JPEG", quality=93, subsampling=0)
        else:
            Image.fromarray(pixels).save(stream, "PNG", compress_level=2)
        source = append(tree, "images", {"name": name} | storage.image(stream.getvalue()))
        return {"index": append(tree, "textures", {"source": source})}

    # JPEG suits grain, but has no alpha, and would smear the other maps' exact zeros.
    base = texture("base_color", baked.base_colour, lossy=baked.alpha_mode == "OPAQUE")
    pbr: Json = {"baseColorTexture": base}
    if baked.metallic_roughness is None:
        pbr |= {"metallicFactor": 0.0, "roughnessFactor": 0.5}
    else:
        pbr["metallicRoughnessTexture"] = texture("metallic_roughness", baked.metallic_roughness)
    emissive: Json = {}
    if baked.emissive_factor is not None:
        emissive["emissiveFactor"] = baked.emissive_factor
    if baked.emission is baked.base_colour:
        emissive["emissiveTexture"] = base
    elif baked.emission is not None:
        emissive["emissiveTexture"] = texture("emission", baked.emission)
    shared = {"pbrMetallicRoughness": pbr, "alphaMode": baked.alpha_mode}
    return [
        {"name": primitive.material, **shared, **(emissive if primitive.glows else {})}
        for primitive in baked.primitives
    ]
