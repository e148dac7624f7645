"""A pool of Ray actors for each stage, called from asyncio."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from glowkit.core.errors import AssetError, GlowkitError
from glowkit.curation_stages.stage import ClusterSize, Measurement, Resources, Stage
from glowkit.pipeline.executor.actor import Call, Outcome, StageActor, pickle_stage
from glowkit.pipeline.executor.cluster import Cluster
from glowkit.pipeline.sources.fetcher import Fetcher

# Every actor reserves a little CPU, which keeps it off a head node that offers none.
LEAST_CPUS = 0.001
# This keeps every stage busy. It also bounds the downloads, since no other asset is fetched.
ASSETS_PER_ACTOR = 3
# Two deaths during a call may be lost nodes. A third is put down to the asset.
DEATHS_PER_CALL = 3
FAILED_STARTS_IN_A_ROW = 5


class Executor:
    """Takes measurements on their stages' actors. Ray starts only when the first is asked for."""

    def __init__(
        self, stages: Sequence[Stage], cluster: Cluster, fetcher: Fetcher, dataset_folder: str
    ) -> None:
        self._stages, self._cluster = {stage.name: stage for stage in stages}, cluster
        self._fetcher, self._folder = fetcher, dataset_folder
        self._pools: dict[str, ActorPool] = {}

    @cached_property
    def resources(self) -> dict[str, Resources]:
        return share_out([*self._stages.values()], self._cluster.size, self._cluster.may_grow)

    @property
    def batch_capacity(self) -> int:
        """How many batches to have under way in triage, which is the first stage's work."""
        return 2 * next(iter(self.resources.values())).actors if self._cluster.is_started else 1

    @property
    def asset_capacity(self) -> int:
        """How many assets to have under way past triage."""
        if not self._cluster.is_started:
            return 1
        _, *pools = self.resources.values()
        waiting = sum(pool.actors * (pool.calls_each - 1) for pool in pools)
        return ASSETS_PER_ACTOR * max(pool.actors for pool in pools) + waiting

    async def measure(self, stage: str, measurements: Sequence[Measurement]) -> list[Outcome]:
        if stage not in self._pools:
            resources = self.resources[stage]
            arguments = (pickle_stage(self._stages[stage]), resources, self._fetcher, self._folder)
            self._pools[stage] = ActorPool(stage, resources, arguments)
        calls = [(each.run, each.arguments, each.caches_failures) for each in measurements]
        on_threads = any(each.waits_on_network for each in measurements)
        try:
            return await self._pools[stage].measure(calls, on_threads)
        except AssetError as error:
            if len(calls) == 1:
                return [Outcome(error.detail, error.reason, 0, is_cacheable=False)]
        # One file brought the whole batch down. The halves run in turn, so it harms no other.
        middle = len(calls) // 2
        first = await self.measure(stage, measurements[:middle])
        return first + await self.measure(stage, measurements[middle:])

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()


def share_out(stages: Sequence[Stage], size: ClusterSize, may_grow: bool) -> dict[str, Resources]:
    """Sizes each stage's pool.

    Actors keep what they reserve until the run ends. So the last stage chooses first, and an
    earlier one that also reserves is offered what is left. Otherwise the renders would starve a
    user's stage.
    """
    shares = {}
    cores, gpus = float(size.cores), float(size.gpus)
    for stage in reversed(stages):
        share = stage.resources(size)
        if share.cpus or share.gpus:
            left = size._replace(cores=max(int(cores), 0), gpus=max(int(gpus), 0))
            share = stage.resources(left)
        if share.actors < 1:
            raise GlowkitError(f"the stage {stage.name} asks for no actors")
        shares[stage.name] = share
        for unit, asked, free in (("CPU", share.cpus, cores), ("GPU", share.gpus, gpus)):
            if asked > max(free, 0) and not may_grow:
                raise GlowkitError(
                    f"the stage {stage.name} needs {asked:g} {unit} for an actor, but only "
                    f"{max(free, 0):g} is left on this machine"
                )
        cores, gpus = cores - share.actors * share.cpus, gpus - share.actors * share.gpus
    return dict(reversed(shares.items()))


class ActorPool:
    """Starts actors as calls wait for them, and replaces any that die.

    Only a running actor is handed work, so one that waits for a new node holds nothing up.
    """

    def __init__(self, stage: str, resources: Resources, arguments: tuple[object, ...]) -> None:
        # Ray's dashboard and `ps` show an actor by the name of its class.
        named = type(f"{stage.title().replace('_', '')}Actor", (StageActor,), {})
        self._class: Any = ray.remote(named).options(
            num_cpus=max(resources.cpus, LEAST_CPUS),
            num_gpus=resources.gpus,
            max_concurrency=resources.calls_each,
            scheduling_strategy="SPREAD",
        )
        self._arguments = arguments
        self._size, self._calls_each = resources.actors, resources.calls_each
        self._actors: set[Any] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._idle: asyncio.LifoQueue[Any] = asyncio.LifoQueue()
        self._waiting = self._failed_starts = 0

    async def measure(self, calls: Sequence[Call], on_threads: bool) -> list[Outcome]:
        for _ in range(DEATHS_PER_CALL):
            actor = await self._take()
            try:
                return await actor.measure.remote(calls, on_threads)
            except RayTaskError as error:
                if isinstance(error.cause, GlowkitError):
                    raise error.cause from None
                raise AssetError("crashed", repr(error.cause)) from None
            except (RayActorError, OutOfMemoryError) as error:
                death = error
                self._discard(actor)
            finally:
                if actor in self._actors:
                    self._idle.put_nowait(actor)
        if isinstance(death, OutOfMemoryError):
            raise AssetError("out_of_memory", "Ray killed the worker: its node ran out")
        raise AssetError("crashed", f"its worker died {DEATHS_PER_CALL} times")

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)

    async def _take(self) -> Any:
        while True:
            self._waiting += 1
            self._grow()
            try:
                actor = await self._idle.get()
            finally:
                self._waiting -= 1
            if isinstance(actor, GlowkitError):
                raise actor
            try:
                await actor.__ray_ready__.remote()
                return actor
            except (RayActorError, OutOfMemoryError):
                self._discard(actor)  # It died while idle, which is no fault of this call.

    def _grow(self) -> None:
        while (
            len(self._actors) < self._size
            and self._idle.qsize() + len(self._starting) * self._calls_each < self._waiting
        ):
            actor = self._class.remote(*self._arguments)
            self._actors.add(actor)
            self._starting.add(asyncio.create_task(self._await_start(actor)))

    async def _await_start(self, actor: Any) -> None:
        try:
            await actor.__ray_ready__.remote()
            self._failed_starts = 0
            for _ in range(self._calls_each):
                self._idle.put_nowait(actor)
        except ray.exceptions.RayError as error:
            self._actors.discard(actor)
            self._failed_starts += 1
            if self._failed_starts >= FAILED_STARTS_IN_A_ROW + len(self._starting):
                cause = str(error).strip().splitlines()[-1]
                self._idle.put_nowait(GlowkitError(f"workers cannot start: {cause}"))
        self._starting.discard(asyncio.current_task())
        self._grow()

    def _discard(self, actor: Any) -> None:
        self._actors.discard(actor)
        ray.kill(actor)
        self._grow()
