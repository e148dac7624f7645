"""The paper's three randomised lighting set-ups, described without Blender."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel

from glowkit.geometry.cameras import direction

LightName = Literal["point", "area", "environment"]
LIGHT_NAMES: tuple[LightName, ...] = get_args(LightName)

POINT_TOTAL_WATTS = 180.0
AREA_WATTS = (10.0, 500.0)
ENVIRONMENT_STRENGTHS = (0.5, 2.0)
# The paper does not give the values below, so they are our choice.
LAMP_DISTANCES = (2.0, 3.0)
LOWEST_LAMP_ELEVATION = -20.0
POINT_RADIUS = 0.05
AREA_RADII = (0.25, 1.0)


class Lamp(BaseModel, frozen=True):
    """A white sphere, or a disc that faces the origin, in the normalised mesh's space."""

    position: tuple[float, float, float]
    watts: float
    radius: float


class Environment(BaseModel, frozen=True):
    """An HDRI, turned about the vertical axis by `rotation` degrees."""

    image: str
    rotation: float
    strength: float


class Lights(BaseModel, frozen=True):
    point: tuple[Lamp, ...]
    area: Lamp
    environment: Environment


def random_lights(seed: int, environment_images: Sequence[str]) -> Lights:
    random = np.random.default_rng(seed)

    def lamp(azimuth: float, watts: float, radius: float) -> Lamp:
        height = random.uniform(np.sin(np.radians(LOWEST_LAMP_ELEVATION)), 1)
        outward = direction(azimuth, np.degrees(np.arcsin(height)))
        x, y, z = outward * random.uniform(*LAMP_DISTANCES)
        return Lamp(position=(x, y, z), watts=watts, radius=radius)

    # One point lamp in each third of the circle, so that few views are wholly dark.
    azimuths = random.uniform(0, 360) + 120 * (np.arange(3) + random.random(3))
    powers = random.dirichlet([3, 3, 3]) * POINT_TOTAL_WATTS
    return Lights(
        point=tuple(lamp(*pair, POINT_RADIUS) for pair in zip(azimuths, powers, strict=True)),
        area=lamp(random.uniform(0, 360), random.uniform(*AREA_WATTS), random.uniform(*AREA_RADII)),
        environment=Environment(
            image=environment_images[random.integers(len(environment_images))],
            rotation=random.uniform(0, 360),
            strength=random.uniform(*ENVIRONMENT_STRENGTHS),
        ),
    )
