"""Read remote files, with timeouts and retries. Errors never quote a URL, which may hold a key."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import requests
import tenacity
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from glowkit.assets.asset_file import file_sha256
from glowkit.core import files
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.pipeline.settings import DownloadSettings
from glowkit.pipeline.sources.urls import is_http

Result = TypeVar("Result")

CHUNK_BYTES = 2**16
LONGEST_RETRY_AFTER_S = 900
_sessions = threading.local()


class AbsentError(AssetError):
    """The server says that there is no such file."""


class _TransientError(Exception):
    def __init__(self, detail: str, wait_s: float = 0) -> None:
        super().__init__(detail)
        self.wait_s = wait_s


@dataclass(frozen=True)
class Transfer:
    settings: DownloadSettings
    limits: Limits
    hub_url: str
    hub_token: str | None = field(default=None, repr=False)

    def read_start(self, url: str, length: int) -> tuple[bytes, int | None]:
        """The first `length` bytes, and the whole file's size if the server tells it."""

        def attempt() -> tuple[bytes, int | None]:
            start = bytearray()
            with self._stream(url, length) as (chunks, size):
                for chunk in chunks:
                    start += chunk
                    if len(start) > length:
                        break  # A server that ignores ranges is hung up on.
            if size is not None and len(start) < min(size, length):
                raise _TransientError("the answer was cut off")
            return bytes(start[:length]), size

        return self._retrying(attempt)

    def download(self, url: str, path: Path, sha256: str | None = None) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}{files.PARTIAL_SUFFIX}")

        def attempt() -> None:
            deadline = time.monotonic() + self.limits.timeout_s
            with partial.open("wb") as file, self._stream(url) as (chunks, size):
                self.limits.enforce("file_bytes", size or 0)
                for chunk in chunks:
                    file.write(chunk)
                    self.limits.enforce("file_bytes", file.tell())
                    if time.monotonic() > deadline:
                        raise AssetError("timeout", "the download ran past limits.timeout_s")
            if sha256 and file_sha256(partial) != sha256.lower():
                raise _TransientError("the file's SHA-256 is not the one on record")

        try:
            self._retrying(attempt)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _retrying(self, attempt: Callable[[], Result]) -> Result:
        first_s = self.settings.backoff_s
        backoff = tenacity.wait_exponential(first_s, max=60) + tenacity.wait_random(0, first_s)

        def wait(state: tenacity.RetryCallState) -> float:
            asked = getattr(state.outcome and state.outcome.exception(), "wait_s", 0)
            return max(backoff(state), min(asked, LONGEST_RETRY_AFTER_S))

        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(_TransientError),
                stop=tenacity.stop_after_attempt(self.settings.retries + 1),
                wait=wait,
                reraise=True,
            )(attempt)
        except _TransientError as error:
            detail = f"{error}, after {self.settings.retries} retries"
            raise AssetError("download_failed", detail) from None

    @contextmanager
    def _stream(
        self, url: str, length: int | None = None
    ) -> Iterator[tuple[Iterator[bytes], int | None]]:
        """The file's bytes (`length` of them, if the server allows), and its size."""
        try:
            with (self._http if is_http(url) else _from_store)(url, length) as stream:
                yield stream
        except FileNotFoundError:
            raise AbsentError("download_failed", "there is no such file") from None
        except (AssetError, _TransientError):
            raise
        except Exception as error:  # Each store's client has errors of its own.
            raise _TransientError(
                getattr(error, "strerror", None) or type(error).__name__
            ) from None

    @contextmanager
    def _http(self, url: str, length: int | None) -> Iterator[tuple[Iterator[bytes], int | None]]:
        headers = {"Accept-Encoding": "identity"}
        if length:
            headers["Range"] = f"bytes=0-{length - 1}"
        # `requests` drops it on a redirect to another host.
        if self.hub_token and url.startswith(self.hub_url + "/"):
            headers["Authorization"] = f"Bearer {self.hub_token}"
        if not hasattr(_sessions, "session"):
            _sessions.session = requests.Session()
        with _sessions.session.get(
            url, headers=headers, stream=True, timeout=self.settings.timeout_s
        ) as response:
            if response.status_code == 416:  # No range fits an empty file.
                yield iter(()), 0
                return
            _check(response)
            size = response.headers.get("Content-Length", "")
            if response.status_code == 206:
                size = response.headers.get("Content-Range", "").rpartition("/")[2]
            known = size.isdigit() and "Content-Encoding" not in response.headers
            yield response.iter_content(CHUNK_BYTES), int(size) if known else None


def _check(response: requests.Response) -> None:
    status = f"HTTP {response.status_code}"
    if response.status_code in (408, 429) or response.status_code >= 500:
        try:
            wait_s = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        except InvalidHeader:
            wait_s = 0
        raise _TransientError(status, wait_s)
    if not response.ok:
        # S3 says 403 for an absent file, to anyone who may not list the bucket.
        is_s3 = "x-amz-request-id" in response.headers
        absent = response.status_code in ((403, 404, 410) if is_s3 else (404, 410))
        raise (AbsentError if absent else AssetError)("download_failed", status)
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise AssetError("download_failed", "the server sent a web page in place of the file")


@contextmanager
def _from_store(url: str, length: int | None) -> Iterator[tuple[Iterator[bytes], int | None]]:
    system, path = files.filesystem(url)
    if length:
        size = system.size(path)
        yield iter([system.cat_file(path, 0, min(length, size))] if size else []), size
        return
    with system.open(path, "rb") as file:
        yield iter(lambda: file.read(CHUNK_BYTES), b""), system.size(path)
