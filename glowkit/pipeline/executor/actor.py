"""The Ray actor that takes a stage's measurements, and the outcomes that it sends back."""

import io
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from pydantic import BaseModel
from ray import cloudpickle

from glowkit.core.errors import AssetError, FailureReason, GlowkitError
from glowkit.core.files import valid_utf8
from glowkit.curation_stages.candidate import Result
from glowkit.curation_stages.stage import Resources, Stage
from glowkit.curation_stages.user_code import local_modules
from glowkit.pipeline.sources.fetcher import Fetcher

if TYPE_CHECKING:
    from glowkit.rendering.supervisor import Blender

# The parts of a Measurement that an actor needs: `run`, `arguments` and `caches_failures`.
Call = tuple[Callable[..., BaseModel], tuple[object, ...], bool]


class Outcome(NamedTuple):
    """A result as JSON, or else a failure's detail and reason, with the time that it took."""

    text: str
    failure: str | None
    seconds: float
    is_cacheable: bool = True

    def unwrap(self, kind: type[Result]) -> Result:
        if self.failure:
            raise AssetError(cast(FailureReason, self.failure), self.text)
        return kind.model_validate_json(self.text)


class StageActor:
    """Holds one stage. It is the `Worker` that the stage's measurements are given."""

    def __init__(
        self, pickled_stage: bytes, resources: Resources, fetcher: Fetcher, dataset_folder: str
    ) -> None:
        self.resources, self.dataset_folder = resources, dataset_folder
        self.open, self.open_header = fetcher.whole, fetcher.header
        self._stage, self._limits = _unpickle_stage(pickled_stage), fetcher.transfer.limits
        self._threads = ThreadPoolExecutor(resources.threads)

    @cached_property
    def blender(self) -> "Blender":
        from glowkit.rendering.supervisor import Blender  # Most actors never start one.

        return Blender(self._limits)

    def measure(self, calls: Sequence[Call], on_threads: bool) -> list[Outcome]:
        """Takes many at a time, because a call to an actor costs more than a local header does."""
        return list((self._threads.map if on_threads else map)(self._measure, calls))

    def _measure(self, call: Call) -> Outcome:
        run, arguments, caches_failures = call
        started, failure, is_cacheable = time.perf_counter(), None, False
        try:
            text, is_cacheable = run(self._stage, self, *arguments).model_dump_json(), True
        except AssetError as error:
            text, failure = valid_utf8(error.detail), error.reason
            is_cacheable = caches_failures and error.is_lasting
        except OSError as error:
            text, failure = valid_utf8(str(error)), "unreadable"
        except MemoryError:
            text, failure = "the worker ran out of memory", "out_of_memory"
        return Outcome(text, failure, time.perf_counter() - started, is_cacheable)


def pickle_stage(stage: Stage) -> bytes:
    """Includes the code of the user's own modules, which other machines do not have."""
    modules, file = local_modules(type(stage)), io.BytesIO()
    pickle.dump([str(Path(folder).absolute()) for folder in sys.path], file)
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _StagePickler(file).dump(stage)
    except Exception as error:  # Any object may refuse to be pickled, in its own way.
        raise GlowkitError(f"cannot send the stage {stage.name} to Ray: {error}") from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def _unpickle_stage(pickled: bytes) -> Stage:
    """Also searches the driver's `sys.path`, to which a script may have added a folder."""
    file = io.BytesIO(pickled)
    sys.path += [folder for folder in pickle.load(file) if folder not in sys.path]
    return pickle.load(file)


class _StagePickler(cloudpickle.CloudPickler):
    """cloudpickle cannot copy functools' caches, which is where a stage keeps its network."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, cached_property):
            return cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, type(lru_cache(len))):
            return _lru_cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _lru_cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)
