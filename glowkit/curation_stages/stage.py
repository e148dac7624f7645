"""The Stage protocol: all that the pipeline, the actors, the manifest and the report know of one.

Actors measure, and the driver judges. A measurement is cached under a key that holds no
threshold, so changing a threshold repeats no work.
"""

import inspect
import math
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Literal, NamedTuple, Protocol, get_args

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, RootModel, TypeAdapter
from pydantic.dataclasses import dataclass as checked_dataclass
from pydantic_core import to_jsonable_python

from glowkit.assets.asset_file import AssetFile
from glowkit.core.errors import AssetError, GlowkitError, NotStoredError
from glowkit.core.files import valid_utf8
from glowkit.core.settings import Settings
from glowkit.curation_stages.candidate import Candidate, RenderKind, Source
from glowkit.curation_stages.user_code import Dependencies
from glowkit.manifests.reader import Asset
from glowkit.manifests.schemas import MANIFEST_SCHEMA
from glowkit.manifests.stored_render import StoredRender

if TYPE_CHECKING:
    from glowkit.rendering.supervisor import Blender

BYTES_PER_HEAVY_ACTOR = 3e9
CORES_PER_LIGHT_ACTOR = 8
_ARROW_TYPES = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}
# The names through which `measure` can read an asset's row, and the columns that vary by run.
_ROW_MEMBERS = {"record", "asset_id", "valid_strengths", "reference_views", "getattr"}
_TIMINGS = ("worker_seconds", "render_cpu_seconds")


class Rejection(Exception):  # noqa: N818 (a verdict is not an error)
    """Raise it while judging to reject an asset. `reason` is a short name, such as `too_flat`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        if not re.fullmatch(r"\w+", reason):
            raise ValueError(f"a reason is a short name such as too_flat, not {reason!r}")
        self.reason, self.detail = reason, str(detail)


class ClusterSize(NamedTuple):
    cores: int
    gpus: int
    memory: float  # in bytes

    @property
    def heavy_actors(self) -> int:
        """One for each core, as far as there is memory for a Blender or a small network in each."""
        return max(min(self.cores, int(self.memory / BYTES_PER_HEAVY_ACTOR)), 1)

    @property
    def light_actors(self) -> int:
        return max(math.ceil(self.cores / CORES_PER_LIGHT_ACTOR), 1)


@dataclass(frozen=True)
class Resources:
    """The size of a stage's pool of actors, and what each actor reserves."""

    actors: int = 1  # at most; they start as work waits for them
    cpus: float = 0  # with none reserved, it shares the cores with the renders
    gpus: float = 0
    calls_each: int = 1  # measurements that one actor takes at once
    threads: int = 1  # that one measurement, or one batch of them, may use


class Worker(Protocol):
    """What an actor offers to a measurement."""

    dataset_folder: str
    resources: Resources

    @property
    def blender(self) -> "Blender": ...

    def open(self, source: Source) -> AbstractContextManager[AssetFile]:
        """The whole file, downloaded if it is remote."""

    def open_header(self, source: Source) -> AbstractContextManager[tuple[BinaryIO, int]]:
        """A stream that reaches at least to the end of a glTF's JSON, and the file's size."""


class Measurement(NamedTuple):
    """Work for an actor, which calls `run(stage, worker, *arguments)` unless `key` is cached."""

    key: tuple[object, ...]  # all that the result depends on
    result: type[BaseModel]
    run: Callable[..., BaseModel]
    arguments: tuple[object, ...]
    # For what a key cannot hold: whether a result from an earlier run still applies.
    is_current: Callable[[Any], bool] | None = None
    stage: str | None = None  # whose actors take it, if not those of the stage that asks
    caches_failures: bool = True  # those that the same bytes would meet again
    waits_on_network: bool = False  # so a batch of them runs on threads
    is_paid_for: bool = False  # so it is saved at once, and its time is not a worker's


class Step(IntEnum):
    """The order of work on an asset, cheapest first."""

    HEADER = auto()  # taken in batches; most assets end here
    HASH = auto()
    IMPORT = auto()
    PROBE = auto()
    AFTER_PROBE = auto()
    RENDER = auto()
    AFTER_RENDER = auto()

    @property
    def is_shared(self) -> bool:
        """In a shared step all stages measure before any judges. In the others they take turns."""
        return self not in (Step.AFTER_PROBE, Step.AFTER_RENDER)


