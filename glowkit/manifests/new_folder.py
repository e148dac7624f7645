"""Where an export may be written."""

from pathlib import Path

from glowkit.errors import GlowkitError
from glowkit.manifests import files


def new_folder(out: str | Path) -> Path:
    """One that a finished export can take the place of, with nothing lost."""
    if files.is_url(location := files.absolute(out)):
        raise GlowkitError("an export is written to a local or shared folder, not to a URL")
    folder = Path(location).resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise GlowkitError(f"{out} is not an empty folder: name a new one")
    if folder == Path.cwd() or folder.is_mount():
        raise GlowkitError(f"an export cannot take the place of {folder}: name a folder inside it")
    return folder
