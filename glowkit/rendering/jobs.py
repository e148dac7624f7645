"""The jobs that the Blender process takes, and its answers."""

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
    # These are the side files that only an import reveals. A glTF lists its own in its JSON.
    side_file_hashes: tuple[str, ...]
    side_files: tuple[Path | None, ...]
    missing_textures: tuple[Text, ...]
    dropped_triangle_count: int
    texture_entropy: float | None  # None without a base-colour texture
    emission_base_color_difference: float | None  # the largest over materials that have both maps
    shape_descriptor: tuple[float, ...] | None  # None if no face has any area
    clusters: Clusters | None  # likewise


class RenderPlan(BaseModel, frozen=True):
    """The plan and the asset's content determine the images. Glow is always rendered."""

    views: tuple[str, ...]
    lights: tuple[LightName, ...]
    maps: bool
    resolution: int
    samples: int
    # HDRIs to draw from: absolute paths, or names of Blender's own. Empty means all of Blender's.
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


@dataclass(frozen=True)
class ConvertJob:
    """Write an asset as the GLB file `target`. Answered with a `Conversion`."""

    asset: AssetFile
    target: Path


@dataclass(frozen=True)
class Conversion:
    credit: Credit
    side_files: list[Path]
    missing_textures: list[str]  # black in the GLB
    baked_materials: list[str]  # those with patterns that glTF's materials cannot express


Job = InspectJob | RenderJob | ConvertJob
