"""Find the code of a user's stage: import it by name, and hash what its measurement depends on."""

import dis
import hashlib
import inspect
import pickle
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

# Code that uses any of these may read every setting.
_READS_ANYTHING = {"getattr", "vars", "dict", "__dict__", "model_dump", "model_dump_json"}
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

    It follows the names in the method's bytecode through the user's own modules. So a setting
    counts only if the method may read it, and the code that judges does not count at all.
    """

    def __init__(self, stage: BaseModel, method: str) -> None:
        self.attributes = {method}  # every attribute name that the reachable code uses
        self._packages = {each.__module__.partition(".")[0] for each in type(stage).__mro__}
        self._packages -= {"glowkit", "pydantic", "builtins"}
        self._modules = {module.__name__ for module in local_modules(type(stage))}
        # The namespaces in which attributes are looked up, and what has been found so far.
        settings = {name: getattr(stage, name) for name in type(stage).model_fields}
        self._scopes: dict[str, Mapping[str, Any]] = {
            "self": settings | (stage.__pydantic_private__ or {})
        }
        self._found: dict[tuple[str, str], object] = {}
        self._functions: set[FunctionType] = set()

        self._describe(type(stage))
        while pending := [
            (scope, name)
            for scope, members in self._scopes.items()
            for name in sorted(self.attributes.intersection(members))
            if (scope, name) not in self._found
        ]:
            for scope, name in pending:
                self._found[scope, name] = self._describe(self._scopes[scope][name])
            if self.attributes & _READS_ANYTHING:
                self.attributes |= settings.keys()
        self.digest = hashlib.sha256(repr(sorted(self._found.items())).encode()).hexdigest()

    def _describe(self, value: Any) -> object:
        """Plain data that changes whenever `value` would behave differently."""
        if isinstance(value, str | bytes | int | float | None):
            return value
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(item)) for item in value)
        if isinstance(value, dict | list | tuple):
            return [*map(self._describe, value.items() if isinstance(value, dict) else value)]
        if isinstance(value, ModuleType):
            if self._is_users(value.__name__):
                self._scopes[value.__name__] = vars(value)
            return value.__name__
        if isinstance(value, type):
            own = [each for each in value.__mro__ if self._is_users(each.__module__)]
            self._scopes |= {f"class {each.__qualname__}": vars(each) for each in own}
            self.attributes |= {"__init__", "__call__", "__getitem__", "forward"}
            return value.__qualname__
        if isinstance(value, FunctionType) and self._is_users(value.__globals__["__name__"]):
            return self._describe_function(value)
        # Properties, partials and decorators hold the function that does the work.
        parts = ("fget", "func", "__func__", "__wrapped__", "args", "keywords")
        if inner := [getattr(value, part) for part in parts if part in dir(value)]:
            return self._describe(inner)
        if inspect.isroutine(value):
            return value.__qualname__
        try:
            return self._describe(type(value)), hashlib.sha256(pickle.dumps(value)).digest()
        except Exception:  # Any object may refuse to be pickled, in its own way.
            return repr(value)

    def _describe_function(self, function: FunctionType) -> object:
        if function in self._functions:
            return function.__qualname__
        self._functions.add(function)
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        values = self._describe([function.__defaults__, function.__kwdefaults__, closure])
        return self._describe_code(function.__code__, function.__globals__), values

    def _describe_code(self, code: CodeType, namespace: Mapping[str, Any]) -> list[object]:
        """Line numbers are left out, so that editing other parts of the file changes nothing."""
        described: list[object] = []
        for instruction in dis.get_instructions(code):
            name, argument = instruction.opname, instruction.argval
            if isinstance(argument, CodeType):
                argument = self._describe_code(argument, namespace)
            elif name == "LOAD_GLOBAL" and argument in namespace:
                argument = namespace[argument]
            elif instruction.opcode in dis.hasname:
                self.attributes.add(argument)
            described.append((name, self._describe(argument)))
        return described

    def _is_users(self, module: str) -> bool:
        return module in self._modules or module.partition(".")[0] in self._packages


def _local_file(module: object) -> Path | None:
    """The source file of a module, unless it is installed or part of Python or of glowkit."""
    name, file = _attribute(module, "__name__"), _attribute(module, "__file__")
    if not (isinstance(name, str) and isinstance(file, str) and file.endswith(".py")):
        return None
    is_ours = name.partition(".")[0] in ("glowkit", *sys.stdlib_module_names)
    return None if is_ours or _LIBRARY_FOLDERS & set(Path(file).parts) else Path(file).absolute()


def _attribute(module: object, name: str) -> object:
    """Unlike `getattr`, this does not make a lazy module import anything."""
    return getattr(module, "__dict__", {}).get(name)
