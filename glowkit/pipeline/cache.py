"""Measurements kept between runs, under a hash of everything that they depend on."""

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

from glowkit.manifests.folder import writing
from glowkit.manifests.store import WORK_FOLDER

Measurement = TypeVar("Measurement", bound=BaseModel)


def hash_of(*inputs: object) -> str:
    return hashlib.sha256(to_json(inputs)).hexdigest()[:32]


class MeasurementCache:
    def __init__(self, dataset_folder: Path) -> None:
        self._folder = dataset_folder / WORK_FOLDER / "measurements"

    async def get(
        self,
        kind: type[Measurement],
        inputs: tuple[object, ...],
        measure: Callable[[], Awaitable[Measurement]],
    ) -> Measurement:
        """A failure is not kept, so the next run tries again."""
        key = hash_of(kind.__name__, list(kind.model_fields), *inputs)
        path = self._folder / f"{key}.json"
        if path.exists():
            return kind.model_validate_json(path.read_bytes())
        measurement = await measure()
        with writing(path) as file:
            file.write(measurement.model_dump_json().encode())
        return measurement
