"""One stored view, decoded on demand."""

import math
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from glowkit.core.arrays import Floats, Integers
from glowkit.core.errors import GlowkitError, NotStoredError
from glowkit.geometry.cameras import Camera, Crop, decode_positions
from glowkit.geometry.lights import LIGHT_NAMES, LightName
from glowkit.imaging.colour import tone_map
from glowkit.manifests import codecs
from glowkit.manifests.schemas import LAYER_NAMES

Colours = Annotated[Floats, "height width 3"]
Plane = Annotated[Floats, "height width"]


class View:
    """One camera's images of an asset. Maps are float32 in [0, 1], and 0 off the object."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        self.name: str = row["view"]
        self.resolution: int = row["resolution"]
        pose = {field.name: row[field.name] for field in fields(Camera)}
        self.camera = Camera(**{name: value for name, value in pose.items() if value is not None})
        self._row = row
        self._crop = Crop(*row["crop"])
        self._layers: dict[str, Floats] = {}

    def __repr__(self) -> str:
        return f"View({self.name!r}, {self.resolution} px)"

    @property
    def albedo(self) -> Colours:
        """Base colour, in sRGB."""
        return self._map("albedo")

    @property
    def emission(self) -> Colours:
        """Emitted colour at strength 1, in sRGB."""
        return self._map("emission")

    @property
    def metallic_roughness(self) -> Annotated[Floats, "height width 2"]:
        """Two linear channels: metallic, then roughness."""
        return self._map("metallic_roughness")

    @property
    def normal(self) -> Colours:
        """0.5 + (x, -z, y) / 2 of the flat world-space normal, on the side facing the camera."""
        return self._map("normal")

    @property
    def position(self) -> Colours:
        """0.5 + (x, -z, y) / 1.15 of the point on the normalised mesh."""
        return self._map("position")

    @property
    def depth(self) -> Plane:
        """Distance from the camera along its axis, in the mesh's units. It is not limited to 1."""
        position = codecs.decode_map(self._image("position"))
        backward = self.camera.camera_to_world[:3, 2].astype(np.float32)
        depth = self.camera.distance - decode_positions(position) @ backward
        # Black encodes a point outside the normalised mesh's sphere, so it is never on the object.
        return self._uncropped(depth * position.any(axis=-1))

    @property
    def mask(self) -> Plane:
        """The share of each pixel that the object covers."""
        return self._map("mask")

    @property
    def alpha(self) -> Plane:
        """The references' opacity. It is lower than `mask` on see-through surfaces."""
        return self._uncropped(self._alpha)

    @property
    def material_id(self) -> Annotated[Integers, "height width"]:
        """Indices into the asset's `material_names`, and -1 off the object."""
        stored = codecs.decode_jpeg_xl(self._image("material_id"))
        return self._uncropped(stored.astype(np.int32)) - 1

    def layer(self, name: str) -> Colours:
        """Linear HDR radiance from one light alone, or from the asset alone ("glow")."""
        if name not in LAYER_NAMES:
            raise ValueError(f"layer must be one of {', '.join(LAYER_NAMES)}, not {name!r}")
        return self._scattered(self._layer(name))

    def reference(
        self, light: LightName = "environment", strength: float = 1.0
    ) -> Annotated[Floats, "height width 4"]:
        """The asset under `light`, glowing at `strength`: tone-mapped sRGB with straight alpha."""
        if light not in LIGHT_NAMES:
            raise ValueError(f"light must be one of {', '.join(LIGHT_NAMES)}, not {light!r}")
        if not (math.isfinite(strength) and strength >= 0):
            raise ValueError(f"strength must be zero or more, not {strength}")
        colour = tone_map(self._layer(light) + float(strength) * self._layer("glow"))
        return self._scattered(np.column_stack([colour, self._alpha.take(self._visible)]))

    @cached_property
    def _alpha(self) -> Floats:
        return codecs.decode_map(self._image("alpha"))

    @cached_property
    def _visible(self) -> Integers:
        """Flat indices of the crop's visible pixels. Layers are kept only for these."""
        return np.flatnonzero(self._alpha > 0)

    @cached_property
    def _visible_in_frame(self) -> Integers:
        return np.flatnonzero(self._uncropped(self._alpha > 0))

    def _image(self, column: str) -> bytes:
        if column not in self._row:
            raise GlowkitError(f"the view {self.name} was read without its {column} column")
        if (data := self._row[column]) is None:
            raise NotStoredError(f"the view {self.name} has no stored {column} image")
        return data

    def _layer(self, name: str) -> Floats:
        if name not in self._layers:
            self._layers[name] = codecs.decode_layer(self._image(name), self._visible)
        return self._layers[name]

    def _scattered(self, pixels: Floats) -> Floats:
        image = np.zeros((self.resolution, self.resolution, pixels.shape[1]), pixels.dtype)
        # Copying each pixel as one item is several times quicker than copying its channels.
        whole = f"V{image.strides[1]}"
        image.view(whole).ravel()[self._visible_in_frame] = pixels.view(whole).ravel()
        return image

    def _map(self, name: str) -> Floats:
        return self._uncropped(codecs.decode_map(self._image(name)))

    def _uncropped(self, cropped: NDArray[Any]) -> NDArray[Any]:
        image = np.zeros((self.resolution, self.resolution, *cropped.shape[2:]), cropped.dtype)
        image[self._crop.slices] = cropped
        return image


def views_by_name(rows: pa.Table) -> dict[str, View]:
    return {row["view"]: View(row) for row in rows.to_pylist()}
