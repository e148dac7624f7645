"""A GLB and the files beside it."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.gltf.document import GltfDocument, malformed_is_unreadable
from glowkit.assets.gltf.reader import read_tree
from glowkit.assets.load import texture_files
from glowkit.core import files
from glowkit.core.errors import AssetError, GlowkitError


def checked_output(out: str | Path, side_endings: Iterable[str], *inputs: Path) -> Path:
    """Neither an input nor a texture that an input mesh names may be replaced."""
    out = files.local_output(out, "a GLB")
    if out.suffix.lower() != ".glb":
        raise GlowkitError(f"the output must be a .glb file, not {out}")
    taken = list(filter(Path.exists, (out, *map(out.with_suffix, side_endings))))
    kept = list(inputs)
    for path in inputs if taken else ():
        # A file that cannot be read is refused, with its cause, when it is loaded.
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


def is_map_of(path: Path, glb: Path) -> bool:
    """Whether `glowkit texture` wrote the file with that GLB, and nobody has changed it since."""
    if not path.is_file() or path.is_symlink():
        return False
    with suppress(AssetError, OSError), malformed_is_unreadable():
        document = GltfDocument.read(glb)
        if any("glowkit" in each.get("extras", {}) for each in document.items("materials")):
            images = read_tree(document, AssetFile(glb, glb.parent))["images"]
            return path.read_bytes() in [each.get("data") for each in images]
    return False


def write_together(contents: dict[Path, bytes]) -> list[Path]:
    """Every file is written out in full before any takes its name. The first appears last."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(files.writing(str(path)))
            file.write(content)
            file.flush()
    return list(contents)
