"""Typed settings, read from a YAML file and KEY=VALUE overrides."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from glowkit.core.errors import GlowkitError


class Settings(BaseModel):
    """Base of every group of settings: immutable, and a misspelt key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, values: object) -> object:
        """As when every line under `render:` is commented out."""
        return {} if values is None else values

    @classmethod
    def load(cls, file: str | Path | None = None, overrides: Iterable[str] = ()) -> Self:
        """Defaults, then `file` (YAML or JSON), then overrides like `render.samples=8`."""
        return cls.check(read_values(file, overrides))

    @classmethod
    def check(cls, values: object) -> Self:
        """From nested mappings, with every problem named in one line."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, problem['loc']))}: "
                + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
                for problem in error.errors()
            )
            raise GlowkitError(f"bad settings: {'; '.join(problems)}") from error


def read_values(file: str | Path | None = None, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """As nested mappings, not yet checked."""
    try:
        values = (YAML(typ="safe", pure=True).load(Path(file).read_bytes()) if file else None) or {}
        if not isinstance(values, dict):
            raise GlowkitError(f"{file} must hold a mapping of settings")
        for override in overrides:
            _apply(values, override)
    except (OSError, ValueError, YAMLError) as error:
        raise GlowkitError(f"cannot read settings: {' '.join(str(error).split())}") from error
    return values


def layered(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` over `base`, group by group."""
    merged = {**base, **changes}
    for key, change in changes.items():
        if isinstance(base.get(key), Mapping) and isinstance(change, Mapping | None):
            merged[key] = layered(base[key], change or {})
    return merged


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise GlowkitError(f"a setting is written KEY=VALUE, not {override!r}")
    *groups, name = key.strip().split(".")
    for group in groups:
        if not isinstance(values.get(group), dict):
            values[group] = {}
        values = values[group]
    # Left as text for pydantic to convert: YAML would cut "a #b" short and split "a: b".
    values[name] = None if text in ("", "null") else text
