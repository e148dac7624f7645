"""Between glTF's axes and the Z-up axes of Blender and of the normal and position maps."""

import numpy as np

from glowkit.geometry.arrays import Floats
from glowkit.geometry.cameras import OBJECT_RADIUS

# (x, y, z) becomes (x, -z, y).
Y_UP_TO_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
_ROTATION = Y_UP_TO_Z_UP[:3, :3].astype(np.float32)


def to_y_up(vectors: Floats) -> Floats:
    """(..., 3) Z-up vectors in glTF's axes."""
    return vectors @ _ROTATION


def encode_normals(normals: Floats) -> Floats:
    """(..., 3) unit vectors as the colours of a normal map."""
    return 0.5 + normals @ _ROTATION.T / 2


def decode_normals(colours: Floats) -> Floats:
    return to_y_up(colours * 2 - 1)


def encode_positions(positions: Floats) -> Floats:
    """(..., 3) points of a normalised mesh as the colours of a position map."""
    return encode_normals(positions / OBJECT_RADIUS)


def decode_positions(colours: Floats) -> Floats:
    return decode_normals(colours) * OBJECT_RADIUS
