"""What each sample is, from its index alone, so that a longer run extends a shorter one."""

from dataclasses import dataclass

from glowkit.samples.flaws import FLAWED_CRATES
from glowkit.samples.kinds import KINDS, Builder

# The first five span the five stages; the rest follow in turn.
REASONS = (
    "too_few_vertices",
    "no_emission",
    "nothing_visible",
    "emission_overwhelming",
    "multiple_objects",
    "low_texture_entropy",
    "emission_equals_base_color",
    "emission_too_faint",
    "no_materials",
    "no_emission_map",
    "no_metallic_roughness_map",
)
_OPENING_REJECTS = (4, 6, 8, 10, 11)
_REJECT_INTERVAL = 10


@dataclass(frozen=True)
class Plan:
    kind: str
    build: Builder
    reason: str | None


def plan_sample(index: int, seed: int) -> Plan:
    rejects_before = _rejects_among_first(index)
    rejected = _rejects_among_first(index + 1) > rejects_before
    reason = REASONS[rejects_before % len(REASONS)] if rejected else None
    if reason in FLAWED_CRATES:
        return Plan("crate", FLAWED_CRATES[reason], reason)
    # Taking kinds and their variants in turn keeps even a small set balanced.
    lap, position = divmod(rejects_before if rejected else index - rejects_before, len(KINDS))
    kind = list(KINDS)[position]
    return Plan(kind, KINDS[kind][(lap + seed) % len(KINDS[kind])], reason)


def _rejects_among_first(count: int) -> int:
    opening = sum(index < count for index in _OPENING_REJECTS)
    return opening + max(0, count - _OPENING_REJECTS[-1] - 1) // _REJECT_INTERVAL
