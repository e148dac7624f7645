"""What a scene's materials show at any point of its surface."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Annotated, Self

import numpy as np

from glowkit.assets.clear_faces import LEAST_VISIBLE_ALPHA
from glowkit.assets.gltf.document import MIRRORED_REPEAT, REPEAT, Json, extension, is_unlit
from glowkit.assets.gltf.scene import Scene, transformed_uv
from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.core.errors import GlowkitError
from glowkit.geometry.surface import ClearHits, interpolate
from glowkit.imaging.colour import linear_to_srgb, srgb_to_linear, to_levels
from glowkit.imaging.pictures import LONGEST_SIDE, decode_texture

SPECULAR_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"
_NEAREST = 9728
_WHITE = np.full((1, 1, 4), 255, np.uint8)


def metallic_surface(material: Json) -> Json:
    """The material's `pbrMetallicRoughness`, or the nearest to it for specular-glossiness."""
    if SPECULAR_GLOSSINESS not in material.get("extensions", {}):
        return material.get("pbrMetallicRoughness", {})
    old = extension(material, SPECULAR_GLOSSINESS)
    renamed = {"diffuseFactor": "baseColorFactor", "diffuseTexture": "baseColorTexture"}
    surface = {new: old[name] for name, new in renamed.items() if name in old}
    return surface | {"metallicFactor": 0, "roughnessFactor": 1 - old.get("glossinessFactor", 1)}


def emission_factor(material: Json) -> Floats:
    """The linear RGB factor times the material's strength. Unlit materials do not emit."""
    factor = np.broadcast_to(material.get("emissiveFactor", 0.0), 3) * (not is_unlit(material))
    return np.nan_to_num(factor * _strength(material), posinf=0, neginf=0).clip(0)


def highest_emission_factor(scene: Scene) -> float:
    return max(emission_factor(scene.material_of(each)).max() for each in scene.primitives)


def emissive_strength(scene: Scene) -> float:
    """The highest strength among the materials that emit, or else among all of them."""
    materials = [scene.material_of(primitive) for primitive in scene.primitives]
    emitting = [material for material in materials if emission_factor(material).any()]
    return max(map(_strength, emitting or materials))


def least_alpha(material: Json) -> float:
    """The material is solid in the dataset's maps from this alpha up."""
    by_mode = {"MASK": material.get("alphaCutoff", 0.5), "BLEND": LEAST_VISIBLE_ALPHA}
    return float(by_mode.get(material.get("alphaMode", "OPAQUE"), 0))


def uv_set(use: Json) -> int:
    return (use | extension(use, "KHR_texture_transform")).get("texCoord", 0)


@dataclass(frozen=True)
class Texture:
    texels: Annotated[Integers, "height width 4"]  # uint8
    wraps: tuple[int, int] = (REPEAT, REPEAT)
    is_sharp: bool = False  # texels are never blended, as in a palette

    @classmethod
    def read(cls, scene: Scene, index: int, longest_side: int | None = LONGEST_SIDE) -> Self:
        tree = scene.tree
        texture = tree["textures"][index]
        source = texture.get("source", extension(texture, "EXT_texture_webp").get("source"))
        if source is None and extension(texture, "KHR_texture_basisu"):
            raise GlowkitError("KTX2 textures cannot be decoded: convert them to PNG")
        image = {} if source is None else tree["images"][source]
        name = repr(image.get("name", index))
        if not image.get("data"):
            raise GlowkitError(f"its texture {name} is not in the asset's folder or ../textures")
        texels = decode_texture(image["data"], f"its texture {name}", scene.limits, longest_side)
        sampler = tree["samplers"][texture["sampler"]] if "sampler" in texture else {}
        wraps = sampler.get("wrapS", REPEAT), sampler.get("wrapT", REPEAT)
        return cls(texels, wraps, sampler.get("magFilter") == _NEAREST)

    def at(self, uv: Floats) -> Integers:
        height, width = self.texels.shape[:2]
        columns, rows = map(_wrapped, uv.T, (width, height), self.wraps)
        return self.texels.reshape(-1, 4).take(rows * width + columns, axis=0)

    def blended_at(self, uv: Floats) -> Floats:
        """(count, 4) in [0, 1]. Bilinear in the stored levels, as in curation."""
        if self.is_sharp:
            return self.at(uv) / np.float32(255)
        size = np.array(self.texels.shape[1::-1])
        first, shares = np.divmod(uv * size - 0.5, 1)
        levels = np.zeros((len(uv), 4), np.float32)
        for step in product((0, 1), repeat=2):
            across, down = np.where(step, shares, 1 - shares).T
            levels += (across * down)[:, None] * self.at((first + step + 0.5) / size)
        return levels / 255


