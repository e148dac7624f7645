"""Quick lighting of a view's maps, with no ray tracing."""

import numpy as np

from glowkit.geometry.arrays import Floats
from glowkit.geometry.axes import decode_normals
from glowkit.geometry.cameras import Camera

# In the camera's axes, so that the underside is as well lit as the front.
_LAMP, _AMBIENT = np.array([-0.25, 0.4, 0.6]), 0.25


def studio_picture(albedo: Floats, normal: Floats, mask: Floats, camera: Camera) -> Floats:
    """What the segmenter sees of an asset, in training and in use: (height, width, 3) sRGB.

    It is matte and on white. A true render would give away the materials that are asked for,
    which the meshes that users bring do not have.
    """
    lamp = (camera.camera_to_world[:3, :3] @ _LAMP).astype(np.float32)
    light = _AMBIENT + (decode_normals(normal) @ lamp).clip(0, 1 - _AMBIENT)
    return albedo * (mask * light ** (1 / 2.2))[..., None] + (1 - mask)[..., None]
