"""Read and write files in a folder or an object store. Every write is atomic."""

import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow.parquet as pq

from glowkit.core.errors import GlowkitError

PARTIAL_SUFFIX = ".partial"
_FLUSH_THREADS = 32


def is_url(location: str) -> bool:
    return "://" in location


def expanded(path: str | Path) -> Path:
    """Expands `~`. `Path.expanduser` would raise for a name such as "~lamp.glb"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(location: str | Path) -> str:
    """Makes a local path absolute. A URL only loses its trailing slash."""
    text = str(location).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else str(expanded(text).absolute())


def local_output(location: str | Path, what: str) -> Path:
    if is_url(text := absolute(location)):
        raise GlowkitError(f"{what} is written to a local or shared folder, not to a URL")
    return Path(text)


def valid_utf8(value: Any) -> Any:
    """Escapes invalid UTF-8 in text, lists and dicts. File names may hold it; Parquet may not."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, dict):
        return {key: valid_utf8(item) for key, item in value.items()}
    return [*map(valid_utf8, value)] if isinstance(value, list | tuple) else value


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_url(location):
        return fsspec.filesystem("file"), location
    try:
        # Other machines write here too, so a cached listing would be stale.
        return fsspec.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        protocol = location.partition("://")[0]
        lacks_extra = protocol == "s3" and isinstance(error, ImportError)
        cause = "install glowkit with its `s3` extra" if lacks_extra else error
        raise GlowkitError(f"cannot use {protocol}:// URLs: {cause}") from error


def exists(location: str) -> bool:
    system, path = filesystem(location)
    return system.exists(path)


def read_bytes(location: str) -> bytes:
    system, path = filesystem(location)
    return system.cat_file(path)


def write_bytes(location: str, data: bytes) -> None:
    with writing(location) as file:
        file.write(data)


def names_in(folder: str) -> list[str]:
    system, path = filesystem(folder)
    try:
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in system.ls(path, False))
    except (FileNotFoundError, NotADirectoryError):
        return []


def make_folder(location: str) -> None:
    """Does nothing for a URL, because object stores have no folders."""
    if not is_url(location):
        Path(location).mkdir(exist_ok=True)


def remove(location: str) -> None:
    system, path = filesystem(location)
    with suppress(FileNotFoundError):
        system.rm_file(path)


def remove_partials(folder: str) -> None:
    """Removes the temporary files that a killed writer left."""
    for name in names_in(folder):
        if name.startswith(".") and name.endswith(PARTIAL_SUFFIX):
            location = f"{folder}/{name}"
            if is_url(location):
                remove(location)
            else:
                discard(Path(location))


@contextmanager
def parquet(location: str) -> Iterator[pq.ParquetFile]:
    system, path = filesystem(location)
    # Arrow asks for exactly the ranges that it needs; reading ahead would fetch other assets.
    with system.open(path, "rb", cache_type="none") as file:
        yield pq.ParquetFile(file, pre_buffer=is_url(location))


@contextmanager
def writing(location: str) -> Iterator[IO[bytes]]:
    try:
        with _uploading(location) if is_url(location) else _replacing(Path(location)) as file:
            yield file
    except OSError as error:
        raise GlowkitError(f"cannot write {location}: {error.strerror or error}") from error


@contextmanager
def staged(path: Path, replaces_files: bool = True) -> Iterator[Path]:
    """Yields a temporary path for a local file or folder, and then renames it to `path`."""
    with _partial_beside(path) as partial:
        yield partial
        is_folder = partial.is_dir()
        written = filter(Path.is_file, partial.rglob("*") if is_folder else [partial])
        # A disk flushes many files at once. Flushing one by one takes most of an export's time.
        with ThreadPoolExecutor(_FLUSH_THREADS) as pool:
            while batch := list(islice(written, 64 * _FLUSH_THREADS)):
                list(pool.map(lambda file: _flush(file, path), batch))
        if is_folder and replaces_files:
            discard(path)
        partial.replace(path)


@contextmanager
def new_folder(out: str | Path) -> Iterator[Path]:
    """Yields a folder to fill, and then renames it to `out`, which must be absent or empty."""
    folder = local_output(out, "an export").resolve()
    _refuse_if_taken(folder)
    if folder == Path.cwd() or folder.is_mount():
        raise GlowkitError(f"an export cannot take the place of {folder}: name a folder inside it")
    try:
        with staged(folder, replaces_files=False) as partial:
            yield partial
    except OSError:
        _refuse_if_taken(folder)
        raise


def discard(path: Path) -> None:
    """Removes a local file or folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _partial_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Parquet readers skip names that start with a dot.
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
    finally:
        discard(partial)


def _flush(written: Path, target: Path) -> None:
    with written.open("rb+") as file:
        os.fsync(file.fileno())
    # safetensors makes its files private, whatever the user's umask asks for.
    if not written.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        written.chmod(_mode_of_new_files(target))


def _mode_of_new_files(beside: Path) -> int:
    """Makes a file to find out, because reading the umask changes it for every thread."""
    with _partial_beside(beside) as probe:
        probe.touch()
        return probe.stat().st_mode


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    with _partial_beside(path) as partial:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def _uploading(location: str) -> Iterator[IO[bytes]]:
    """Writes a local file first, because fsspec commits a remote file even if writing fails."""
    system, path = filesystem(location)
    with tempfile.NamedTemporaryFile() as file:
        yield file
        file.flush()
        try:
            system.put_file(file.name, path)
        except Exception as error:  # Each store's client has errors of its own.
            raise OSError(str(error)) from error


def _refuse_if_taken(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise GlowkitError(f"{folder} is not an empty folder: name a new one")
