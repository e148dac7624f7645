"""Every setting of `glowkit curate`. Each group is defined beside the code that uses it."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from glowkit.core.limits import Limits
from glowkit.core.settings import Settings
from glowkit.curation_stages.coarse import CoarseSettings
from glowkit.curation_stages.luminous import LuminousSettings
from glowkit.curation_stages.render import RenderSettings
from glowkit.curation_stages.screen import ScreenSettings
from glowkit.pipeline.sources.transfer import DownloadSettings


class SplitSettings(Settings):
    """Shares of the distinct shapes. The rest are for training."""

    validation: float = Field(0.05, ge=0, le=1)
    test: float = Field(0.05, ge=0, le=1)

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


class WorkerSettings(Settings):
    """The most actors that each kind of work may have. Unset, they follow the cluster's size."""

    io: PositiveInt | None = None  # one for every eight cores
    io_threads: PositiveInt = 16  # range requests at once, in each of them
    inspect: PositiveInt | None = None  # one a core, given 3 GB each
    render: PositiveInt | None = None  # one a GPU, or else as `inspect`


def _split_commas(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value or ()


class CurationSettings(Settings):
    # "materials" keeps assets with metallic and roughness maps, whether they glow or not.
    recipe: Literal["emission", "materials"] = "emission"
    licenses: Annotated[tuple[str, ...], BeforeValidator(_split_commas)] = ()  # empty: any
    coarse: CoarseSettings = CoarseSettings()
    render: RenderSettings = RenderSettings()
    luminous: LuminousSettings = LuminousSettings()
    screen: ScreenSettings = ScreenSettings()
    split: SplitSettings = SplitSettings()
    limits: Limits = Limits()
    seed: NonNegativeInt = 0  # of the sample that `--limit` takes
    download: DownloadSettings = DownloadSettings()
    workers: WorkerSettings = WorkerSettings()
