"""The settings of `glowkit texture` and `glowkit materials`."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from glowkit.core.limits import MeshLimits
from glowkit.core.settings import Settings
from glowkit.imaging.scores import GLOW_THRESHOLD


class MeshSettings(Settings):
    """How a mesh is read, framed and given a UV atlas."""

    texture_size: Annotated[int, Field(ge=64, le=8192)] = 2048
    """The side of the maps, in texels. The default is Hunyuan3D Paint's."""
    keep_uvs: bool = True
    """Keep the mesh's own UVs if they are usable. False always unwraps."""
    up: Literal["y", "z"] = "y"
    """The mesh's up axis. It turns the cameras, not the mesh."""
    whole_scene: bool = False
    """Frame a ground plane and far specks too."""
    limits: MeshLimits = MeshLimits()
    """The largest mesh that is read."""


class VotingSettings(Settings):
    """How the segmenter's views decide each texel's class."""

    metaclass: str | None = None
    """Allow only the MIO classes of a car, furniture, building, instrument or plant."""
    unify: bool = True
    """Give each region of similar colour and orientation a single class."""
    colour_gap: Annotated[float, Field(gt=0, le=2)] = 0.1
    """Regions stay apart if their mean sRGB colours are further apart than this."""
    crease: Annotated[float, Field(gt=0, le=90)] = 50
    """Regions stay apart if the surface between them turns by more degrees than this."""


class MaterialSettings(MeshSettings, VotingSettings):
    """The settings of `glowkit materials`."""


class TextureSettings(MeshSettings):
    """The settings of `glowkit texture`."""

    max_views: Annotated[int, Field(ge=6, le=16)] = 8
    """The most views to generate. The default is the most that Hunyuan3D Paint's demo uses."""
    steps: Annotated[int, Field(ge=1, le=1000)] | None = None
    """The number of sampling steps. The default is the checkpoint's."""
    guidance: NonNegativeFloat | None = None
    """The scale of classifier-free guidance. The default is the checkpoint's."""
    strength: NonNegativeFloat | None = None
    """The emission strength. By default it is estimated from the picture."""
    haze: Annotated[float, Field(ge=0, lt=1)] = GLOW_THRESHOLD
    """Linear emission up to this value becomes exactly black."""
    compile: bool = False
    """Compile the network. This takes minutes, so it suits only a long folder on a GPU."""
    materials: VotingSettings = VotingSettings()
    """The voting of a material segmenter, if one is given."""
