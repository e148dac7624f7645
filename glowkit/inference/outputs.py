"""A GLB and the files beside it."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from glowkit.errors import GlowkitError
from glowkit.manifests import files


def check_output(out: Path, side_endings: Iterable[str], *inputs: Path) -> None:
    if out.suffix.lower() != ".glb":
        raise GlowkitError(f"the output must be a .glb file, not {out}")
    for path in (out, *map(out.with_suffix, side_endings)):
        if path.is_dir():
            raise GlowkitError(f"cannot write {path}: it is a folder")
        if path.resolve() in [each.resolve() for each in inputs]:
            raise GlowkitError(f"the output would replace the input {path}: name another")
    if not (nearest := next(filter(Path.exists, out.absolute().parents))).is_dir():
        raise GlowkitError(f"cannot write {out}: {nearest} is not a folder")


def write_together(contents: dict[Path, bytes]) -> list[Path]:
    """Every file is written out in full before any takes its name. The first appears last."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(files.writing(str(path)))
            file.write(content)
            file.flush()
    return list(contents)
