"""Encode rendered arrays as rows of the `views` and `assets` tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from typing import Annotated

import numpy as np
from scipy import ndimage

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.core.files import valid_utf8
from glowkit.geometry.cameras import VIEWS, Crop
from glowkit.geometry.lights import Lights
from glowkit.geometry.mesh import Mesh
from glowkit.imaging.colour import tone_map
from glowkit.imaging.scores import psnr
from glowkit.manifests import codecs
from glowkit.manifests.schemas import MAP_NAMES, Row

COARSEST_STEP, FINEST_STEP = 0.002, 0.00002
# The format promises references within 45 dB, up to strength 6.
# Every reference includes the glow layer, so that layer has a higher target.
LIT_PSNR, GLOW_PSNR = 45.5, 50.0
CHECKED_STRENGTHS = (0.0, 1.0, 3.0, 6.0)


@dataclass(frozen=True)
class Maps:
    """One view's maps, with the values that `View` documents."""

    albedo: Annotated[Floats, "height width 3"]
    emission: Annotated[Floats, "height width 3"]
    metallic_roughness: Annotated[Floats, "height width 2"]
    normal: Annotated[Floats, "height width 3"]
    position: Annotated[Floats, "height width 3"]
    mask: Annotated[Floats, "height width"]
    material_id: Annotated[Integers, "height width"]


def view_row(
    name: str, resolution: int, crop: Crop, layers: Mapping[str, Floats], maps: Maps | None
) -> Row:
    """`layers` are linear RGBA with premultiplied alpha, and include "glow". All cover `crop`."""
    camera = VIEWS[name]
    row: Row = asdict(camera) | {
        "view": name,
        "camera_to_world": camera.camera_to_world.ravel(),
        "resolution": resolution,
        "crop": astuple(crop),
    }
    alpha = np.mean([layer[..., 3] for layer in layers.values()], axis=0)
    if maps:
        alpha = np.where(maps.mask > 0, alpha, 0)
        for map_name in (*MAP_NAMES, "mask"):
            depth = np.uint16 if map_name == "position" else np.uint8
            row[map_name] = codecs.encode_map(getattr(maps, map_name), depth)
        row["material_id"] = codecs.encode_jpeg_xl((maps.material_id + 1).astype(np.uint16))
    # Every reference decodes alpha, and it is small, so speed matters more than size.
    row["alpha"] = codecs.encode_map(alpha, effort=codecs.QUICK_EFFORT)
    return row | _encode_layers(layers, shown=codecs.decode_map(row["alpha"]) > 0)


def asset_row(mesh: Mesh, material_names: Sequence[str], transform: Floats, lights: Lights) -> Row:
    row: Row = {field.name: getattr(mesh, field.name).ravel() for field in fields(mesh)}
    return row | {
        "material_names": valid_utf8(material_names),
        "transform": transform.ravel(),
        "lights": lights.model_dump(),
    }


def _encode_layers(layers: Mapping[str, Floats], shown: Flags) -> dict[str, bytes]:
    """Encodes each layer with the coarsest step that keeps its references at the target PSNR."""
    # Colour is extended past the outline, because a sharp edge costs bytes and causes ringing.
    nearest = tuple(
        ndimage.distance_transform_edt(~shown, return_distances=False, return_indices=True)
    )
    straight = {
        name: np.clip(layer[..., :3] / np.maximum(layer[..., 3:], 1e-4), 0, None)[nearest]
        for name, layer in layers.items()
    }
    glow, pixels = straight.pop("glow"), np.flatnonzero(shown)

    def smallest(layer: Floats, mixes: list[tuple[float, Floats, Floats]], floor: float) -> bytes:
        """A mix is this layer's weight, and the other layer before and after its encoding."""
        truths = [tone_map(weight * layer[shown] + before) for weight, before, _ in mixes]
        step = COARSEST_STEP
        while True:
            data = codecs.encode_layer(layer, step)
            stored = codecs.decode_layer(data, pixels)
            worst = min(
                psnr(tone_map(weight * stored + after), truth)
                for (weight, _, after), truth in zip(mixes, truths, strict=True)
            )
            if worst >= floor or step <= FINEST_STEP:
                return data
            # Halving the step gains about 4.5 dB.
            step = max(step * 0.95 * 2 ** ((worst - floor) / 4.5), FINEST_STEP)

    dark = np.zeros(3, np.float32)
    encoded = {"glow": smallest(glow, [(s, dark, dark) for s in CHECKED_STRENGTHS[1:]], GLOW_PSNR)}
    before, after = glow[shown], codecs.decode_layer(encoded["glow"], pixels)
    with_glow = [(1.0, s * before, s * after) for s in CHECKED_STRENGTHS]
    return encoded | {name: smallest(lit, with_glow, LIT_PSNR) for name, lit in straight.items()}
