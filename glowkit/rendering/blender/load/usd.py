"""Copy a USD asset's layers so that every path in them leads to a staged file."""

import zipfile
from pathlib import Path

import bpy

from glowkit.assets.asset_file import USD_SUFFIXES, AssetFile, Staging
from glowkit.assets.summary import Credit
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits

bpy.utils.expose_bundled_modules()
from pxr import Ar, Sdf, Tf, UsdUtils  # noqa: E402


def stage_usd(staging: Staging, limits: Limits) -> tuple[Path, Credit]:
    staged = _Layers(staging, limits).stage(staging.asset.path)
    notes = Sdf.Layer.OpenAsAnonymous(str(staged), metadataOnly=True).customLayerData
    notes.setdefault("license", notes.get("copyright"))
    return staged, Credit(**{key: str(notes[key]) for key in Credit.model_fields if notes.get(key)})


class _Layers:
    """The layers of one folder or one package."""

    def __init__(self, staging: Staging, limits: Limits) -> None:
        self._staging, self._limits = staging, limits
        self._copies: dict[Path, Path] = {}
        self._packages: dict[Path, _Layers] = {}

    def stage(self, path: Path) -> Path:
        with path.open("rb") as file:
            if file.read(2) == b"PK":
                package = self._package(path)
                return package.stage(package._staging.asset.path)
        if path not in self._copies:
            self._copies[path] = self._staging.new_path("layer.usdc")
            self._copy_layer(path)
        return self._copies[path]

    def _copy_layer(self, path: Path) -> None:
        try:
            # Named .usd, it is read as text or binary by its content.
            layer = Sdf.Layer.OpenAsAnonymous(str(self._staging.stand_in("layer.usd", path)))
        except Tf.ErrorException:
            layer = None
        if not layer:
            raise AssetError("unreadable", f"{path.name} is not USD, or is cut off")
        # Plug-ins would compose other formats, and follow the paths in them unchecked.
        foreign = {each for each in layer.GetCompositionAssetDependencies() if not _is_usd(each)}
        UsdUtils.ModifyAssetPaths(
            layer, lambda each: str(self._restage(each, path)) if each not in {"", *foreign} else ""
        )
        layer.Export(str(self._copies[path]))

    def _restage(self, reference: str, referrer: Path) -> Path:
        outer, member = Ar.SplitPackageRelativePathOuter(reference)
        if not (member or _is_usd(outer)):
            return self._staging.link(reference, referrer)
        found = self._staging.asset.find(outer, beside=referrer)
        if found is None:
            raise AssetError("unreadable", f"the layer {outer} is not in the source folder")
        self._staging.side_files.append(found)
        if not member:
            return self.stage(found)
        package = self._package(found)
        return package._restage(member, package._staging.asset.path)

    def _package(self, path: Path) -> "_Layers":
        if path not in self._packages:
            unpacked = Staging(self._unpack(path), self._staging.folder)
            self._packages[path] = _Layers(unpacked, self._limits)
        return self._packages[path]

    def _unpack(self, path: Path) -> AssetFile:
        folder = self._staging.new_path("package")
        try:
            with zipfile.ZipFile(path) as package:
                self._limits.enforce("file_bytes", sum(each.file_size for each in package.filelist))
                files = [Path(package.extract(each, folder)) for each in package.filelist]
        except zipfile.BadZipFile as error:
            raise AssetError("unreadable", f"{path.name} is damaged, or cut off") from error
        if layers := [file for file in files if _is_usd(file.name)]:
            return AssetFile(layers[0], folder)
        raise AssetError("unreadable", f"{path.name} holds no USD layer")


def _is_usd(reference: str) -> bool:
    return Path(reference.rstrip("]")).suffix.lower() in USD_SUFFIXES