class Task(NamedTuple):
    """A stage's part in one step. These functions run on the driver, in this order."""

    step: Step
    measure: Callable[[Candidate], Measurement] | None = None
    record: Callable[[Candidate], None] | None = None  # fills columns from `asset.result`
    judge: Callable[[Candidate], None] | None = None  # raises Rejection


@checked_dataclass(frozen=True)
class Check:
    """A column that the report lists for each asset, with the range that passes."""

    column: str
    label: str
    unit: Literal["number", "share", "bytes", "flag", "text"] = "number"
    least: float | None = None
    most: float | None = None
    rule: str | None = None  # words to show in place of the range
    exempt_origin: str | None = None  # assets from here are not judged on it
    # To get one value from the column: take an item, then its extreme, then compare it.
    index: int | None = None
    extreme: Literal["max", "min"] | None = None
    equals: str | None = None


@dataclass(frozen=True)
class Histogram:
    """A chart of one column over all assets, on a logarithmic axis."""

    column: str
    title: str
    note: str
    decades: tuple[int, int]  # the powers of ten at the ends
    unit: Literal["number", "share"] = "number"
    limits: tuple[float, ...] = ()
    counts_zeros: bool = True


class Explanation(BaseModel, frozen=True):
    """A stage as plain data, so that a report needs none of the stage's code."""

    name: str
    about: str = ""
    reasons: dict[str, str] = {}
    checks: list[Check] = []
    histograms: list[Histogram] = []
    settings: dict[str, Any] = {}  # by dotted key


class Stage(Settings):
    """A stage of curation. docs/extending.md shows how to write one.

    A stage of your own declares `columns`, and defines `measure` and `judge`. Its annotated
    attributes are its settings, and the first line of its docstring goes into the report. The
    standard stages take part in several steps, so they override `tasks` instead.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: ClassVar[str]  # by default the class's name, in snake case
    columns: ClassVar[Mapping[str, Any]] = {}  # float, int, bool, str, or lists of them
    reasons: ClassVar[Mapping[str, str]] = {}  # a sentence for each, for the report
    needs: ClassVar[RenderKind] = "probe"  # the render that `measure` is given
    version: ClassVar[int] = 1  # raise it to measure again after a change outside the code

    def measure(self, asset: Asset) -> Mapping[str, Any]:
        """Returns values for `columns`. It runs on a Ray actor, and its result is cached."""
        return {}

    def judge(self, row: Mapping[str, Any]) -> None:
        """Raises Rejection to reject the asset. `row` is its manifest row so far."""

    def resources(self, cluster: ClusterSize) -> Resources:
        return Resources(actors=cluster.heavy_actors)

    def checks(self) -> list[Check]:
        units: dict[Any, Any] = {float: "number", int: "number", bool: "flag", str: "text"}
        return [
            Check(name, name.replace("_", " ").capitalize(), units[kind])
            for name, kind in self.columns.items()
            if kind in units
        ]

    def histograms(self) -> list[Histogram]:
        return []

    def shared_settings(self) -> dict[str, Any]:
        """Those to show in the report and the card. Text is left out, since it may be a path."""
        return {key: value for key, value in self if isinstance(value, int | float)}

    def tasks(self) -> list[Task]:
        step = Step.AFTER_RENDER if self.needs == "render" else Step.AFTER_PROBE
        if type(self).measure is Stage.measure:
            if self.columns:
                raise GlowkitError(f"the stage {self.name} has columns, but no `measure` method")
            return [Task(step, judge=self._judge_row)]
        measurement = partial(self._measurement, Dependencies(self, "measure"))
        return [Task(step, measurement, self._record_values, self._judge_row)]

    def explain(self) -> Explanation:
        return Explanation(
            name=self.name,
            about=inspect.cleandoc(type(self).__doc__ or "").partition("\n")[0],
            reasons=dict(self.reasons),
            checks=self.checks(),
            histograms=self.histograms(),
            settings={f"{self.name}.{key}": it for key, it in self.shared_settings().items()},
        )

    @classmethod
    def column_types(cls) -> dict[str, pa.DataType]:
        return {name: _arrow_type(kind) for name, kind in cls.columns.items()}

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise GlowkitError(f"a stage cannot change: name it _{name}, or use a cached_property")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[Any, Any]:
        """Leaves out cached properties, so that each actor loads its own network."""
        kept = {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
        return super().__getstate__() | {"__dict__": kept}

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Refuses a mistake in a stage where the class is defined, and not on a worker."""
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower().lstrip("_")
        if taken := Stage.__class_vars__.intersection(cls.model_fields):
            raise GlowkitError(f"{cls.__name__}.{min(taken)} is no setting: remove its annotation")
        if "__init__" in vars(cls):
            raise GlowkitError(
                f"{cls.__name__} needs no __init__: declare a setting as `limit: float = 0.5`, "
                "and load a network in a functools.cached_property"
            )
        if not re.fullmatch(r"[a-z][a-z0-9_]*", cls.name):
            raise GlowkitError(f"a stage's name is a lower-case word, not {cls.name!r}")
        if cls.needs not in get_args(RenderKind):
            raise GlowkitError(f"{cls.__name__}.needs must be probe, maps or render")
        if not isinstance(cls.columns, Mapping):
            raise GlowkitError(f"{cls.__name__}.columns must be a dict such as {{'height': float}}")
        if odd := [name for name in cls.column_types() if not str(name).isidentifier()]:
            raise GlowkitError(f"a column's name is a word such as blue_share, not {odd[0]!r}")

    def _measurement(self, uses: Dependencies, asset: Candidate) -> Measurement:
        record, plan = _whole_row(asset), asset.plans[self.needs]
        key = [self.name, self.version, str(self.columns), uses.digest]
        if _ROW_MEMBERS & uses.attributes:
            key.append({name: record[name] for name in record if name not in _TIMINGS})
        arguments = (record, asset.stored_render(plan))
        return Measurement(("stage", asset.content, plan, key), _Values, Stage._measure, arguments)

    def _measure(self, worker: Worker, record: dict[str, Any], stored: StoredRender) -> "_Values":
        with _user_errors_fail_the_asset():
            values = self.measure(Asset(record, stored))
            if not isinstance(values, Mapping):
                raise TypeError(f"measure must return a dict, not {type(values).__name__}")
            if unknown := values.keys() - self.columns.keys():
                raise ValueError(f"measure gave {min(unknown)!r}, which `columns` does not declare")
            return _Values(
                {name: _plain(name, values[name], self.columns[name]) for name in values}
            )

    def _record_values(self, asset: Candidate) -> None:
        asset.row.stage_columns |= asset.result(_Values).root

    def _judge_row(self, asset: Candidate) -> None:
        judge: Callable[[Mapping[str, Any]], object] = self.judge
        with _user_errors_fail_the_asset(Rejection):
            if judge(dict.fromkeys(self.columns) | _whole_row(asset)) is not None:
                raise TypeError("judge must return nothing: raise glowkit.Rejection to reject")


