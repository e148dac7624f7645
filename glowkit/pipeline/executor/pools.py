"""Pools of Ray actors, called from asyncio."""

import asyncio
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from glowkit.core.errors import AssetError, GlowkitError

# An actor's death may be a lost node, twice over; a third is put down to the asset.
DEATHS_PER_CALL = 3
FAILED_STARTS_IN_A_ROW = 5


class ActorPool:
    """Starts actors as calls wait for them, and replaces any that die.

    Only a running actor is handed work, so one that waits for a new node holds nothing up.
    """

    def __init__(
        self, actor_class: type, *arguments: Any, size: int, calls_each: int = 1, **options: Any
    ) -> None:
        self._class: Any = ray.remote(actor_class).options(
            max_concurrency=calls_each, scheduling_strategy="SPREAD", **options
        )
        self._arguments, self._size, self._calls_each = arguments, size, calls_each
        self._actors: set[Any] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._idle: asyncio.LifoQueue[Any] = asyncio.LifoQueue()
        self._waiting = self._failed_starts = 0

    async def call(self, method: str, *arguments: Any) -> Any:
        for _ in range(DEATHS_PER_CALL):
            actor = await self._take()
            try:
                return await getattr(actor, method).remote(*arguments)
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
