"""What Blender can be asked to do, and what it answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.summary import STORED_SUMMARY, AssetSummary, Credit, Text
from glowkit.geometry.clusters import Clusters
from glowkit.geometry.lights import LightName
from glowkit.manifests.stored_render import StoredRender

DeviceChoice = Literal["auto", "cpu", "gpu"]


@dataclass(frozen=True)
class InspectJob:
    """Load an asset and measure it. Answered with an `Inspection`."""

    asset: AssetFile


class Inspection(BaseModel, frozen=True):
    """Measurements only, so that changing a threshold never needs Blender again."""

    summary: AssetSummary = Field(validation_alias=STORED_SUMMARY)
    credit: Credit
    # Of the side files that only an import reveals; glTF's are known from its JSON.
    side_file_hashes: tuple[str, ...]
    side_files: tuple[Path | None, ...]
    missing_textures: tuple[Text, ...]
    dropped_triangle_count: int
    texture_entropy: float | None  # None without a base-colour texture
    emission_base_color_difference: float | None  # the largest over materials that have both maps
    shape_descriptor: tuple[float, ...] | None  # None, like the next, without a surface
    clusters: Clusters | None


class RenderPlan(BaseModel, frozen=True):
    """With the asset's content, this fixes the images. The glow layer is always rendered."""

    views: tuple[str, ...]
    lights: tuple[LightName, ...]
    maps: bool
    resolution: int
    samples: int
    # HDRIs to draw from: absolute paths, or the names of Blender's own. Empty means all those.
    environments: tuple[Path, ...] = ()


@dataclass(frozen=True)
class RenderJob:
    """Render an asset into `target`."""

    asset: AssetFile
    plan: RenderPlan
    seed: int
    device: DeviceChoice
    threads: int
    target: StoredRender
