"""Pools of Ray actors, called from asyncio."""

import asyncio
from typing import Any

import ray

from glowkit.errors import AssetError, GlowkitError


class ActorPool:
    """Starts actors as they are needed, and replaces any that die."""

    def __init__(
        self, actor_class: type, *arguments: Any, size: int, calls_each: int = 1, **options: Any
    ) -> None:
        self._class: Any = ray.remote(actor_class).options(
            **{"num_cpus": 0, "scheduling_strategy": "SPREAD", "max_concurrency": calls_each}
            | options
        )
        self._arguments = arguments
        self._actors: list[Any] = [None] * size
        # Last in, first out: an actor that is already running is used before another is started.
        self._free: asyncio.LifoQueue[int] = asyncio.LifoQueue()
        for slot in [*range(size)] * calls_each:
            self._free.put_nowait(slot)

    async def call(self, method: str, *arguments: Any) -> Any:
        slot = await self._free.get()
        try:
            # A first death may be bad luck, such as a lost node; a second is the asset's doing.
            for _ in range(2):
                actor = self._actors[slot] = self._actors[slot] or self._class.remote(
                    *self._arguments
                )
                try:
                    return await getattr(actor, method).remote(*arguments)
                except ray.exceptions.RayTaskError as error:
                    raise _as_ours(error.cause) from None
                except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
                    death = error
                    if self._actors[slot] is actor:
                        self._actors[slot] = None
            if isinstance(death, ray.exceptions.OutOfMemoryError):
                raise AssetError("out_of_memory", "Ray killed the worker: its node ran out")
            raise AssetError("crashed", f"the worker died twice: {str(death).splitlines()[0]}")
        finally:
            self._free.put_nowait(slot)

    def close(self) -> None:
        for actor in filter(None, self._actors):
            ray.kill(actor)


def _as_ours(error: BaseException) -> Exception:
    if isinstance(error, AssetError | GlowkitError):
        return error
    if isinstance(error, OSError):
        return AssetError("unreadable", str(error))
    return AssetError("out_of_memory" if isinstance(error, MemoryError) else "crashed", repr(error))
