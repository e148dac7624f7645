"""The five standard stages, in the order of section 3.2 of the EmissionGen paper."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import PositiveInt

from glowkit.core.limits import Limits
from glowkit.core.settings import Settings
from glowkit.curation_stages.coarse import CoarseSettings, CoarseStage
from glowkit.curation_stages.emission import EmissionStage
from glowkit.curation_stages.luminous import LuminousSettings, LuminousStage
from glowkit.curation_stages.render import RenderSettings, RenderStage
from glowkit.curation_stages.screen import ScreenSettings, ScreenStage
from glowkit.curation_stages.stage import Stage


class WorkerSettings(Settings):
    """The most actors for each kind of work. Those left unset follow the cluster's size."""

    io: PositiveInt | None = None
    """Actors that read headers and hash files. By default, one for every eight cores."""
    io_threads: PositiveInt = 16
    """Requests that each of those makes at once."""
    inspect: PositiveInt | None = None
    """Blenders that import assets. By default, one for each core that has 3 GB."""
    render: PositiveInt | None = None
    """Blenders that render. By default, one for each GPU, or else as for inspect."""


class StandardSettings(Settings):
    """The settings from which the standard stages are made."""

    recipe: Literal["emission", "materials"] = "emission"
    """materials keeps assets with metallic and roughness maps, whether they glow or not."""
    coarse: CoarseSettings = CoarseSettings()
    render: RenderSettings = RenderSettings()
    luminous: LuminousSettings = LuminousSettings()
    screen: ScreenSettings = ScreenSettings()
    limits: Limits = Limits()
    workers: WorkerSettings = WorkerSettings()

    @classmethod
    def from_stored(cls, settings: Mapping[str, Any]) -> Self:
        """Reads a dataset's settings. The folders and keys that they name need not exist here."""
        own = {name: settings[name] for name in cls.model_fields if name in settings}
        return cls.model_validate(own, context="stored")

    def standard_stages(self, renders_maps: bool = False) -> list[Stage]:
        needs_glow, workers = self.recipe == "emission", self.workers
        render = RenderStage(settings=self.render, actors=workers.render, renders_maps=renders_maps)
        return [
            CoarseStage(
                settings=self.coarse,
                limits=self.limits,
                actors=workers.io,
                threads=workers.io_threads,
            ),
            EmissionStage(needs_glow=needs_glow, limits=self.limits, actors=workers.inspect),
            render,
            LuminousStage(settings=self.luminous, needs_glow=needs_glow),
            ScreenStage(settings=self.screen, render=render),
        ]
