"""Turn the materials of an OBJ's MTL files into glTF materials."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.gltf.document import CLAMP_TO_EDGE, Json, append, primitives_of
from glowkit.assets.obj import NO_BREAK_SPACE, NUMBER, material_name, read_text
from glowkit.core.arrays import Floats, Integers
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import MeshLimits
from glowkit.imaging.colour import srgb_to_linear
from glowkit.imaging.pictures import at_one_size, decode_texture, encode_png_levels

# What the materials are read for. Each purpose reads more than the one before it.
#   framing: colour, alpha and emission, which decide the faces that show.
#   editing: also metallic, roughness and normal maps. A fault in the files is an error.
#   rendering: also specular, coat and the like. Blender reports the textures that are lost.
Purpose = Literal["framing", "editing", "rendering"]

_LIBRARY = re.compile(rb"\n[ \t]*mtllib[ \t]+(.*?)[ \t]*$", re.MULTILINE)
_NEW_MATERIAL = re.compile(rb"^[ \t]*newmtl\b(.*)$", re.MULTILINE | re.IGNORECASE)
_ODD_SPACE_AFTER_KEYWORD = re.compile(rb"^([ \t]*\w+)" + NO_BREAK_SPACE, re.MULTILINE)
_TEXTURE_STATEMENT = re.compile(
    rb"^[ \t]*(?P<slot>map_\w+|bump|norm|disp|refl)"
    # Options such as "-bm 0.5", "-s 1 1 1" and "-clamp on" come before the path.
    rb"(?P<options>(?:[ \t]+-\w+"
    rb"(?:[ \t]+(?:[-+.\d][-+.\de]*|on|off|sphere|cube_\w+|[rgbmlz])(?=[ \t]))+)*)"
    rb"[ \t]+(?P<path>.*?)[ \t]*$",
    re.MULTILINE | re.IGNORECASE,
)
# What exporters write for faces that have no material.
_NO_MATERIAL = {"", "none", "(null)", "default"}
# Editing keeps these values, so it refuses a file in which one of them is damaged.
_KEPT_STATEMENTS = (b"Kd", b"Ke", b"d", b"Tr")
# Artists overdrive a colour a little. Beyond this, it was written from 0 to 255.
_BRIGHTEST_KD = 10
# The `illum` models that reflect their surroundings, and those that refract.
_REFLECTING, _REFRACTING = range(3, 9), (6, 7, 9)
_WHITE = np.full((1, 1, 4), 255, np.uint8)
_LUMINANCE = (0.2126, 0.7152, 0.0722, 0)
# Metallic and roughness maps are packed at this size at most, to bound time and memory.
_LONGEST_PACKED_SIDE = 4096


class TextureFile(NamedTuple):
    """A texture's path as it is written, the file that names it, and its MTL options."""

    reference: str
    referrer: Path
    options: bytes = b""

    @classmethod
    def named(cls, asset: AssetFile, path: bytes, referrer: Path, options: bytes) -> "TextureFile":
        # A "#" may be part of the name, or may start a comment.
        whole, cut = (os.fsdecode(it).strip('"') for it in (path, re.sub(rb"\s+#.*", b"", path)))
        is_cut = cut != whole and not asset.find(whole, referrer) and asset.find(cut, referrer)
        return cls(cut if is_cut else whole, referrer, options)

    def numbers(self, flag: bytes, default: float) -> list[float]:
        """The first two numbers of an option such as `-s`."""
        found = re.search(flag + rb"((?:[ \t]+[-+]?[.\d]\S*)+)", self.options)
        return [*map(float, NUMBER.findall(found[1]) if found else []), default, default][:2]

    @property
    def placement(self) -> tuple[float, float, float, float, bool]:
        """Scale and offset in glTF's UVs, whose v runs downward, and whether edges clamp."""
        (across, down), (right, up) = self.numbers(b"-s", 1), self.numbers(b"-o", 0)
        return across, down, right, 1 - down - up, bool(re.search(rb"-clamp\s+on", self.options))


