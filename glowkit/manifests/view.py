"""One stored view, decoded on demand."""

import math
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from glowkit.core.arrays import Floats, Integers
from glowkit.geometry.cameras import Camera, Crop
from glowkit.geometry.lights import LIGHT_NAMES, LightName
from glowkit.imaging.colour import tone_map
from glowkit.manifests import codecs
from glowkit.manifests.schemas import LAYER_NAMES


class View:
    """Images are float32 in [0, 1], (height, width, channels), and 0 off the object."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        self.name: str = row["view"]
        self.resolution: int = row["resolution"]
        self.camera = Camera(**{field.name: row[field.name] for field in fields(Camera)})
        self._row = row
        self._crop = Crop(*row["crop"])
        self._layers: dict[str, Floats] = {}

    def __repr__(self) -> str:
        return f"View({self.name!r}, {self.resolution} px)"

    @property
    def albedo(self) -> Floats:
        """Base colour, in sRGB."""
        return self._map("albedo")

    @property
    def emission(self) -> Floats:
        """Emitted colour at strength 1, in sRGB."""
        return self._map("emission")

    @property
    def metallic_roughness(self) -> Floats:
        """Two linear channels: metallic, then roughness."""
        return self._map("metallic_roughness")

    @property
    def normal(self) -> Floats:
        """0.5 + (x, -z, y) / 2 of the flat world-space normal, on the side facing the camera."""
        return self._map("normal")

    @property
    def position(self) -> Floats:
        """0.5 + (x, -z, y) / 1.15 of the point on the normalised mesh."""
        return self._map("position")

    @property
    def mask(self) -> Floats:
        """(height, width): the share of each pixel that the object covers."""
        return self._map("mask")

    @property
    def alpha(self) -> Floats:
        """(height, width): the references' opacity. Lower than `mask` on see-through surfaces."""
        return self._framed(self._alpha)

    @property
    def material_id(self) -> Integers:
        """(height, width) indices into the asset's `material_names`, and -1 off the object."""
        stored = codecs.decode_levels(self._row["material_id"])
        return self._framed(stored.astype(np.int32)) - 1

    def layer(self, name: str) -> Floats:
        """Linear HDR radiance from one light alone, or from the asset alone ("glow")."""
        if name not in LAYER_NAMES:
            raise ValueError(f"layer must be one of {', '.join(LAYER_NAMES)}, not {name!r}")
        return self._scattered(self._layer(name))

    def reference(self, light: LightName = "environment", strength: float = 1.0) -> Floats:
        """The asset under `light`, glowing at `strength`: tone-mapped sRGB with straight alpha."""
        if light not in LIGHT_NAMES:
            raise ValueError(f"light must be one of {', '.join(LIGHT_NAMES)}, not {light!r}")
        if not (math.isfinite(strength) and strength >= 0):
            raise ValueError(f"strength must be zero or more, not {strength}")
        colour = tone_map(self._layer(light) + float(strength) * self._layer("glow"))
        return self._scattered(np.column_stack([colour, self._alpha.take(self._shown)]))

    @cached_property
    def _alpha(self) -> Floats:
        return codecs.decode_map(self._row["alpha"])

    @cached_property
    def _shown(self) -> Integers:
        """Flat indices into the crop. Layers are kept and composed for these pixels alone."""
        return np.flatnonzero(self._alpha > 0)

    @cached_property
    def _shown_in_frame(self) -> Integers:
        return np.flatnonzero(self._framed(self._alpha > 0))

    def _layer(self, name: str) -> Floats:
        if name not in self._layers:
            self._layers[name] = codecs.decode_layer(self._row[name], self._shown)
        return self._layers[name]

    def _scattered(self, pixels: Floats) -> Floats:
        image = np.zeros((self.resolution, self.resolution, pixels.shape[1]), pixels.dtype)
        # Copying each pixel as one item is several times quicker than copying its channels.
        whole = f"V{image.strides[1]}"
        image.view(whole).ravel()[self._shown_in_frame] = pixels.view(whole).ravel()
        return image

    def _map(self, name: str) -> Floats:
        return self._framed(codecs.decode_map(self._row[name]))

    def _framed(self, cropped: NDArray[Any]) -> NDArray[Any]:
        image = np.zeros((self.resolution, self.resolution, *cropped.shape[2:]), cropped.dtype)
        image[self._crop.slices] = cropped
        return image


def views_by_name(rows: pa.Table) -> dict[str, View]:
    return {row["view"]: View(row) for row in rows.to_pylist()}