class _Values(RootModel[dict[str, Any]]):
    model_config = ConfigDict(ser_json_inf_nan="constants")


def _whole_row(asset: Candidate) -> dict[str, Any]:
    """A copy of the row as the reader would give it: with every column, and lists for tuples."""
    row = dict.fromkeys(MANIFEST_SCHEMA.names) | asset.row.to_dict()
    return to_jsonable_python(valid_utf8(row), inf_nan_mode="constants")


def _arrow_type(kind: Any) -> pa.DataType:
    if getattr(kind, "__origin__", None) is list:
        return pa.list_(_arrow_type(get_args(kind)[0]))
    if kind not in _ARROW_TYPES:
        raise GlowkitError(f"a column holds float, int, bool, str or lists of them, not {kind!r}")
    return _ARROW_TYPES[kind]


def _plain(column: str, value: object, kind: Any) -> Any:
    """Converts a value, which may be NumPy's or torch's, to its column's type."""
    try:
        plain = to_jsonable_python(value, inf_nan_mode="constants", fallback=lambda it: it.tolist())
        # Arrow also refuses an integer over 64 bits, which would stop the manifest being written.
        return pa.scalar(_validator(kind)(plain), _arrow_type(kind)).as_py()
    except (ValueError, AttributeError, OverflowError):
        name = kind.__name__ if kind in _ARROW_TYPES else kind
        raise TypeError(f"{column} must be {name}, not {value!r}") from None


@cache
def _validator(kind: Any) -> Callable[[object], Any]:
    return TypeAdapter(kind | None).validate_python


@contextmanager
def _user_errors_fail_the_asset(*expected: type[Exception]) -> Iterator[None]:
    """The failure's detail names the deepest line of the user's own file that was running."""
    try:
        yield
    except expected:
        raise
    except Exception as error:
        frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename != __file__]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        message = " ".join(str(error).split())[:500]
        if isinstance(error, NotStoredError):
            message += ': set `needs` to "maps" for maps and the mesh, or to "render" for lights'
        if isinstance(error, Rejection):
            message += ": raise it in `judge`, not in `measure`"
        raise AssetError("stage_error", f"{type(error).__name__}: {message}{place}") from error
