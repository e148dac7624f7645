"""The stages' actor pools, sized to the cluster."""

import asyncio
import math

import ray

from glowkit.errors import GlowkitError
from glowkit.pipeline import actors
from glowkit.pipeline.pools import ActorPool
from glowkit.pipeline.settings import CurationSettings

BYTES_PER_WORKER = 3e9


class Workers:
    def __init__(self, settings: CurationSettings, asset_count: int) -> None:
        resources = ray.cluster_resources()
        cores = int(resources["CPU"])
        gpus = 0 if settings.render.device == "cpu" else int(resources.get("GPU", 0))
        if settings.render.device == "gpu" and not gpus:
            raise GlowkitError("render.device is gpu, but Ray finds no GPU")
        affordable = max(min(cores, int(resources["memory"] / BYTES_PER_WORKER)), 1)
        self.count = min(settings.workers or affordable, asset_count)
        # With one thread, Cycles spins a second one; with two, the last asset of a run gains.
        self.threads = min(max(math.ceil(cores / self.count), 2), cores)
        # Inspections and CPU renders draw on the same cores.
        self.cpu_turns = asyncio.Semaphore(self.count)
        self.render_turns = asyncio.Semaphore(gpus) if gpus else self.cpu_turns

        light = math.ceil(self.count / 8)
        self.coarse = ActorPool(actors.CoarseActor, settings.limits, size=light)
        self.emission = ActorPool(actors.EmissionActor, settings.limits, size=self.count)
        self.render = ActorPool(
            actors.RenderActor,
            settings.limits,
            size=gpus or self.count,
            num_gpus=min(gpus, 1),
        )
        self.luminous = ActorPool(actors.LuminousActor, size=light)
        screen = settings.screen
        endpoint = screen.endpoint() if screen.model else ()
        self.screen = ActorPool(
            actors.ScreenActor, screen, *endpoint, size=1, calls_each=screen.concurrency
        )

    def close(self) -> None:
        for pool in (self.coarse, self.emission, self.render, self.luminous, self.screen):
            pool.close()