class Libraries:
    """The MTL files of an OBJ."""

    def __init__(self, asset: AssetFile) -> None:
        self.asset = asset
        self.names = [os.fsdecode(it) for it in _LIBRARY.findall(b"\n" + read_text(asset.path))]
        found: list[Path | None] = []
        for line in self.names:
            # By the format a space separates libraries, but it is far more often part of one name.
            whole = asset.find(line.strip('"'))
            found += [whole] if whole else map(asset.find, line.split())
        if not any(found):
            # Renaming the pair of files leaves the old name inside the OBJ.
            found = [asset.find(asset.path.with_suffix(".mtl").name)]
        self.paths = list(dict.fromkeys(filter(None, found)))

    def textures(self) -> Iterator[TextureFile]:
        """Every texture statement, used or not. `content_hash` depends on their order."""
        for path in self.paths:
            for each in _TEXTURE_STATEMENT.finditer(read_text(path)):
                yield TextureFile.named(self.asset, each["path"], path, each["options"])

    @cached_property
    def definitions(self) -> dict[str, tuple[Path, bytes]]:
        """The library and the text of each material."""
        defined = {}
        for path in self.paths:
            content = _ODD_SPACE_AFTER_KEYWORD.sub(rb"\1 ", read_text(path))
            _, *pieces = _NEW_MATERIAL.split(content)
            for name, text in zip(pieces[::2], pieces[1::2], strict=True):
                defined[material_name(name)] = path, text
        return defined

    def match(self, name: str, used: list[str]) -> str | None:
        """The defined name that `name` means, given all the names that the OBJ uses."""
        if name in self.definitions:
            return name
        alike = [each for each in self.definitions if _loosely(each) == _loosely(name)]
        if len(alike) == 1:
            return alike[0]
        # The only material is meant, if the OBJ has no use for another.
        if len(self.definitions) == 1 and (not name or len(used) == 1):
            return next(iter(self.definitions))
        return None

    def check(self, used: list[str], has_colours: bool) -> None:
        """Raises if the OBJ would lose its colours, because a library or a material is absent."""
        named = [name for name in used if name.lower() not in _NO_MATERIAL]
        files = " or ".join(each.name for each in self.paths)
        fault = None
        if self.paths:
            if lost := [name for name in named if self.match(name, used) is None]:
                fault = f"its material '{lost[0]}' has no newmtl line in {files}"
            elif len(used) == 1 and self.definitions and self.match(used[0], used) is None:
                fault = f"it uses none of the materials of {files}"
        # Scans have vertex colours of plain grey beside their textures.
        elif self.names and (named or not has_colours):
            fault = f"its .mtl file is not in its folder or below it: {self.names[0]}"
        elif named and not has_colours:
            fault = "it names materials, but has no mtllib line and no .mtl file"
        if fault:
            raise AssetError("unreadable", fault)


def _loosely(name: str) -> str:
    """Exporters quote a name, or replace its spaces, in one file and not in the other."""
    return unicodedata.normalize("NFC", name).strip('"').casefold().replace(" ", "_")


@dataclass
class _Statements:
    """The statements of one material."""

    asset: AssetFile
    library: Path
    text: bytes
    is_strict: bool

    def numbers(self, keyword: bytes, default: float) -> Floats:
        """The three numbers of a statement such as `Kd`, where one may stand for all."""
        statement = rb"^[ \t]*%b[ \t]+(?:-halo)?([^#\n]*)" % keyword
        # A repeated statement overrides the earlier ones.
        *_, line = None, *re.finditer(statement, self.text, re.MULTILINE | re.IGNORECASE)
        words = line[1].replace(NO_BREAK_SPACE, b" ").split()[:3] if line else []
        # Some exporters write numbers as in C, or with a decimal comma.
        words = [word.rstrip(b",;f\0").replace(b",", b".") for word in words]
        if len(words) in (1, 3) and all(map(NUMBER.fullmatch, words)):
            return np.resize(np.array(words, float), 3).clip(-1e30, 1e30)
        if line and words and self.is_strict and keyword in _KEPT_STATEMENTS:
            shown, file = line[0].strip().decode(errors="replace"), self.library.name
            raise AssetError("unreadable", f"'{shown}' in {file} must give one number or three")
        return np.full(3, float(default))

    def number(self, keyword: bytes, default: float, most: float = 1) -> float:
        """The mean of a statement's numbers, from 0 to `most`. A negative one counts as absent."""
        value = self.numbers(keyword, -1).mean()
        return default if value < 0 else float(min(value, most))

    def texture(self, *slots: bytes) -> TextureFile | None:
        """The texture of the first of these slots that has one."""
        found = {each["slot"].lower(): each for each in _TEXTURE_STATEMENT.finditer(self.text)}
        statement = next(filter(None, map(found.get, slots)), None)
        if statement is None:
            return None
        return TextureFile.named(self.asset, statement["path"], self.library, statement["options"])


