"""An asset on its way through the stages: its source, its manifest row and its measurements."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

from glowkit.assets.summary import AssetSummary, Credit
from glowkit.core.files import valid_utf8
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.writer import RenderStore
from glowkit.rendering.jobs import RenderPlan

Result = TypeVar("Result", bound=BaseModel)
Origin = Literal["file", "url", "objaverse", "github", "smithsonian", "thingiverse"]
Status = Literal["accepted", "rejected", "failed", "pending"]
RenderKind = Literal["probe", "maps", "render"]
# The columns that an index or a list may supply.
METADATA = ("license", "author", "title", "url", "tags", "categories")


class Source(NamedTuple):
    """One input, described well enough to fetch it on any machine.

    It is a plain tuple, because millions of them pass through the driver.
    """

    uri: str  # as the manifest names it
    asset_id: str
    origin: Origin
    location: str  # the path or URL to read, which may hold a key and is never stored
    root: str  # side files must lie below this
    file_type: str  # the lower-case suffix, with its dot
    stamp: str = ""  # changes when the file does, if the listing can tell
    sha256: str | None = None  # what a download must match
    metadata: dict[str, Any] | None = None  # an index's values for `METADATA`

    @property
    def is_remote(self) -> bool:
        return self.origin != "file"


class SideFiles(BaseModel, frozen=True):
    """Tells whether a local asset's side files have changed, without reading them."""

    stamps: dict[str, str] | None  # None if one was missing, since it may turn up anywhere

    @classmethod
    def of(cls, paths: Sequence[Path | None]) -> Self:
        found = {valid_utf8(str(path)): stamp_of(path) for path in paths if path}
        return cls(stamps=found if all(paths) else None)

    def are_unchanged(self) -> bool:
        stamps = self.stamps
        return stamps is not None and all(stamp_of(path) == stamps[path] for path in stamps)


@dataclass
class AssetRow:
    """One input's row of the manifest. docs/format.md explains each column.

    The fields are the columns that the pipeline or the reader relies on. `stage_columns` holds
    those that only a stage knows.
    """

    asset_id: str
    source_uri: str
    source_root: str
    source_version: str | None
    origin: Origin
    file_type: str
    listed_sha256: str | None
    sha256: str | None = None
    content_hash: str | None = None
    file_bytes: int | None = None
    status: Status | None = None  # None until the asset has a verdict or has failed
    stage: str | None = None
    reason: str | None = None
    detail: str | None = None
    license: str | None = None
    author: str | None = None
    title: str | None = None
    url: str | None = None
    tags: Sequence[str] = ()
    categories: Sequence[str] = ()
    valid_strengths: Sequence[float] = ()
    reference_views: Sequence[Sequence[str]] = ()
    shape_descriptor: Sequence[float] | None = None
    geometry_fingerprint: str | None = None
    split: str | None = None
    render_hash: str | None = None
    stored_bytes: int | None = None
    mesh_bytes: int | None = None
    worker_seconds: float = 0.0
    stage_columns: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_source(cls, source: Source) -> Self:
        version = source.stamp if source.is_remote and source.stamp else None
        return cls(
            source.asset_id,
            source.uri,
            source.root,
            version,
            source.origin,
            source.file_type,
            source.sha256,
            **{key: value for key, value in (source.metadata or {}).items() if value},
        )

    @classmethod
    def from_dict(cls, columns: Mapping[str, Any]) -> Self:
        rest = dict(columns)
        own = {each.name: rest.pop(each.name) for each in fields(cls) if each.name in columns}
        return cls(**own, stage_columns={key: rest[key] for key in rest if rest[key] is not None})

    def to_dict(self) -> dict[str, Any]:
        columns = vars(self) | self.stage_columns
        del columns["stage_columns"]
        return columns

    def add_credit(self, credit: Credit) -> None:
        """Fills only what is missing, because an index is more reliable than the file."""
        for key, value in vars(credit).items():
            setattr(self, key, getattr(self, key) or value)

    def end(
        self, status: Status, stage: str, reason: str | None = None, detail: str | None = None
    ) -> None:
        self.status, self.stage, self.reason, self.detail = status, stage, reason, detail
        if reason:
            self.valid_strengths = self.reference_views = ()


class Candidate:
    """What the stages know of one asset so far. It lives on the driver, and holds no images."""

    def __init__(self, source: Source, renders: RenderStore) -> None:
        self.source, self.renders = source, renders
        self.row = AssetRow.of_source(source)
        self.summary: AssetSummary | None = None  # from a glTF's header, and later from Blender
        self.plans: dict[RenderKind, RenderPlan] = {}  # of the renders made so far
        self.stage_seconds: dict[str, float] = {}
        self._results: dict[type, Any] = {}

    @property
    def content(self) -> str:
        """The hash of the file and its side files. It is known from the import onward."""
        assert self.row.content_hash
        return self.row.content_hash

    def result(self, kind: type[Result]) -> Result:
        """The latest measurement of this type."""
        return self._results[kind]

    def add_result(self, result: BaseModel) -> None:
        self._results[type(result)] = result

    def add_time(self, stage: str, seconds: float) -> None:
        self.row.worker_seconds += seconds
        self.stage_seconds[stage] = self.stage_seconds.get(stage, 0) + seconds

    def render_hash(self, plan: RenderPlan) -> str:
        """Names a render's files, in `work/` and in the manifest."""
        return hash_of(self.content, plan)

    def stored_render(self, plan: RenderPlan) -> StoredRender:
        return self.renders.locate(self.render_hash(plan))


def hash_of(*inputs: object) -> str:
    return hashlib.sha256(to_json(inputs)).hexdigest()[:32]


def stamp_of(path: str | Path) -> str:
    """Text that changes whenever the file does."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib is ten times slower)
    except (OSError, ValueError):
        return "absent"
    # Copying tools preserve the modification time, but nothing can preserve the change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
