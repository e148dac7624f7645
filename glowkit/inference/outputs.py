"""What both commands write: a GLB, and the maps and the preview sheet beside it."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from glowkit.assets.gltf.document import malformed_is_unreadable
from glowkit.assets.load import texture_files
from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.geometry.cameras import VIEWS, Camera, decode_normals
from glowkit.rendering.rasteriser import Raster, Rasteriser

PREVIEW_CAMERAS = (VIEWS["front"], VIEWS["front_right"], VIEWS["back_left"], Camera(135, -35))
PREVIEW_TILE = 256


def checked_output(out: str | Path, side_suffixes: Iterable[str], *inputs: Path) -> Path:
    """Returns `out` as a path. Refuses to replace an input, or a texture that an input uses."""
    out = files.local_output(out, "a GLB")
    if out.suffix.lower() != ".glb":
        raise GlowkitError(f"the output must be a .glb file, not {out}")
    taken = list(filter(Path.exists, (out, *map(out.with_suffix, side_suffixes))))
    kept = list(inputs)
    for path in inputs if taken else ():
        # An unreadable file is refused later, when it is loaded.
        with suppress(AssetError, OSError), malformed_is_unreadable():
            kept += texture_files(path)
    for path in taken:
        if path.is_dir():
            raise GlowkitError(f"cannot write {path}: it is a folder")
        if path.resolve() in [each.resolve() for each in kept]:
            raise GlowkitError(f"the output would replace the input {path}: name another")
    if not (nearest := next(filter(Path.exists, out.parents))).is_dir():
        raise GlowkitError(f"cannot write {out}: {nearest} is not a folder")
    return out


def write_together(out: Path, glb: bytes, side_files: dict[str, bytes]) -> list[Path]:
    """Writes the GLB, and a file beside it for each suffix in `side_files`.

    Every file is written in full before any takes its name. The GLB appears last.
    """
    contents = {out: glb} | {out.with_suffix(suffix): it for suffix, it in side_files.items()}
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(files.writing(str(path)))
            file.write(content)
            file.flush()
    return list(contents)


def preview_rows(
    rasteriser: Rasteriser, draw: Callable[[Raster, Floats], list[Floats]]
) -> list[tuple[Floats, ...]]:
    """The RGBA tiles of a preview sheet, with a column for each preview camera.

    `draw` gets a view and its normals in camera axes. It returns that column's RGB pictures.
    """
    columns = []
    for camera in PREVIEW_CAMERAS:
        raster = rasteriser.view(camera, PREVIEW_TILE)
        normals = decode_normals(raster.normal) @ camera.camera_to_world[:3, :3]
        columns.append([np.dstack([picture, raster.mask]) for picture in draw(raster, normals)])
    return list(zip(*columns, strict=True))