class SideTextures:
    """Adds texture files to a tree. Each method returns what a material's texture slot takes.

    For rendering, an image has a `path` in place of its `data`, unless it is packed from two.
    An image with neither is lost.
    """

    def __init__(self, tree: Json, asset: AssetFile, limits: MeshLimits, purpose: Purpose) -> None:
        self._tree, self._asset, self._limits, self.purpose = tree, asset, limits, purpose
        self._images: dict[object, int] = {}
        self._textures: dict[tuple[int, bool], int] = {}
        self._cut_outs: set[int] = set()

    def use(self, file: TextureFile, is_data: bool = False) -> Json:
        # Blender gives an image one colour space, so a file used as colour and as data needs two.
        if (key := (file[:2], is_data)) not in self._images:
            image: Json = {"name": file.reference}
            path = self._find(file)
            if self.purpose == "rendering":
                image["path"] = path
            elif path:
                image |= {"name": path.stem, "data": path.read_bytes()}
            self._images[key] = append(self._tree, "images", image)
        return self._placed(self._images[key], file)

    def as_normals(self, file: TextureFile, default_scale: float) -> Json:
        scale = max(file.numbers(b"-bm", default_scale)[0], 0)
        return self.use(file, is_data=True) | {"scale": scale}

    def with_alpha(self, colour: TextureFile | None, alpha: TextureFile) -> tuple[Json, str]:
        """glTF keeps alpha in the colour's texture. Returns that, and the alpha mode it needs."""

        def layers(colours: Integers, mask: Integers) -> list[Integers]:
            is_colours_own = colour and colour[:2] == alpha[:2]
            has_alpha = is_colours_own or mask[..., 3].min() < 255
            return [colours[..., :3], _levels(mask, alpha, 3 if has_alpha else None)]

        image, placed = self._packed((colour, alpha), layers, is_colour=True)
        return self._placed(image, placed), "MASK" if image in self._cut_outs else "BLEND"

    def with_metallic(self, roughness: TextureFile | None, metallic: TextureFile | None) -> Json:
        """glTF keeps roughness in the green of one texture, and metallic in its blue."""

        def layers(green: Integers, blue: Integers) -> list[Integers]:
            return [_WHITE[..., :1], _levels(green, roughness), _levels(blue, metallic)]

        return self._placed(*self._packed((roughness, metallic), layers, is_colour=False))

    def _packed(
        self,
        files: tuple[TextureFile | None, TextureFile | None],
        layers: Callable[[Integers, Integers], list[Integers]],
        is_colour: bool,
    ) -> tuple[int, TextureFile]:
        """One image from the layers of two files, and a file whose options place that image."""
        given = list(filter(None, files))
        are_aligned = given[0].placement == given[-1].placement
        placed = given[0] if are_aligned else given[0]._replace(options=b"")
        if (key := (files, is_colour)) in self._images:
            return self._images[key], placed

        longest_side = None if is_colour else _LONGEST_PACKED_SIDE
        sources: list[Integers] = []
        lost = []
        for file, is_data in zip(files, (not is_colour, True), strict=True):
            if not file:
                sources.append(_WHITE)
            elif (texels := self._decode(file, longest_side, is_data)) is None:
                lost.append(PureWindowsPath(file.reference).name)
            else:
                sources.append(texels if are_aligned else _baked(texels, file))
        image: Json = {"name": " and ".join(dict.fromkeys(lost)) or "base_color"}
        index = self._images[key] = append(self._tree, "images", image)
        if not lost:
            found = layers(*sources)
            packed = np.dstack(at_one_size(found))
            # Only a colour that is being edited is ever written to the user's file.
            image["data"] = encode_png_levels(packed, is_colour and self.purpose == "editing")
            if not ((found[-1] > 0) & (found[-1] < 255)).any():
                self._cut_outs.add(index)
        return index, placed

    def _decode(
        self, file: TextureFile, longest_side: int | None, is_data: bool
    ) -> Integers | None:
        """None if the file is absent or damaged."""
        if not (path := self._find(file)):
            return None
        try:
            name = f"its texture {path.name}"
            return decode_texture(path.read_bytes(), name, self._limits, longest_side, is_data)
        except GlowkitError as error:
            if self.purpose == "editing":
                raise AssetError("unreadable", str(error)) from error
            return None

    def _find(self, file: TextureFile) -> Path | None:
        path = self._asset.find(file.reference, file.referrer)
        if not path and self.purpose == "editing":
            raise AssetError(
                "unreadable", f"its texture {file.reference} is not in its folder or ../textures"
            )
        return path

    def _placed(self, image: int, file: TextureFile) -> Json:
        """A use of the image with the file's `-s`, `-o` and `-clamp`."""
        *transform, is_clamped = file.placement
        texture = {"source": image}
        if is_clamped:
            self._tree["samplers"] = [{"wrapS": CLAMP_TO_EDGE, "wrapT": CLAMP_TO_EDGE}]
            texture["sampler"] = 0
        if (key := (image, is_clamped)) not in self._textures:
            self._textures[key] = append(self._tree, "textures", texture)
        use: Json = {"index": self._textures[key]}
        if transform != [1, 1, 0, 0]:
            placed = {"scale": transform[:2], "offset": transform[2:]}
            use["extensions"] = {"KHR_texture_transform": placed}
        return use


