"""Open a mesh file for the model commands. Blender converts the formats that glowkit cannot read.

The `model` extra has no Blender, so the supervisor is imported only when a file needs it.
"""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from glowkit import CURATE_EXTRA
from glowkit.assets.asset_file import SUFFIXES, AssetFile
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import MESH_SUFFIXES, load_scene
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import Limits, MeshLimits
from glowkit.rendering.jobs import Conversion, ConvertJob

if TYPE_CHECKING:
    from glowkit.rendering.supervisor import Blender

CONVERTED_SUFFIXES = SUFFIXES - MESH_SUFFIXES
_running: ContextVar[dict[Limits, "Blender"] | None] = ContextVar("running", default=None)


def open_scene(path: Path, limits: MeshLimits | None = None, side_materials: bool = False) -> Scene:
    """Like `load_scene`, for every format that curation takes.

    A converted scene's `sources` are the user's file and its side files. If one of its textures
    is missing, it is refused with `side_materials`, and otherwise that texture is black.
    """
    if path.suffix.lower() in MESH_SUFFIXES:
        return load_scene(path, limits, side_materials)
    limits = limits or MeshLimits()
    with tempfile.TemporaryDirectory() as scratch:
        glb = Path(scratch, "converted.glb")
        try:
            conversion = _convert(path, glb, limits)
            if side_materials and (missing := conversion.missing_textures):
                raise AssetError("unreadable", f"missing or damaged textures: {', '.join(missing)}")
        except AssetError as error:
            raise GlowkitError(f"cannot use the mesh {path}: {error.detail}") from error
        except OSError as error:
            raise GlowkitError(f"cannot read the mesh {path}: {error.strerror}") from error
        try:
            scene = load_scene(glb, limits)
        except GlowkitError as error:
            raise GlowkitError(str(error).replace(str(glb), str(path))) from error
    if side_materials and conversion.baked_materials:
        logging.getLogger(__name__).warning(
            "%s: glTF lacks the shader nodes of %s, so they were baked over the UV square. "
            "A pattern that does not follow the UVs will have moved.",
            path,
            ", ".join(conversion.baked_materials),
        )
    scene.sources = (path.absolute(), *conversion.side_files)
    if credit := conversion.credit.model_dump(exclude_none=True):
        if url := credit.pop("url", None):
            credit["source"] = url
        scene.tree["asset"]["extras"] = credit
    return scene


def require_reader(path: Path) -> None:
    """Raises if the file's format needs Blender and Blender is not installed."""
    if path.suffix.lower() in CONVERTED_SUFFIXES and not all(map(find_spec, ("bpy", "psutil"))):
        raise GlowkitError(f"reading {path} needs Blender: install {CURATE_EXTRA}")


@contextmanager
def reusing_blender() -> Iterator[dict[Limits, "Blender"]]:
    """Calls of `open_scene` in this block share a Blender process, started on first use."""
    if (running := _running.get()) is not None:
        yield running
        return
    _running.set(running := {})
    try:
        yield running
    finally:
        _running.set(None)
        for blender in running.values():
            blender.close()


def _convert(path: Path, glb: Path, mesh_limits: MeshLimits) -> Conversion:
    if not path.is_file():
        raise AssetError("unreadable", "there is no such file")
    if path.suffix.lower() not in CONVERTED_SUFFIXES:
        formats = "GLB, glTF, OBJ, PLY or STL; or, with Blender, FBX, USD, DAE or .blend"
        raise AssetError("unsupported_format", f"it must be {formats}")
    require_reader(path)
    from glowkit.rendering.supervisor import Blender

    limits = Limits(**mesh_limits.model_dump())
    limits.enforce("file_bytes", path.stat().st_size)
    asset = AssetFile(path.absolute(), path.absolute().parent)
    with reusing_blender() as running:
        return running.setdefault(limits, Blender(limits)).run(ConvertJob(asset, glb))
