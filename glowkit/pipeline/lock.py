"""One run at a time on an output."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from glowkit.core import files
from glowkit.core.errors import GlowkitError

RENEW_SECONDS = 15
LEASE_SECONDS = 90


def locked(folder: str) -> AbstractContextManager[None]:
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