class MtlMaterials:
    """Defines the bare, named materials of a tree that was read from an OBJ."""

    def __init__(self, tree: Json, textures: SideTextures) -> None:
        self._tree, self._textures, self._purpose = tree, textures, textures.purpose
        # glTF packs two maps into one texture. Where the MTL has only one of the two, this
        # holds the material's index and the name of the factor that has no map.
        self.unmapped: list[tuple[int, str]] = []

    def add_libraries(self, libraries: Libraries) -> None:
        used = [material["name"] for material in self._tree["materials"]]
        has_colours = any("COLOR_0" in each["attributes"] for each in primitives_of(self._tree))
        if self._purpose == "editing":
            libraries.check(used, has_colours)
        for index, name in enumerate(used):
            if (defined := libraries.match(name, used)) is not None:
                self._tree["materials"][index]["name"] = name or defined
            elif name.lower() in _NO_MATERIAL:
                continue
            library, text = (Path(), b"") if defined is None else libraries.definitions[defined]
            statements = _Statements(libraries.asset, library, text, self._purpose == "editing")
            with suppress(*[AssetError, OSError] if self._purpose == "framing" else []):
                self._define(index, statements, has_colours)

    def _define(self, index: int, statements: _Statements, has_colours: bool) -> None:
        material = self._tree["materials"][index]
        surface = material["pbrMetallicRoughness"]
        # A map takes the place of its constant.
        colour, colour_map = np.ones(3), statements.texture(b"map_kd")
        if not colour_map:
            colour = statements.numbers(b"Kd", 1 if has_colours else 0.8)
        if colour.max() > _BRIGHTEST_KD:
            colour = srgb_to_linear(colour / 255)
        # Some exporters write "Tr 1" for an opaque material.
        alpha = statements.number(b"d", 1 - statements.number(b"Tr", 0) or 1)
        if alpha_map := statements.texture(b"map_d"):
            # Exporters write "d 0" beside a map that is to take its place.
            alpha = alpha or 1
        surface["baseColorFactor"] = [*colour.clip(0, 1).tolist(), alpha]
        if alpha < 1:
            material["alphaMode"] = "BLEND"

        emission = statements.numbers(b"Ke", 0).clip(0)
        strength = max(emission.max().item(), 1)
        material["emissiveFactor"] = (emission / strength).tolist()
        if strength > 1:
            _extend(material, "emissive_strength", emissiveStrength=strength)
        if emission_map := statements.texture(b"map_ke"):
            material |= {
                "emissiveFactor": [1, 1, 1],
                "emissiveTexture": self._textures.use(emission_map),
            }

        if alpha_map:
            surface["baseColorTexture"], mode = self._textures.with_alpha(colour_map, alpha_map)
            material.setdefault("alphaMode", mode)
            self.unmapped += [] if colour_map else [(index, "baseColorFactor")]
        elif colour_map:
            surface["baseColorTexture"] = self._textures.use(colour_map)
        if self._purpose != "framing":
            self._define_metallic_roughness(index, statements)
            if normals := statements.texture(b"norm"):
                material["normalTexture"] = self._textures.as_normals(normals, 1)
        if self._purpose == "rendering":
            self._define_shading(material, statements)

    def _define_metallic_roughness(self, index: int, statements: _Statements) -> None:
        """Without the PBR statements, the Phong ones count as they do in Blender."""
        surface = self._tree["materials"][index]["pbrMetallicRoughness"]
        model = statements.number(b"illum", 1, most=10)
        shininess = statements.number(b"Ns", 1000 * (model == 2), most=1000)
        reflection = statements.number(b"Ka", 1) if model in _REFLECTING else 0
        surface["roughnessFactor"] = statements.number(b"Pr", 1 - (shininess / 1000) ** 0.5)
        surface["metallicFactor"] = statements.number(b"Pm", reflection)
        files = {
            "roughnessFactor": statements.texture(b"map_pr", b"map_ns"),
            "metallicFactor": statements.texture(b"map_pm", b"map_refl", b"refl"),
        }
        if not any(files.values()):
            return
        # Editing replaces these maps, so it can do without them.
        with suppress(*[AssetError] if self._purpose == "editing" else []):
            surface["metallicRoughnessTexture"] = self._textures.with_metallic(*files.values())
            surface |= {factor: 1 for factor, file in files.items() if file}
            self.unmapped += [(index, factor) for factor, file in files.items() if not file]

    def _define_shading(self, material: Json, statements: _Statements) -> None:
        """What shows in lit renders, and in no map."""
        model = statements.number(b"illum", 1, most=10)
        # A level of 0.5 is glTF's plain dielectric. Only the colour may go beyond that.
        level = 2 * statements.number(b"Ks", float(model == 2))
        maps = {}
        if specular := statements.texture(b"map_ks"):
            level, maps = 2, {"specularColorTexture": self._textures.use(specular)}
        tint = [max(level, 1)] * 3
        _extend(
            material, "specular", specularFactor=min(level, 1), specularColorFactor=tint, **maps
        )
        if (ior := statements.number(b"Ni", 1 if model in (6, 7) else 0, most=1000)) > 0:
            _extend(material, "ior", ior=max(ior, 1))
        # Under other models, Maya and 3ds Max write "Tf 1 1 1" for an opaque material.
        if model in _REFRACTING and (transmission := statements.number(b"Tf", 0)):
            _extend(material, "transmission", transmissionFactor=transmission)
        if coat := statements.number(b"Pc", 0, most=4) / 4:
            roughness = statements.number(b"Pcr", 0.03)
            _extend(material, "clearcoat", clearcoatFactor=coat, clearcoatRoughnessFactor=roughness)
        sheen_map = statements.texture(b"map_ps")
        if sheen := 1 if sheen_map else statements.number(b"Ps", 0):
            maps = {"sheenColorTexture": self._textures.use(sheen_map)} if sheen_map else {}
            _extend(
                material, "sheen", sheenColorFactor=[sheen] * 3, sheenRoughnessFactor=0.5, **maps
            )
        if anisotropy := statements.number(b"aniso", 0):
            angle = 2 * np.pi * statements.number(b"anisor", 0)
            _extend(material, "anisotropy", anisotropyStrength=anisotropy, anisotropyRotation=angle)
        # Blender writes a normal map as a bump map with a strength. One without may hold heights.
        if "normalTexture" not in material and (bump := statements.texture(b"map_bump", b"bump")):
            material["normalTexture"] = self._textures.as_normals(bump, 0)


def _extend(material: Json, name: str, **fields: object) -> None:
    material.setdefault("extensions", {})[f"KHR_materials_{name}"] = fields


def _levels(texels: Integers, file: TextureFile | None, channel: int | None = None) -> Integers:
    """(height, width, 1): the channel that the file asks for, or `channel`, or the luminance."""
    if chosen := file and re.search(rb"-imfchan\s+([rgbm])", file.options):
        channel = b"rgbm".index(chosen[1])
    if channel is not None:
        return texels[..., [channel]]
    return np.asarray(Image.fromarray(texels).convert("RGB").convert("L", _LUMINANCE))[..., None]


def _baked(texels: Integers, file: TextureFile) -> Integers:
    """The texels as the file's options spread them over the UV square."""
    across, down, right, below, is_clamped = file.placement
    for axis, scale, offset in ((0, down, below), (1, across, right)):
        side = texels.shape[axis]
        count = int(np.clip(side * abs(scale), side, max(side, _LONGEST_PACKED_SIDE)))
        places = np.floor(((np.arange(count) + 0.5) / count * scale + offset) * side).astype(int)
        texels = texels.take(places.clip(0, side - 1) if is_clamped else places % side, axis)
    return texels
