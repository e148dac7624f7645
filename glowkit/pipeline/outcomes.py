"""What actors send back to the driver: small records, and never images."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, cast

from pydantic import BaseModel

from glowkit.core.errors import AssetError, FailureReason
from glowkit.core.files import valid_utf8
from glowkit.pipeline.sources.source import stamp_of

Measurement = TypeVar("Measurement", bound=BaseModel)


class Outcome(NamedTuple):
    """A measurement as JSON, or else a failure's reason and detail, with the time that it took."""

    text: str
    failure: str | None
    seconds: float
    worth_keeping: bool = True

    @classmethod
    def of(cls, measure: Callable[[], BaseModel], failures_last: bool = True) -> Self:
        started = time.perf_counter()
        try:
            text, failure, keep = measure().model_dump_json(), None, True
        except AssetError as error:
            text, failure, keep = (
                valid_utf8(error.detail),
                error.reason,
                failures_last and error.is_lasting,
            )
        except OSError as error:
            text, failure, keep = valid_utf8(str(error)), "unreadable", False
        except MemoryError:
            text, failure, keep = "the worker ran out of memory", "out_of_memory", False
        return cls(text, failure, time.perf_counter() - started, keep)

    def unwrap(self, kind: type[Measurement]) -> Measurement:
        if self.failure:
            raise AssetError(cast(FailureReason, self.failure), self.text)
        return kind.model_validate_json(self.text)


class SideFiles(BaseModel, frozen=True):
    """Enough to tell, without reading them, whether a local asset's side files have changed."""

    stamps: dict[str, str] | None  # None if one was missing, since it may turn up anywhere

    @classmethod
    def of(cls, paths: Sequence[Path | None]) -> Self:
        found = {valid_utf8(str(path)): stamp_of(path) for path in paths if path}
        return cls(stamps=found if all(paths) else None)

    def are_unchanged(self) -> bool:
        stamps = self.stamps
        return stamps is not None and all(stamp_of(path) == stamps[path] for path in stamps)


class Identity(BaseModel, frozen=True):
    sha256: str
    content_hash: str | None  # None until an import has revealed the side files
    side_files: SideFiles


class Rendered(BaseModel, frozen=True):
    render_device: str
    render_cpu_seconds: float
    stored_bytes: int
    mesh_bytes: int
