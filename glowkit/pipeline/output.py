"""Claim the output folder for one run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from glowkit.errors import GlowkitError
from glowkit.manifests.dataset import read_description
from glowkit.manifests.folder import writing
from glowkit.manifests.schemas import DESCRIPTION_FILE, FORMAT_VERSION
from glowkit.pipeline.settings import CurationSettings


@contextmanager
def claim(folder: Path, settings: CurationSettings) -> Iterator[None]:
    """Refuses a folder of other files, one in use, and one whose renders are unlike these."""
    is_dataset = (folder / DESCRIPTION_FILE).exists()
    if is_dataset:
        _check_same_renders(folder, settings)
    elif taken := [name for name in ("manifest", "views", "assets") if (folder / name).exists()]:
        raise GlowkitError(f"{folder} is not a dataset, yet holds {taken[0]}: choose a new folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise GlowkitError(f"another run is writing to {folder}") from error
    except OSError as error:
        raise GlowkitError(f"cannot write to {folder}: {error.strerror}") from error
    with lock:
        if not is_dataset:
            write_description(folder, settings)
        yield


def write_description(folder: Path, settings: CurationSettings) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "glowkit_version": version("glowkit"),
        "settings": settings.model_dump(mode="json"),
    }
    with writing(folder / DESCRIPTION_FILE) as file:
        file.write(json.dumps(description, indent=2).encode() + b"\n")


def _check_same_renders(folder: Path, settings: CurationSettings) -> None:
    stored = read_description(folder)["settings"]["render"]
    if not any(folder.glob("views/*.parquet")):
        return
    for key, value in settings.render.model_dump(mode="json", exclude={"device"}).items():
        if stored[key] != value:
            raise GlowkitError(
                f"{folder} was rendered with render.{key}={stored[key]}, not {value}: "
                "use that setting, or a new folder"
            )
