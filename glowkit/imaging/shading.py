"""Quick lighting of a view's maps, with no ray tracing."""

from typing import Annotated

import numpy as np

from glowkit.core.arrays import Floats
from glowkit.geometry.cameras import Camera, decode_normals
from glowkit.imaging.colour import srgb_to_linear, tone_map

# Lamps are fixed in the camera's axes, so that the underside is as well lit as the front.
_LAMP, _AMBIENT = np.array([-0.25, 0.4, 0.6]), 0.25
_DIM_LAMP, _DIM_AMBIENT = np.array([-0.25, 0.35, 0.45]), 0.2


def studio_picture(
    albedo: Floats, normal: Floats, mask: Floats, camera: Camera
) -> Annotated[Floats, "... 3"]:
    """The segmenter's sRGB input, in training and in use: the asset, matte and on white.

    A true render would reveal the materials to be predicted, and users' meshes do not have them.
    """
    lamp = (camera.camera_to_world[:3, :3] @ _LAMP).astype(np.float32)
    light = _AMBIENT + (decode_normals(normal) @ lamp).clip(0, 1 - _AMBIENT)
    return albedo * (mask * light ** (1 / 2.2))[..., None] + (1 - mask)[..., None]


def glowing_picture(albedo: Floats, normals: Floats, glow: Floats) -> Floats:
    """A dimly lit sRGB picture, with the linear `glow` added. `normals` are in camera axes."""
    light = _DIM_AMBIENT + (normals @ _DIM_LAMP).clip(0)[..., None]
    return tone_map(srgb_to_linear(albedo) * light + glow)


def glossy_picture(albedo: Floats, normals: Floats, metallic_roughness: Floats) -> Floats:
    """Approximates a glTF viewer's sRGB picture. `normals` are in camera axes."""
    colour = srgb_to_linear(albedo)
    metallic, roughness = metallic_roughness[..., :1], metallic_roughness[..., 1:]
    facing = normals[..., 2:].clip(0, 1)
    mirrored = 2 * facing * normals - (0, 0, 1)
    reflectance = 0.04 + (colour - 0.04) * metallic
    reflectance = reflectance + (1 - reflectance) * (1 - roughness) * (1 - facing) ** 5
    diffuse = (1 - metallic) * colour * _environment(normals, np.ones_like(roughness))
    return tone_map(diffuse + reflectance * _environment(mirrored, roughness))


def _environment(directions: Floats, roughness: Floats) -> Floats:
    """The light from each direction: a sky over a dark floor, and a lamp. Roughness blurs it."""
    sky = 0.4 + 0.3 * np.tanh(directions[..., 1:2] / (roughness + 0.05))
    sharpness = 1 / (0.02 + roughness**3)
    towards_lamp = (directions @ _LAMP / np.linalg.norm(_LAMP))[..., None]
    return sky + 0.4 * sharpness * np.exp(sharpness * (towards_lamp.clip(-1, 1) - 1))
