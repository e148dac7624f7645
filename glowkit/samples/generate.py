"""Writes sample assets to a folder."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glowkit.samples import glb
from glowkit.samples.baking import bake
from glowkit.samples.flaws import SPOILERS
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette
from glowkit.samples.schedule import plan_sample


@dataclass(frozen=True)
class Sample:
    path: Path
    kind: str
    expected_reason: str | None
    """Why curation should reject it; None if it should be accepted."""


def write_samples(folder: str | Path, count: int, seed: int = 0) -> list[Sample]:
    """Write `count` self-contained GLB files. Each depends only on `seed` and its own index.

    The first twelve hold one object of every kind and one reject for each curation stage.
    After those, every tenth is a reject.
    """
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}")
    if seed < 0:
        raise ValueError(f"seed must not be negative, but is {seed}")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return [_write_sample(folder, index, seed) for index in range(count)]


def _write_sample(folder: Path, index: int, seed: int) -> Sample:
    plan = plan_sample(index, seed)
    rng = np.random.default_rng([seed, index])
    model = Model()
    plan.build(model, Palette(rng))
    asset = bake(model, rng)
    if plan.reason in SPOILERS:
        asset = SPOILERS[plan.reason](asset)
    title = f"{plan.build.__name__.replace('_', ' ').strip().capitalize()} {seed}-{index}"
    path = folder / f"{index:04d}-{plan.kind}-seed{seed}.glb"
    _write_atomically(path, glb.encode(asset, title))
    return Sample(path, plan.kind, plan.reason)


def _write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
