"""The stages' actor pools, each sized on its own."""

import math
from functools import cached_property
from typing import Any

from glowkit.core.errors import GlowkitError
from glowkit.pipeline.actors.coarse import CoarseActor
from glowkit.pipeline.actors.emission import EmissionActor
from glowkit.pipeline.actors.luminous import LuminousActor
from glowkit.pipeline.actors.render import RenderActor
from glowkit.pipeline.actors.screen import ScreenActor
from glowkit.pipeline.executor.cluster import Cluster
from glowkit.pipeline.executor.pools import ActorPool
from glowkit.pipeline.settings import CurationSettings
from glowkit.pipeline.sources.fetcher import Fetcher

BYTES_PER_BLENDER = 3e9
CORES_PER_LIGHT_WORKER = 8
# Renders claim the cores, and leave a sliver for the other actors. Those need some, to keep
# them off a head node that offers none.
RENDER_CPUS, SLIVER = 0.95, 0.001
# Enough to keep every stage busy. It is also the backpressure: nothing more is downloaded.
ASSETS_PER_BLENDER = 3


class Workers:
    def __init__(
        self, settings: CurationSettings, cluster: Cluster, fetcher: Fetcher, folder: str
    ) -> None:
        self._folder = folder
        self._settings, self._cluster, self._fetcher = settings, cluster, fetcher
        self._pools: list[ActorPool] = []

    @property
    def triage_capacity(self) -> int:
        """Batches of headers to have under way."""
        return 2 * self._io_count if self._cluster.is_started else 1

    @property
    def asset_capacity(self) -> int:
        """Assets to have under way past triage."""
        if not self._cluster.is_started:
            return 1
        asking = self._settings.screen.concurrency if self._settings.screen.model else 0
        return ASSETS_PER_BLENDER * max(self._inspect_count, self.render_count) + asking

    @property
    def render_count(self) -> int:
        return self._settings.workers.render or self._gpus or self._blender_count

    @property
    def render_threads(self) -> int:
        return min(max(self._cores // self.render_count, 1), 64)

    @cached_property
    def coarse(self) -> ActorPool:
        threads = self._settings.workers.io_threads
        # Several calls each, so that a long download does not hold up triage.
        return self._pool(CoarseActor, self._fetcher, threads, size=self._io_count, calls_each=8)

    @cached_property
    def emission(self) -> ActorPool:
        return self._pool(EmissionActor, self._fetcher, size=self._inspect_count)

    @cached_property
    def render(self) -> ActorPool:
        needs = {"num_gpus": 1} if self._gpus else {"num_cpus": RENDER_CPUS}
        return self._pool(RenderActor, self._fetcher, self._folder, size=self.render_count, **needs)

    @cached_property
    def luminous(self) -> ActorPool:
        return self._pool(LuminousActor, size=self._light_count)

    @cached_property
    def screen(self) -> ActorPool:
        # One actor for the whole cluster, so that the rate limit is one limit.
        screen = self._settings.screen
        return self._pool(
            ScreenActor, screen, *screen.endpoint(), size=1, calls_each=screen.concurrency
        )

    def close(self) -> None:
        for pool in self._pools:
            pool.close()

    def _pool(self, *arguments: Any, **options: Any) -> ActorPool:
        assert self._cluster.resources
        options.setdefault("num_cpus", SLIVER)
        self._pools.append(ActorPool(*arguments, **options))
        return self._pools[-1]

    @property
    def _cores(self) -> int:
        return max(int(self._cluster.resources.get("CPU", 0)), 1)

    @property
    def _gpus(self) -> int:
        device, gpus = self._settings.render.device, int(self._cluster.resources.get("GPU", 0))
        if device == "gpu" and not gpus:
            if not self._settings.workers.render:
                raise GlowkitError("render.device is gpu, but Ray finds no GPU")
            return self._settings.workers.render  # An autoscaler may yet bring them.
        return 0 if device == "cpu" else gpus

    @property
    def _blender_count(self) -> int:
        memory = self._cluster.resources.get("memory", 0)
        return max(min(self._cores, int(memory / BYTES_PER_BLENDER)), 1)

    @property
    def _inspect_count(self) -> int:
        return self._settings.workers.inspect or self._blender_count

    @property
    def _light_count(self) -> int:
        return math.ceil(max(self._cores, self.render_count) / CORES_PER_LIGHT_WORKER)

    @property
    def _io_count(self) -> int:
        return self._settings.workers.io or self._light_count
