"""Typed settings, given as an object, a dict, a YAML file or KEY=VALUE overrides."""

import ast
import inspect
import itertools
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import to_json
from ruamel.yaml import YAML, YAMLError

from glowkit.core.errors import GlowkitError, SettingsError


class Settings(BaseModel):
    """The base of every group of settings. A group is immutable and refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise _explained(error, type(self)) from None

    # Without this mark pydantic would call `__init__` for nested groups too, and an error
    # would lose the name of its group.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, values: object) -> object:
        """YAML gives None for a group whose lines are all commented out."""
        return {} if values is None else values

    @classmethod
    def load(cls, file: str | Path | None = None, overrides: Iterable[str] = ()) -> Self:
        """Applies `file` (YAML or JSON) to the defaults, then overrides like `render.samples=8`."""
        return cls.check(read_values(file, overrides))

    @classmethod
    def check(cls, values: object) -> Self:
        """Takes None, nested mappings or an instance. The error names every problem in one line."""
        if not isinstance(values, cls | Mapping | None):
            raise SettingsError(
                f"settings must be a dict or {cls.__name__}, not {type(values).__name__}"
            )
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _explained(error, cls) from None


def given(settings: Settings | Mapping[str, Any] | None) -> dict[str, Any]:
    """The values that a mapping or a settings object sets explicitly, as nested dicts."""
    if isinstance(settings, Settings):
        settings = {name: value for name, value in settings if name in settings.model_fields_set}
    if not isinstance(settings, Mapping | None):
        raise SettingsError(
            f"settings must be a dict or a settings object, not {type(settings).__name__}"
        )
    return {
        name: given(value) if isinstance(value, Settings | Mapping) else value
        for name, value in (settings or {}).items()
    }


def layered(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Applies `changes` to `base`. A group that is in both is merged, not replaced."""
    merged = {**base, **changes}
    for key, change in changes.items():
        if isinstance(base.get(key), Mapping) and isinstance(change, Mapping | None):
            merged[key] = layered(base[key], change or {})
    return merged


def read_values(file: str | Path | None = None, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """Reads a file and overrides into nested dicts, without checking them."""
    try:
        values = (YAML(typ="safe", pure=True).load(Path(file).read_bytes()) if file else None) or {}
        if not isinstance(values, dict):
            raise GlowkitError(f"{file} must hold a mapping of settings")
        for override in overrides:
            _apply(values, override)
    except (OSError, ValueError, YAMLError) as error:
        raise GlowkitError(f"cannot read settings: {' '.join(str(error).split())}") from error
    return values


def describe(settings: Settings, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yields each setting as `key=value`, with its description and its choices."""
    for name, field in type(settings).model_fields.items():
        if isinstance(value := getattr(settings, name), Settings):
            yield from describe(value, f"{prefix}{name}.")
            continue
        text = field.description or _attribute_docstrings(type(settings)).get(name, "")
        for kind in (field.annotation, *get_args(field.annotation)):
            if get_origin(kind) is Literal:
                text += f" [{'|'.join(map(str, get_args(kind)))}]"
        shown = to_json(value).decode().strip('"')
        yield f"{prefix}{name}={shown}", " ".join(text.split())


@cache
def _attribute_docstrings(settings: type[Settings]) -> dict[str, str]:
    """Read only for help. pydantic's `use_attribute_docstrings` would parse at every import."""
    docstrings = {}
    for base in reversed(settings.__mro__[: settings.__mro__.index(Settings)]):
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = text
    return docstrings


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise GlowkitError(f"a setting is written KEY=VALUE, not {override!r}")
    *groups, name = key.strip().split(".")
    for group in groups:
        if not isinstance(values.get(group), dict):
            values[group] = {}
        values = values[group]
    # pydantic converts the text. YAML would cut "a #b" short and split "a: b".
    values[name] = None if text in ("", "null") else text


def _explained(error: ValidationError, settings: type[Settings]) -> SettingsError:
    problems = []
    for problem in error.errors():
        path, message = [*map(str, problem["loc"])], problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "no such setting" + _suggestion(path, problem["input"], settings)
        problems.append(f"{'.'.join(path)}: {message}" if path else message)
    return SettingsError(f"bad settings: {'; '.join(problems)}")


def _suggestion(path: list[str], value: object, settings: type[Settings]) -> str:
    """A hint for the unknown key at `path`, or "" if no key is like it."""
    names = {key: key.rpartition(".")[2] for key in _dotted_keys(settings)}
    if ".".join(path) in names:
        return " (a dict or a file nests a key under its group, without dots)"
    group, typed = ".".join(path[:-1]), path[-1]
    siblings = {key: name for key, name in names.items() if key.rpartition(".")[0] == group}
    inner = next(iter(value), None) if isinstance(value, Mapping) else None
    # In order: the right name at the wrong level, a typo, both at once, and a wrong group.
    searches = (typed, names, 1), (typed, siblings, 0.65), (typed, names, 0.8), (inner, names, 1)
    for word, candidates, cutoff in searches:
        if close := get_close_matches(str(word).lower(), candidates.values(), 1, cutoff):
            keys = [key for key, name in candidates.items() if name == close[0]]
            keys = [f"{key}.{inner}" if f"{key}.{inner}" in names else key for key in keys]
            return f" (did you mean {' or '.join(keys)}?)"
    return ""


def _dotted_keys(settings: type[Settings], prefix: str = "") -> Iterator[str]:
    """Yields the key of every group and setting, such as `render` and `render.samples`."""
    for name, field in settings.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Settings):
                yield from _dotted_keys(kind, f"{prefix}{name}.")
