"""Take every measurement that needs the asset loaded but not rendered."""

from pathlib import Path

import numpy as np

from glowkit.assets.asset_file import AssetFile, side_file_hashes
from glowkit.core.limits import Limits
from glowkit.geometry.clusters import measure_clusters
from glowkit.geometry.fingerprint import shape_descriptor
from glowkit.imaging.colour import colour_entropy
from glowkit.rendering.blender.load.loading import load_asset
from glowkit.rendering.jobs import Inspection


def inspect_asset(asset: AssetFile, limits: Limits, scratch: Path) -> Inspection:
    loaded = load_asset(asset, limits, scratch)
    readings = loaded.materials.values()
    # By identity, so that a texture counts once however many materials share it.
    texels = {id(each): each.samples for read in readings for each in read.base_colour_textures}
    differences = [reading.emission_base_colour_difference for reading in readings]
    triangles = loaded.mesh.triangles if loaded.mesh else None
    return Inspection(
        summary=loaded.summary,
        credit=loaded.imported.credit,
        side_file_hashes=side_file_hashes(loaded.side_files),
        # JSON cannot hold a path that is not UTF-8. As None, it is looked at afresh each time.
        side_files=tuple(path if str(path).isprintable() else None for path in loaded.side_files),
        missing_textures=tuple(loaded.missing_textures),
        dropped_triangle_count=int((~loaded.kept_faces).sum()),
        texture_entropy=colour_entropy(np.concatenate([*texels.values()])) if texels else None,
        emission_base_color_difference=max(
            (value for value in differences if value is not None), default=None
        ),
        shape_descriptor=None if triangles is None else shape_descriptor(triangles),
        clusters=None if triangles is None else measure_clusters(triangles),
    )
