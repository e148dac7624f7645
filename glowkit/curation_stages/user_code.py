"""Find the code of a user's stage: import it by name, and hash what its measurement depends on."""

import dis
import hashlib
import pickle
import pkgutil
import re
import sys
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from inspect import isfunction, isroutine
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, NoneType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

_IMPORT = re.compile(r"^\s*(?:from|import) (\w+)", re.MULTILINE)
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def import_by_name(name: str) -> Any:
    """Imports `module:Class`, looking in the working folder too, or `path/to/file.py:Class`."""
    module, colon, attribute = name.strip().rpartition(":")
    if not colon:
        raise ValueError(f"a stage is named as module:Class, not {name!r}")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).expanduser().resolve().parent, Path(module).stem
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        return pkgutil.resolve_name(f"{module}:{attribute}")
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise ValueError(f"cannot load {name}: {type(error).__name__}: {error}") from error


def local_modules(kind: type) -> list[ModuleType]:
    """The imported modules that lie beside a class's own and are not installed libraries."""
    if kind.__module__.startswith("glowkit."):
        return []
    package = sys.modules.get(kind.__module__.partition(".")[0])
    own_file = _local_file(package)
    home = own_file.parents[own_file.name == "__init__.py"] if own_file else Path.cwd()
    # A module may be listed under a second name, which Python cannot import it by.
    named = (it for name, it in list(sys.modules.items()) if _attribute(it, "__name__") == name)
    found = ((module, _local_file(module)) for module in named)
    return [module for module, file in found if file and file.is_relative_to(home)]


