"""Point every path in the Blender session at a staged file."""

import os
from pathlib import Path

import bpy

from glowkit.assets.asset_file import Staging
from glowkit.rendering.blender.load.blend_libraries import as_reference


def relink_files(staging: Staging) -> None:
    for image in bpy.data.images:
        # Each of these would read files that its path does not name.
        if image.source in ("MOVIE", "SEQUENCE"):
            image.source = "FILE"
    for item in (*bpy.data.images, *bpy.data.fonts, *bpy.data.cache_files):
        if item.filepath not in ("", "<builtin>") and not getattr(item, "packed_file", None):
            _relink(item, staging)

    bpy.data.batch_remove([*bpy.data.volumes, *bpy.data.sounds, *bpy.data.movieclips])
    for placed in bpy.data.objects:
        for modifier in placed.modifiers:
            if modifier.type == "MESH_CACHE":
                _relink(modifier, staging)
    for tree in bpy.data.node_groups:
        # Their paths can be computed, so they cannot be checked.
        for node in [
            node for node in tree.nodes if node.bl_idname.startswith("GeometryNodeImport")
        ]:
            tree.nodes.remove(node)


def _relink(item: bpy.types.bpy_struct, staging: Staging) -> None:
    if Path(os.path.normpath(item.filepath)).is_relative_to(staging.folder):
        return
    library = item.id_data.library
    owner = library and staging.asset.path.parent / as_reference(library.filepath)
    item.filepath = str(staging.link(as_reference(item.filepath), beside=owner))
