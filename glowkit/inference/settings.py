"""The settings of `glowkit texture` and `glowkit materials`."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from glowkit.core.limits import MeshLimits
from glowkit.core.settings import Settings
from glowkit.imaging.scores import GLOW_THRESHOLD


class MeshSettings(Settings):
    texture_size: Annotated[int, Field(ge=64, le=8192)] = 2048  # Paint's
    keep_uvs: bool = True  # if they are usable
    up: Literal["y", "z"] = "y"  # only turns the cameras
    whole_scene: bool = False  # frame a ground plane and far specks too
    limits: MeshLimits = MeshLimits()


class VotingSettings(Settings):
    metaclass: str | None = None  # allows only its classes
    unify: bool = True
    colour_gap: Annotated[float, Field(gt=0, le=2)] = 0.1  # between sRGB colours of one region
    crease: Annotated[float, Field(gt=0, le=90)] = 50  # in degrees; a sharper one parts regions


class MaterialSettings(MeshSettings, VotingSettings):
    pass


class TextureSettings(MeshSettings):
    max_views: Annotated[int, Field(ge=6, le=16)] = 8  # the most that Paint's own demo uses
    # None, here and next, is the checkpoint's own.
    steps: Annotated[int, Field(ge=1, le=1000)] | None = None
    guidance: NonNegativeFloat | None = None
    strength: NonNegativeFloat | None = None  # None estimates it from the picture
    haze: Annotated[float, Field(ge=0, lt=1)] = GLOW_THRESHOLD  # linear emission that becomes black
    compile: bool = False  # takes minutes, which a long folder of meshes on a GPU wins back
    materials: VotingSettings = VotingSettings()  # with a material segmenter
