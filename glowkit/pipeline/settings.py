"""The settings of `glowkit curate`. Each standard stage defines its own group."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    InstanceOf,
    NonNegativeInt,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from glowkit.core.errors import SettingsError
from glowkit.core.settings import Settings, given, layered
from glowkit.curation_stages.candidate import AssetRow
from glowkit.curation_stages.stage import Stage
from glowkit.curation_stages.standard import StandardSettings
from glowkit.curation_stages.user_code import import_by_name

# The report adds these columns to the manifest's.
_REPORT_COLUMNS = ("image", "view", "strength", "picture", "viewer")


class SplitSettings(Settings):
    validation: float = Field(0.05, ge=0, le=1)
    """The share of the distinct shapes that is held out for validation."""
    test: float = Field(0.05, ge=0, le=1)
    """The share that is held out for testing. The rest are for training."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.validation + self.test > 1:
            raise ValueError("validation and test add up to more than 1")
        return self

    def of(self, fingerprint: str) -> str:
        position = int(fingerprint, 16) / 16 ** len(fingerprint)
        if position < self.test:
            return "test"
        return "validation" if position < self.test + self.validation else "train"


class DownloadSettings(Settings):
    timeout_s: PositiveFloat = 60
    """The longest silence from a server. limits.timeout_s bounds a whole download."""
    retries: int = Field(5, ge=0, le=20)
    """Of a request that fails in a way that may pass."""
    backoff_s: PositiveFloat = 1
    """The wait before the first retry. It doubles each time."""
    cache_gb: PositiveFloat = 10
    """The size of the download cache on each machine."""
    cache_folder: Path | None = None
    """Where that cache is. By default, in the temporary folder."""
    objaverse_folder: Path = Path("~/.objaverse")
    """The objaverse package's cache, which glowkit shares."""


def as_items(value: Any) -> tuple[Any, ...]:
    """Takes a list, one item, or text with commas, which is how `--set` gives a list."""
    if isinstance(value, str):
        return tuple(value.split(","))
    return tuple(value) if isinstance(value, list | tuple | set) else (value,) if value else ()


class CurationSettings(StandardSettings):
    licenses: Annotated[tuple[str, ...], BeforeValidator(as_items)] = ()
    """Keep only assets under these licences, such as by,cc0. By default, any."""
    split: SplitSettings = SplitSettings()
    seed: NonNegativeInt = 0
    """Of the sample that --limit takes."""
    download: DownloadSettings = DownloadSettings()
    stages: tuple[InstanceOf[Stage], ...] = Field((), exclude=True)
    """Stages of your own, as module:Class. Each one's settings go under its name."""

    def all_stages(self) -> list[Stage]:
        renders_maps = any(stage.needs == "maps" for stage in self.stages)
        return [*self.standard_stages(renders_maps), *self.stages]

    @model_validator(mode="before")
    @classmethod
    def _make_stages(cls, values: object) -> object:
        """Turns names and classes into stages, each with the group of settings under its name."""
        if not isinstance(values, Mapping) or "stages" not in values:
            return values
        rest, stages = dict(values), []
        for entry in as_items(values["stages"]):
            stage = import_by_name(entry) if isinstance(entry, str) else entry
            kind = stage if isinstance(stage, type) else type(stage)
            if not issubclass(kind, Stage) or kind is Stage:
                raise ValueError(f"{entry!r} is not a subclass of glowkit.Stage")
            if kind.name in cls.model_fields:
                raise ValueError(f"the name {kind.name} is taken: give {kind.__name__} another")
            changes = given(rest.pop(kind.name, None))
            try:
                if stage is kind or changes:
                    stage = kind.check(layered({} if stage is kind else given(stage), changes))
            except SettingsError as error:
                raise ValueError(f"{kind.name}.{str(error).partition(': ')[2]}") from None
            stages.append(stage)
        return rest | {"stages": stages}

    @model_validator(mode="after")
    def _has_distinct_names(self) -> Self:
        names: set[str] = set()
        columns = {*(field.name for field in fields(AssetRow)), *_REPORT_COLUMNS}
        for stage in self.all_stages() if self.stages else ():
            if stage.name in names:
                raise ValueError(f"two stages are named {stage.name}")
            if taken := columns.intersection(stage.columns):
                raise ValueError(f"the column {min(taken)} is taken: rename it in {stage.name}")
            names.add(stage.name)
            columns.update(stage.columns)
        return self

    @model_serializer(mode="wrap")
    def _with_stages(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Writes stages in the form that `_make_stages` reads."""
        names = [f"{type(stage).__module__}:{type(stage).__qualname__}" for stage in self.stages]
        groups = {stage.name: stage.model_dump(mode="json", fallback=repr) for stage in self.stages}
        return dump(self) | ({"stages": names, **groups} if names else {})