class Dependencies:
    """The code and the values that one method of a stage can reach.

    It follows the names in the method's bytecode through all code that is not installed. So a
    setting counts only if the method may read it, and the code that judges does not count at all.
    """

    def __init__(self, stage: BaseModel, method: str) -> None:
        self.attributes = {method}  # every attribute name that the reachable code uses
        self._classes = type(stage).__mro__
        self._packages = {each.__module__.partition(".")[0] for each in self._classes}
        self._packages = self._packages - {"glowkit", "pydantic", "builtins"} | {"__main__"}
        state = stage.__getstate__()
        self._state = state["__dict__"] | (state["__pydantic_private__"] or {})
        # The namespaces in which attributes are looked up, by the object that has each.
        self._scopes: dict[object, Mapping[str, Any]] = {"self": self._state}
        self._functions: dict[FunctionType, int] = {}  # numbered as they are met
        self._files: set[Path] = set()

        self._describe(type(stage))
        found: dict[object, object] = {}
        count = -1
        while count < (count := len(found)):  # until a round finds nothing new
            for owner, members in [*self._scopes.items()]:
                for name in filter(self._may_read, sorted(members)):
                    if (owner, name) not in found:
                        found[owner, name] = name, self._describe(members[name])
            for function in [it for it in self._functions if it not in found]:
                found[function] = self._describe_function(function)
        self.digest = hashlib.sha256(repr([*found.values()]).encode()).hexdigest()

    def _may_read(self, name: str) -> bool:
        # `getattr` may name anything. Python's and pydantic's own members are left out.
        is_own = not name.startswith(("__", "_abc_")) and name not in vars(BaseModel)
        return name in self.attributes or ("getattr" in self.attributes and is_own)

    def _describe(self, value: Any) -> object:
        """Plain data that changes whenever `value` would behave differently."""
        if type(value) in (str, bytes, int, bool, float, NoneType):
            return value
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(item)) for item in value)
        if type(value) in (dict, list, tuple):
            return [*map(self._describe, value.items() if isinstance(value, dict) else value)]
        if isinstance(value, ModuleType):
            if self._is_users(value.__name__):
                self._scopes[value] = vars(value)
            return value.__name__
        if isinstance(value, type):
            own = [each for each in value.__mro__ if self._is_users(each.__module__)]
            self._scopes |= {each: vars(each) for each in own}
            # Python or a library may call any method of a helper, as torch calls `forward`.
            helpers = (vars(each) for each in own if each not in self._classes)
            self.attributes |= {name for it in helpers for name in it if isfunction(it[name])}
            return [*map(self._name, value.__mro__)]
        if isfunction(value) and self._is_users(value.__globals__.get("__name__", "")):
            return "function", self._functions.setdefault(value, len(self._functions))
        # Properties, partials and decorators hold the function that does the work.
        parts = ("fget", "func", "__func__", "__self__", "__wrapped__", "args", "keywords")
        if isroutine(value) or isinstance(value, property | partial):
            return self._name(value), self._describe([getattr(value, it, None) for it in parts])
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> object:
        """Hashes a pickle. That only names the code inside, so the code is described as well."""

        def stand_in(part: Any) -> object:
            if isinstance(part, type | ModuleType | set | frozenset) or isfunction(part):
                return repr(self._describe(part))
            # A tensor's own pickle holds its address, which differs from run to run.
            is_tensor = isinstance(part, getattr(sys.modules.get("torch"), "Tensor", ()))
            return (str(part.dtype), part.detach().cpu().double().numpy()) if is_tensor else None

        digest = hashlib.sha256()
        pickler: Any = pickle.Pickler(SimpleNamespace(write=digest.update))
        pickler.persistent_id = stand_in
        try:
            pickler.dump(value)
        except Exception:  # Any object may refuse to be pickled, in its own way.
            return self._describe(type(value)), repr(value)
        return digest.digest()

    def _describe_function(self, function: FunctionType) -> object:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        values = self._describe([function.__defaults__, function.__kwdefaults__, closure])
        return self._describe_code(function.__code__, function.__globals__), values

    def _describe_code(self, code: CodeType, namespace: Mapping[str, Any]) -> list[object]:
        """Line numbers are left out, so that editing other parts of the file changes nothing."""
        described: list[object] = []
        in_stage = any(f"{each.__qualname__}." in code.co_qualname for each in self._classes)
        instructions = dis.get_instructions(code)
        steps = [(it.opname, it.argval) for it in instructions if it.opname != "EXTENDED_ARG"]
        for place, (name, argument) in enumerate(steps):
            if isinstance(argument, CodeType):
                argument = self._describe_code(argument, namespace)
            elif name in ("LOAD_GLOBAL", "LOAD_NAME") and argument in namespace:
                argument = namespace[argument]
            elif name == "IMPORT_NAME":
                is_relative = steps[place - 2][1]
                module = namespace["__name__"] if is_relative else argument
                argument = argument, self._describe_package(module.partition(".")[0])
            elif dis.opmap[name] in dis.hasname:
                self.attributes.add(argument)
            elif in_stage and name in ("LOAD_FAST", "LOAD_DEREF") and argument == "self":
                # If the stage is used whole, as in `dict(self)`, any setting may be read.
                use, member = steps[place + 1]
                if not use.endswith(("_ATTR", "_METHOD")) or member in dir(BaseModel):
                    self.attributes |= self._state.keys()
            described.append((name, self._describe(argument)))
        return described

    def _describe_package(self, name: str) -> list[object]:
        """An import inside a function runs on the worker, so all of that package's files count."""
        spec = _attribute(sys.modules[name], "__spec__") if name in sys.modules else find_spec(name)
        places = [*(spec.submodule_search_locations or [spec.origin])] if spec else []
        paths = [Path(place) for place in places if _is_local(name, place)]
        described: list[object] = []
        for file in (it for path in paths for it in sorted(path.rglob("*.py")) or [path]):
            if file.is_file() and file not in self._files:
                self._files.add(file)
                source = file.read_bytes().decode(errors="replace")
                self.attributes.update(re.findall(r"\.(\w+)", source))
                described += [source, *map(self._describe_package, _IMPORT.findall(source))]
        return described

    def _name(self, value: object) -> str:
        """A user's module is left out, since a script is `__main__` only when it is run."""
        module, name = (str(getattr(value, it, "")) for it in ("__module__", "__qualname__"))
        return name if self._is_users(module) else f"{module}.{name}"

    def _is_users(self, name: str) -> bool:
        module = sys.modules.get(name)
        # A folder without an __init__.py has only a path.
        places = [_attribute(module, "__file__"), *(_attribute(module, "__path__") or ())]
        is_local = any(_is_local(name, place) for place in places)
        return is_local or name.partition(".")[0] in self._packages


def _local_file(module: object) -> Path | None:
    name, file = _attribute(module, "__name__"), _attribute(module, "__file__")
    is_source = isinstance(name, str) and isinstance(file, str) and file.endswith(".py")
    return Path(file).absolute() if is_source and _is_local(name, file) else None


def _is_local(module: str, place: str | None) -> bool:
    """Whether a module is neither installed, nor part of Python or of glowkit."""
    is_ours = module.partition(".")[0] in ("glowkit", *sys.stdlib_module_names)
    return place is not None and not is_ours and _LIBRARY_FOLDERS.isdisjoint(Path(place).parts)


def _attribute(module: object, name: str) -> Any:
    """Unlike `getattr`, this does not make a lazy module import anything."""
    return getattr(module, "__dict__", {}).get(name)
