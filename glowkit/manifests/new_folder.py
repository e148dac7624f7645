"""Where an export may be written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glowkit.errors import GlowkitError
from glowkit.manifests import files


@contextmanager
def new_folder(out: str | Path) -> Iterator[Path]:
    """Gives a folder to fill, which then takes the place of `out`, with nothing lost."""
    folder = files.local_output(out, "an export").resolve()
    _refuse_if_taken(folder)
    if folder == Path.cwd() or folder.is_mount():
        raise GlowkitError(f"an export cannot take the place of {folder}: name a folder inside it")
    try:
        with files.staged(folder, replaces_files=False) as partial:
            yield partial
    except OSError:
        _refuse_if_taken(folder)
        raise


def _refuse_if_taken(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise GlowkitError(f"{folder} is not an empty folder: name a new one")
