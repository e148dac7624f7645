"""Turn Cycles' render passes into a view's maps and its denoised light layers."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import ndimage

from glowkit.core.arrays import Floats
from glowkit.geometry.cameras import (
    RAY_CELLS,
    RAYS_PER_SIDE,
    encode_normals,
    encode_positions,
    to_y_up,
)
from glowkit.imaging.colour import brightest_channel, linear_to_srgb
from glowkit.manifests.rows import Maps

# The light group that holds what the asset emits.
GLOW_GROUP = "glow"
GLOW_PASS = f"Combined_{GLOW_GROUP}"
SHARED_PASSES = (GLOW_PASS, "Emit", "Denoising Albedo", "Denoising Normal")
HAZE_WINDOW = 15  # pixels
# Above the rounding error that is left where one pass is taken from another.
FAINTEST_LIGHT = 1e-5
# Takes a noisy colour image, and its albedo and normal guides.
Denoise = Callable[[Floats, Floats, Floats], Floats]


def maps_from_passes(passes: Mapping[str, Floats]) -> Maps:
    """The passes have one ray a pixel, on a grid `RAYS_PER_SIDE` times as fine as the maps.

    Colours are averaged over the rays that hit. Geometry comes from the hit nearest the pixel's
    centre, because an average across an edge would lie on no surface.
    """
    side = RAYS_PER_SIDE
    hit = passes["Combined"][..., 3] > 0.5
    hits = np.stack([hit[row::side, column::side] for row, column in RAY_CELLS])
    hit_counts = hits.sum(axis=0, dtype=np.float32)[..., None]
    covered = hit_counts > 0

    def total(name: str) -> Floats:
        return np.sum([passes[name][row::side, column::side] for row, column in RAY_CELLS], axis=0)

    nearest = RAY_CELLS[hits.argmax(axis=0)]
    rows, columns = np.indices(hits.shape[1:]) * side + np.moveaxis(nearest, 2, 0)
    normals = to_y_up(passes["Normal"][rows, columns])
    normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-6)
    glossy = total("GlossCol")
    return Maps(
        albedo=linear_to_srgb(total("DiffCol") / np.maximum(hit_counts, 1)) * covered,
        emission=linear_to_srgb(total("Emit") / np.maximum(hit_counts, 1)) * covered,
        metallic_roughness=glossy[..., :2] / np.maximum(glossy[..., 2:], 1e-6) * covered,
        normal=encode_normals(normals) * covered,
        position=encode_positions(to_y_up(passes["Position"][rows, columns])) * covered,
        mask=hit_counts[..., 0] / side**2,
        material_id=np.where(covered, np.rint(passes["IndexMA"][rows, columns]), -1)[..., 0].astype(
            np.int32
        ),
    )


class ViewRenders:
    """One view's renders, one for each light. The passes that they all share are averaged."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: dict[str, Floats] = {}
        self._lit: dict[str, Floats] = {}

    def add(self, light: str | None, passes: Mapping[str, Floats]) -> None:
        self._count += 1
        shared = {name: passes[name] for name in SHARED_PASSES}
        for name, image in (shared | {"alpha": passes["Combined"][..., 3:]}).items():
            self._sums[name] = self._sums.get(name, 0) + image
        if light:
            self._lit[light] = passes["Combined"][..., :3] - passes[GLOW_PASS]

    def layers(self, denoise: Denoise) -> dict[str, Floats]:
        """A layer for each light and one for "glow", as linear RGBA with premultiplied alpha."""
        glow, emitted, albedo, normal, alpha = (
            self._sums[name] / self._count for name in (*SHARED_PASSES, "alpha")
        )

        def denoised(noisy: Floats) -> Floats:
            """The denoiser invents faint light in the dark, so unlit regions are kept black."""
            found = brightest_channel(noisy) > FAINTEST_LIGHT
            near_light = ndimage.maximum_filter(found, HAZE_WINDOW)
            colour = np.zeros_like(noisy)
            for box in ndimage.find_objects(near_light.view(np.uint8)):
                colour[box] = denoise(noisy[box].clip(0), albedo[box], normal[box])
            return colour * near_light[..., None]

        # Emission that the camera sees directly has no noise, and denoising would only blur it.
        # Only the light that it casts on other surfaces is denoised.
        colours = {"glow": emitted + denoised(glow - emitted)}
        colours |= {light: denoised(noisy) for light, noisy in self._lit.items()}
        return {name: np.dstack([colour, alpha]) for name, colour in colours.items()}
