"""Check an output folder before a run, and describe the dataset in it."""

import json

from glowkit import __version__
from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.manifests.reader import read_description
from glowkit.manifests.schemas import DESCRIPTION_FILE, FORMAT_VERSION, WORK_FOLDER
from glowkit.pipeline.settings import CurationSettings
from glowkit.pipeline.sources.urls import without_keys
from glowkit.report.pilot import Projection


def check_output(folder: str, settings: CurationSettings) -> None:
    """Refuses a folder whose files are someone else's, and one whose renders are unlike these."""
    if without_keys(folder) != folder and files.is_url(folder):
        raise GlowkitError("the output's URL holds a key: give that through the environment")
    files.filesystem(folder)  # It names a missing package in words of its own.
    try:
        names = files.names_in(folder)
    except Exception as error:  # Each store's client has errors of its own.
        raise GlowkitError(f"cannot use {folder}: {error}") from error
    if DESCRIPTION_FILE not in names:
        if taken := {"manifest", "views", "assets", WORK_FOLDER}.intersection(names):
            raise GlowkitError(f"{folder} is no dataset, yet holds {min(taken)}: use a new folder")
        return
    stored = read_description(folder)["settings"]["render"]
    if not has_renders(folder):
        return
    for key, value in settings.render.model_dump(mode="json", exclude={"device"}).items():
        if stored[key] != value:
            raise GlowkitError(
                f"{folder} was rendered with render.{key}={stored[key]}, not {value}: "
                "use that setting, or a new folder"
            )


def has_renders(folder: str) -> bool:
    return any(name.endswith(".parquet") for name in files.names_in(f"{folder}/views"))


def write_description(
    folder: str,
    settings: CurationSettings,
    projection: Projection | None = None,
    stage_seconds: dict[str, float] | None = None,
) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "glowkit_version": __version__,
        "settings": settings.model_dump(mode="json"),
        "projection": projection and projection.model_dump(),
        "stage_seconds": stage_seconds,
    }
    text = json.dumps(description, indent=2) + "\n"
    files.write_bytes(f"{folder}/{DESCRIPTION_FILE}", text.encode())