@dataclass(frozen=True)
class MaterialSampler:
    """Samples one map of a scene's materials: texture times factor. Faces are `Scene.mesh`'s."""

    textures: list[Texture]
    face_textures: Annotated[Integers, "faces"]
    corner_uv: Annotated[Floats, "faces 3 2"]
    corner_factors: Annotated[Floats, "faces 3 4"]
    # A point is clear under this alpha. It is 0 for an opaque face.
    least_alphas: Annotated[Floats, "faces"] | None = None

    @classmethod
    def base_colour(cls, scene: Scene) -> Self:
        """sRGB, with vertex colours. Alpha is 1 wherever the material ignores it."""
        uses, factors, least_alphas = [], [], []
        for primitive in scene.primitives:
            material = scene.material_of(primitive)
            surface = metallic_surface(material)
            factor = np.ones((len(primitive["attributes"]["POSITION"]), 4), np.float32)
            factor *= surface.get("baseColorFactor", 1)
            # The GLB that is written has 0 for these too.
            np.nan_to_num(factor, copy=False, posinf=0, neginf=0)
            if (colours := primitive["attributes"].get("COLOR_0")) is not None:
                factor[:, : colours.shape[1]] *= np.nan_to_num(colours)
            # sRGB is nearly a power, so a product of colours may be taken in it.
            factor[:, :3] = linear_to_srgb(factor[:, :3])
            factors.append(factor)
            uses.append((surface.get("baseColorTexture"), material))
            least_alphas.append(np.full(len(primitive["indices"]) // 3, least_alpha(material)))
        return replace(cls._of(scene, uses, factors), least_alphas=np.concatenate(least_alphas))

    @classmethod
    def metallic_roughness(cls, scene: Scene) -> Self:
        """In glTF's order: roughness is channel 1, and metallic is channel 2."""
        uses, factors = [], []
        for primitive in scene.primitives:
            surface = metallic_surface(scene.material_of(primitive))
            factor = [1, surface.get("roughnessFactor", 1), surface.get("metallicFactor", 1), 1]
            factors.append(np.tile(factor, (len(primitive["attributes"]["POSITION"]), 1)))
            uses.append((surface.get("metallicRoughnessTexture"), Json()))
        return cls._of(scene, uses, factors)

    @classmethod
    def emission(cls, scene: Scene) -> Self:
        """sRGB, as a share of the scene's `highest_emission_factor`."""
        uses, factors, most = [], [], highest_emission_factor(scene) or 1
        for primitive in scene.primitives:
            material = scene.material_of(primitive)
            factor = [*linear_to_srgb(emission_factor(material) / most), 1]
            factors.append(np.tile(factor, (len(primitive["attributes"]["POSITION"]), 1)))
            uses.append((material.get("emissiveTexture") if any(factor[:3]) else None, Json()))
        return cls._of(scene, uses, factors)

    @classmethod
    def of_map(cls, corner_uv: Floats, image: Floats) -> Self:
        """One opaque (height, width, 3) map over the whole surface."""
        texels = np.pad(to_levels(image), [(0, 0), (0, 0), (0, 1)], "constant")
        texels[..., 3] = 255
        count = len(corner_uv)
        ones = np.ones((count, 3, 4), np.float32)
        return cls([Texture(texels)], np.zeros(count, int), corner_uv, ones)

    def at(self, faces: Integers, weights: Floats) -> Floats:
        """(count, 4) values at points on faces, given the (count, 2) weights of corners 1 and 2."""
        levels = np.empty((len(faces), 4), np.uint8)
        for texture, points, uv in self._by_texture(faces, weights):
            levels[points] = texture.at(uv)
        return interpolate(self.corner_factors, faces, weights) * levels / np.float32(255)

    def light_at(self, faces: Integers, weights: Floats) -> Floats:
        """(count, 3) linear values of an sRGB map. They match a renderer's, but `at` is faster."""
        light = interpolate(self._linear_factors, faces, weights)
        for texture, points, uv in self._by_texture(faces, weights):
            light[points] *= srgb_to_linear(texture.blended_at(uv)[:, :3])
        return light

    @property
    def peak_light(self) -> float:
        """The most that `light_at` could give in any channel."""
        brightest = np.stack([each.texels.max(axis=0).max(axis=0) for each in self.textures]) / 255
        light = srgb_to_linear(brightest[:, :3])[self.face_textures, None] * self._linear_factors
        return float(light.max())

    @cached_property
    def _linear_factors(self) -> Floats:
        return srgb_to_linear(self.corner_factors[..., :3])

    @property
    def is_clear(self) -> ClearHits | None:
        """Which points rays pass through, as in the dataset's maps. None if all is opaque."""
        if (least := self.least_alphas) is None or not least.any():
            return None

        def is_clear(faces: Integers, weights: Floats) -> Flags:
            clear = least[faces] > 0
            faces, weights = faces[clear], weights[clear]
            alpha = interpolate(self.corner_factors[..., 3:], faces, weights)[:, 0]
            for texture, points, uv in self._by_texture(faces, weights):
                # At a low threshold, blending widens a cut-out by half a texel.
                alpha[points] *= texture.blended_at(uv)[:, 3]
            # Rounding in the blend must not take a cutoff of 1 out of reach.
            clear[clear] = alpha < least[faces] - 1e-6
            return clear

        return is_clear

    def _by_texture(
        self, faces: Integers, weights: Floats
    ) -> Iterator[tuple[Texture, Integers, Floats]]:
        """Each texture, with the indices and UVs of the points that read it."""
        uv, numbers = interpolate(self.corner_uv, faces, weights), self.face_textures[faces]
        for number in np.flatnonzero(np.bincount(numbers)):
            points = np.flatnonzero(numbers == number)
            yield self.textures[number], points, uv.take(points, axis=0)

    @classmethod
    def _of(cls, scene: Scene, uses: list[tuple[Json | None, Json]], factors: list[Floats]) -> Self:
        """For each primitive, takes its texture slot and material, and its vertices' factors."""
        numbers: dict[tuple[int, bool] | None, int] = {None: 0}
        textures, face_textures, uv = [Texture(_WHITE)], [], []
        for primitive, (use, material), factor in zip(scene.primitives, uses, factors, strict=True):
            if is_opaque := material.get("alphaMode", "OPAQUE") == "OPAQUE":
                factor[:, 3] = 1
            key = (use["index"], is_opaque) if use else None
            if key and key not in numbers:
                numbers[key] = len(textures)
                textures.append(Texture.read(scene, key[0]))
                if is_opaque:
                    textures[-1].texels[..., 3] = 255
            face_textures.append(np.full(len(primitive["indices"]) // 3, numbers[key]))
            name = f"TEXCOORD_{uv_set(use or {})}"
            stored = primitive["attributes"].get(name, np.zeros((len(factor), 2)))
            uv.append(np.nan_to_num(transformed_uv(stored, use or {}), posinf=0, neginf=0))
        corners = (np.concatenate(it).astype(np.float32)[scene.mesh.faces] for it in (uv, factors))
        return cls(textures, np.concatenate(face_textures), *corners)


def _strength(material: Json) -> float:
    stored = extension(material, "KHR_materials_emissive_strength").get("emissiveStrength", 1)
    return max(float(np.nan_to_num(stored, posinf=0)), 0)


def _wrapped(places: Floats, side: int, mode: int) -> Integers:
    if mode == REPEAT:
        places = places - np.floor(places)
    elif mode == MIRRORED_REPEAT:
        places = np.abs(places - 2 * np.rint(places / 2))
    return (places * side).clip(0, side - 1).astype(np.intp)
