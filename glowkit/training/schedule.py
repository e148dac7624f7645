"""The learning rate of each step, and the examples that each process takes in it."""

import math
from collections.abc import Iterator

from glowkit.core.errors import GlowkitError
from glowkit.training.settings import Optimisation

_FLOOR = 0.1
_PEAK_DECAY = 0.9


def learning_rate(step: int, settings: Optimisation) -> float:
    """Paint's cycles: a linear warm-up, then a cosine down to a tenth, each peak a little lower."""
    length = settings.cycle_steps or settings.steps
    warmup = min(settings.warmup_steps, length // 2)
    cycle, place = divmod(step, length)
    peak = max(_PEAK_DECAY**cycle, _FLOOR)
    if place < warmup:
        start = _FLOOR if cycle else 0
        share = start + (peak - start) * (place + 1) / warmup
    else:
        fall = (1 + math.cos(math.pi * (place - warmup) / (length - warmup))) / 2
        share = _FLOOR + (peak - _FLOOR) * fall
    return settings.learning_rate * share


def parts_of_a_step(settings: Optimisation, rank: int, process_count: int) -> list[range]:
    """Places in the step's batch. This process takes them one part after another."""
    if settings.batch_size % process_count:
        raise GlowkitError(
            f"a batch_size of {settings.batch_size} cannot be shared by {process_count} processes"
        )
    own = range(rank, settings.batch_size, process_count)
    at_once = settings.examples_at_once
    return [own[start : start + at_once] for start in range(0, len(own), at_once)]


def example_indices(steps: range, parts: list[range], batch_size: int) -> Iterator[list[int]]:
    return ([step * batch_size + place for place in part] for step in steps for part in parts)
