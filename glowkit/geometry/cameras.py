"""The orthographic camera, and the ten views. The framing is Hunyuan3D Paint's."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from glowkit.core.arrays import Floats

OBJECT_RADIUS = 0.575
DIAGONAL_ELEVATION = math.degrees(math.atan(1 / math.sqrt(2)))
# (x, y, z) becomes (x, -z, y).
Y_UP_TO_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
_ROTATION = Y_UP_TO_Z_UP[:3, :3].astype(np.float32)
# Maps are sampled with a square grid of rays in each pixel. An odd side puts one at the centre.
RAYS_PER_SIDE = 3
# The (row, column) of each ray in that grid, the nearest to the centre first.
RAY_CELLS = np.array(
    sorted(
        itertools.product(range(RAYS_PER_SIDE), repeat=2),
        key=lambda cell: math.dist(cell, [RAYS_PER_SIDE // 2] * 2),
    )
)


def direction(azimuth: float, elevation: float) -> Floats:
    """The unit vector at these angles, in degrees. Azimuth 0 is +Z and 90 is +X."""
    turn, lift = math.radians(azimuth), math.radians(elevation)
    return np.array(
        [math.sin(turn) * math.cos(lift), math.sin(lift), math.cos(turn) * math.cos(lift)]
    )


@dataclass(frozen=True)
class Crop:
    """A rectangle of pixels, counted from the image's top left corner."""

    left: int
    top: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


@dataclass(frozen=True)
class Camera:
    """Looks at the origin from `azimuth` and `elevation`, in degrees, through a square frame."""

    azimuth: float
    elevation: float
    frame_size: float = 1.2
    distance: float = 1.45

    @property
    def camera_to_world(self) -> Annotated[Floats, "4 4"]:
        """The camera looks down its own -Z, with +X to the right and +Y up."""
        backward = direction(self.azimuth, self.elevation)
        right = direction(self.azimuth + 90, 0)
        matrix = np.eye(4)
        matrix[:3] = np.column_stack(
            [right, np.cross(backward, right), backward, backward * self.distance]
        )
        return matrix

    def project(
        self, points: Annotated[Floats, "n 3"], resolution: int
    ) -> Annotated[Floats, "n 2"]:
        """The column and row of each world point. Pixel centres are at n + 0.5."""
        on_frame = points @ self.camera_to_world[:3, :2] * [1, -1]
        return (on_frame / self.frame_size + 0.5) * resolution

    def crop_around(self, points: Floats, resolution: int) -> Crop:
        """The pixels that the points span, and a margin that gives the denoiser some context."""
        pixels = self.project(points, resolution)
        margin = 2
        left, top = np.clip(np.floor(pixels.min(axis=0)) - margin, 0, resolution).astype(int)
        right, bottom = np.clip(np.ceil(pixels.max(axis=0)) + margin, 0, resolution).astype(int)
        return Crop(int(left), int(top), int(right - left), int(bottom - top))


VIEWS = {
    "front": Camera(0, 0),
    "right": Camera(90, 0),
    "back": Camera(180, 0),
    "left": Camera(270, 0),
    "top": Camera(0, 90),
    "bottom": Camera(180, -90),
    "front_right": Camera(45, DIAGONAL_ELEVATION),
    "back_right": Camera(135, DIAGONAL_ELEVATION),
    "back_left": Camera(225, DIAGONAL_ELEVATION),
    "front_left": Camera(315, DIAGONAL_ELEVATION),
}
AXIS_VIEWS = dict(list(VIEWS.items())[:6])


def to_y_up(vectors: Annotated[Floats, "... 3"]) -> Annotated[Floats, "... 3"]:
    """Converts vectors from Blender's Z-up axes to glTF's."""
    return vectors @ _ROTATION


def encode_normals(normals: Annotated[Floats, "... 3"]) -> Annotated[Floats, "... 3"]:
    """Unit vectors as the colours of a normal map."""
    return 0.5 + normals @ _ROTATION.T / 2


def decode_normals(colours: Floats) -> Floats:
    return to_y_up(colours * 2 - 1)


def encode_positions(positions: Annotated[Floats, "... 3"]) -> Annotated[Floats, "... 3"]:
    """Points of a normalised mesh as the colours of a position map."""
    return encode_normals(positions / OBJECT_RADIUS)


def decode_positions(colours: Floats) -> Floats:
    return decode_normals(colours) * OBJECT_RADIUS
