"""Load an asset: import it, read its materials, and find and frame the object itself."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import bpy
import numpy as np

from glowkit.assets.asset_file import AssetFile, Staging
from glowkit.assets.summary import AssetSummary
from glowkit.core.arrays import Flags, Floats
from glowkit.core.limits import Limits
from glowkit.geometry.cameras import Y_UP_TO_Z_UP
from glowkit.geometry.mesh import Mesh
from glowkit.geometry.normalisation import normalising_transform, object_faces
from glowkit.rendering.blender.load.importers import Imported, import_file
from glowkit.rendering.blender.load.materials import (
    MaterialReading,
    clear_faces,
    make_lit,
    missing_textures,
    read_material,
)
from glowkit.rendering.blender.load.parts import Part, freeze_scene
from glowkit.rendering.blender.load.textures import Textures

NO_MATERIAL = "(no material)"


@dataclass(frozen=True)
class LoadedAsset:
    imported: Imported
    side_files: list[Path | None]
    textures: Textures
    parts: list[Part]
    kept_faces: Flags  # over the faces of every placement of every part, in that order
    mesh: Mesh | None  # normalised, in glTF axes; None if no face has any area
    transform: Floats
    # In the order of the mesh's material ids. `default_material` stands in where a face has none.
    materials: dict[bpy.types.Material, MaterialReading]
    default_material: bpy.types.Material

    @property
    def missing_textures(self) -> list[str]:
        return missing_textures(self.materials.values(), self.textures)

    @property
    def summary(self) -> AssetSummary:
        placed_vertices = sum(len(part.mesh.vertices) * len(part.placements) for part in self.parts)
        return AssetSummary(
            vertex_count=len(self.mesh.vertices) if self.mesh else placed_vertices,
            triangle_count=int(self.kept_faces.sum()),
            materials=tuple(
                reading.summary
                for material, reading in self.materials.items()
                if material != self.default_material
            ),
        )


def load_asset(asset: AssetFile, limits: Limits, scratch: Path) -> LoadedAsset:
    """The one way into Blender for inspection and rendering. It replaces the whole session."""
    staging = Staging(asset, scratch)
    imported = import_file(staging, limits)
    textures = Textures(limits, scratch)
    parts = freeze_scene(limits)
    default = bpy.data.materials.new(NO_MATERIAL)
    loaded = partial(LoadedAsset, imported, staging.side_files, textures, parts)
    if not parts:
        return loaded(np.zeros(0, bool), None, np.eye(4), {}, default)

    ids: dict[bpy.types.Material, int] = {}
    placed = []
    for part in parts:
        slot_ids = np.full(len(part.materials), -1)
        for slot in np.unique(part.mesh.face_materials):
            slot_ids[slot] = ids.setdefault(part.materials[slot] or default, len(ids))
        mesh = replace(part.mesh, face_materials=slot_ids[part.mesh.face_materials])
        placed += [mesh.transformed(Y_UP_TO_Z_UP.T @ matrix) for matrix in part.placements]
    whole = Mesh.join(placed)

    for material in ids:
        make_lit(material)
    readings = [read_material(each, imported.material_name(each), textures) for each in ids]
    visible = np.ones(len(whole.faces), bool)
    for material, material_id in ids.items():
        own = whole.face_materials == material_id
        visible[own] = ~clear_faces(material, whole.uv[whole.faces[own]], textures)
    glows = np.array([reading.summary.emission_peak > 0 for reading in readings])
    kept = object_faces(whole.triangles, visible, glows[whole.face_materials])
    if not kept.any():
        return loaded(kept, None, np.eye(4), {}, default)

    body = whole.select(kept)
    transform = normalising_transform(body.vertices)
    used, face_materials = np.unique(body.face_materials, return_inverse=True)
    mesh = replace(body.transformed(transform), face_materials=face_materials)
    found = list(ids)
    materials = {found[index]: readings[index] for index in used}
    return loaded(kept, mesh, transform, materials, default)
