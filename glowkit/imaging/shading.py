"""Quick lighting of a view's maps, with no ray tracing."""

import numpy as np

from glowkit.core.arrays import Floats
from glowkit.geometry.cameras import Camera, decode_normals
from glowkit.imaging.colour import srgb_to_linear, tone_map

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


def glossy_picture(albedo: Floats, normals: Floats, metallic_roughness: Floats) -> Floats:
    """A rough likeness of a viewer's sRGB picture. `normals` are in the camera's axes."""
    colour = srgb_to_linear(albedo)
    metallic, roughness = metallic_roughness[..., :1], metallic_roughness[..., 1:]
    facing = normals[..., 2:].clip(0, 1)
    mirrored = 2 * facing * normals - (0, 0, 1)
    reflectance = 0.04 + (colour - 0.04) * metallic
    reflectance = reflectance + (1 - reflectance) * (1 - roughness) * (1 - facing) ** 5
    diffuse = (1 - metallic) * colour * _surroundings(normals, np.ones_like(roughness))
    return tone_map(diffuse + reflectance * _surroundings(mirrored, roughness))


def _surroundings(directions: Floats, roughness: Floats) -> Floats:
    """A sky over a dark floor, and one lamp. Roughness blurs both."""
    sky = 0.4 + 0.3 * np.tanh(directions[..., 1:2] / (roughness + 0.05))
    sharpness = 1 / (0.02 + roughness**3)
    towards_lamp = (directions @ _LAMP / np.linalg.norm(_LAMP))[..., None]
    return sky + 0.4 * sharpness * np.exp(sharpness * (towards_lamp.clip(-1, 1) - 1))
