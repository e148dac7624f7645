"""The output folder of a run: check it, lock it, and describe the dataset in it."""

import json
import logging
import os
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from glowkit import __version__
from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.curation_stages.stage import Explanation
from glowkit.manifests.reader import read_description
from glowkit.manifests.schemas import DESCRIPTION_FILE, FORMAT_VERSION, WORK_FOLDER
from glowkit.pipeline.settings import CurationSettings
from glowkit.pipeline.sources.urls import without_keys
from glowkit.report.funnel import Projection, own_stages

RENEW_SECONDS = 15
LEASE_SECONDS = 90


def check_output(folder: str, settings: CurationSettings) -> None:
    """Refuses a folder that holds other data, or a dataset rendered with other settings."""
    if without_keys(folder) != folder and files.is_url(folder):
        raise GlowkitError("the output's URL holds a key: give that through the environment")
    files.filesystem(folder)  # This raises a clear error if a package is missing.
    try:
        names = files.names_in(folder)
    except Exception as error:  # Each store's client has errors of its own.
        raise GlowkitError(f"cannot use {folder}: {error}") from error
    if DESCRIPTION_FILE not in names:
        if taken := {"manifest", "views", "assets", WORK_FOLDER}.intersection(names):
            raise GlowkitError(f"{folder} is no dataset, yet holds {min(taken)}: use a new folder")
        return
    stored = read_description(folder)["settings"]["render"]
    if not _has_renders(folder):
        return
    for key, value in settings.render.model_dump(mode="json", exclude={"device"}).items():
        if stored[key] != value:
            raise GlowkitError(
                f"{folder} was rendered with render.{key}={stored[key]}, not {value}: "
                "use that setting, or a new folder"
            )


def begin(folder: str, settings: CurationSettings) -> list[Explanation]:
    """Marks the folder as a dataset, and returns the users' stages that earlier runs described."""
    is_dataset = files.exists(f"{folder}/{DESCRIPTION_FILE}")
    earlier = own_stages(read_description(folder)) if is_dataset else []
    if left_out := {it.name for it in earlier} - {it.name for it in settings.stages}:
        logging.getLogger(__name__).warning(
            "This run lacks the stage %s, which %s was curated with. It judges without it.",
            " and ".join(sorted(left_out)),
            folder,
        )
    if not _has_renders(folder):
        write_description(folder, settings, earlier)
    return earlier


def _has_renders(folder: str) -> bool:
    return any(name.endswith(".parquet") for name in files.names_in(f"{folder}/views"))


def write_description(
    folder: str,
    settings: CurationSettings,
    stages: Iterable[Explanation],
    projection: Projection | None = None,
    stage_seconds: dict[str, float] | None = None,
) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "glowkit_version": __version__,
        "settings": settings.model_dump(mode="json"),
        "stages": [json.loads(stage.model_dump_json()) for stage in stages],  # with null for inf
        "projection": projection and projection.model_dump(),
        "stage_seconds": stage_seconds,
    }
    text = json.dumps(description, indent=2) + "\n"
    files.write_bytes(f"{folder}/{DESCRIPTION_FILE}", text.encode())


def locked(folder: str) -> AbstractContextManager[None]:
    """Allows one run at a time on an output."""
    return _lease(folder) if files.is_url(folder) else _file_lock(folder)


@contextmanager
def _file_lock(folder: str) -> Iterator[None]:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{folder}/.lock").acquire(blocking=False)
    except Timeout as error:
        raise GlowkitError(f"another run is writing to {folder}") from error
    except OSError as error:
        raise GlowkitError(f"cannot write to {folder}: {error.strerror}") from error
    with lock:
        yield


@contextmanager
def _lease(folder: str) -> Iterator[None]:
    """An object store has no locks that end with their holder, so this one must be renewed."""
    location = f"{folder}/.lock"
    system, path = files.filesystem(location)
    holder = {"host": socket.gethostname(), "pid": os.getpid()}

    def renew(mode: str) -> None:
        system.pipe_file(path, json.dumps(holder | {"time": time.time()}).encode(), mode=mode)

    refusal = GlowkitError(
        f"another run is writing to {folder}; if it has died, its lock lapses in {LEASE_SECONDS} s"
    )
    with suppress(FileNotFoundError):
        other = json.loads(files.read_bytes(location))
        is_dead = other["host"] == holder["host"] and not psutil.pid_exists(other["pid"])
        if not is_dead and time.time() - other["time"] < LEASE_SECONDS:
            raise refusal
        files.remove(location)
    try:
        renew("create")
    except FileExistsError:
        raise refusal from None
    except OSError as error:
        raise GlowkitError(f"cannot write to {folder}: {error}") from error

    stopped = threading.Event()

    def keep_renewing() -> None:
        while not stopped.wait(RENEW_SECONDS):
            with suppress(Exception):  # There are several more chances before it lapses.
                renew("overwrite")

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        stopped.set()
        renewer.join()
        files.remove(location)
