"""The files that the page loads when it needs them, in `report/`."""

import base64
import gzip
import hashlib
import re

from pydantic_core import to_json

from glowkit.core import files

REPORT_FOLDER = "report"
_OUR_NAME = re.compile(r"[0-9a-f]/[0-9a-f]{19}\.(js|webp)")


def name_for(identity: bytes, suffix: str) -> str:
    """Names are spread over sixteen folders, since the Hugging Face Hub allows 10,000 in each."""
    digest = hashlib.sha256(identity).hexdigest()
    return f"{digest[0]}/{digest[1:20]}.{suffix}"


def as_script(value: object) -> bytes:
    """A page that is opened from a file may load scripts, but cannot fetch data."""
    packed = gzip.compress(to_json(value, inf_nan_mode="null"), compresslevel=1, mtime=0)
    return b'receive("%s")' % base64.b64encode(packed)


class Attachments:
    """Files are named by content, so none is made twice, and the old page works until replaced."""

    def __init__(self, dataset_folder: str) -> None:
        self._folder = f"{dataset_folder}/{REPORT_FOLDER}"
        self._parts = [part for part in files.names_in(self._folder) if len(part) == 1]
        names = (
            f"{part}/{name}"
            for part in self._parts
            for name in files.names_in(f"{self._folder}/{part}")
        )
        self._present = set(filter(_OUR_NAME.fullmatch, names))
        self._used: set[str] = set()

    def keep(self, name: str) -> bool:
        """Returns whether the file exists, and spares it from `remove_unused`."""
        self._used.add(name)
        return name in self._present

    def read(self, name: str) -> bytes:
        return files.read_bytes(f"{self._folder}/{name}")

    def write(self, name: str, data: bytes) -> None:
        files.write_bytes(f"{self._folder}/{name}", data)
        self._present.add(name)

    def add(self, value: object) -> str:
        """Returns the name by which the page loads it."""
        script = as_script(value)
        if not self.keep(name := name_for(script, "js")):
            self.write(name, script)
        return name

    def remove_unused(self) -> None:
        for name in self._present - self._used:
            files.remove(f"{self._folder}/{name}")
        for part in self._parts:
            files.remove_partials(f"{self._folder}/{part}")
