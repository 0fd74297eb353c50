"""Imports the code that a pipeline file names, keeping each folder's modules apart.

A folder's modules live in a private package, and their own `import` statements look there first,
so two pipelines may each have a `steps.py` and a `models.py`.
"""

import builtins
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tpf.pipeline.annotations import alternatives
from tpf.pipeline.findings import suggest

_numbers = count(1)


class Unusable(Exception):
    """Something that the pipeline file names cannot serve. Holds a message and a suggestion."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._package = f"tpf_code_{next(_numbers)}"
        self._builtins = {**vars(builtins), "__import__": self._import_statement}
        self._own: dict[str, bool] = {}
        self._named: dict[str, ModuleType] = {}
        self.failed: dict[str, Unusable] = {}
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        sys.modules[self._package] = module_from_spec(spec)
        sys.path_importer_cache.pop(str(path), None)
        sys.meta_path.insert(0, self)

    def load(self, path: str) -> Any:
        """The object at `module.name` or `module:name`."""
        parts = path.replace(":", ".").split(".")
        if not all(map(str.isidentifier, parts)) or len(parts) < 2:
            raise Unusable(f'"{path}" is no import path.', 'Write it as in "steps.parse".')
        found: Any = self._module(parts[0])
        for depth, part in enumerate(parts[1:], 1):
            if hasattr(found, part):
                found = getattr(found, part)
            elif hasattr(found, "__path__") and find_spec(f"{found.__name__}.{part}"):
                found = self._module(".".join(parts[: depth + 1]))
            else:
                names = [name for name in dir(found) if not name.startswith("_")]
                raise Unusable(f'{".".join(parts[:depth])} has no "{part}".', suggest(part, names))
        return found

    def unions(self, name: str) -> list[Any]:
        """The unions of this name in the modules that the pipeline file has named so far."""
        found = (vars(module).get(name) for module in self._named.values())
        return [each for each in found if len(alternatives(each)) > 1]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{self._package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin, self._builtins)
        return spec

    def _module(self, name: str) -> ModuleType:
        if name in self.failed:
            raise self.failed[name]
        try:
            # Standard output is for results.
            with redirect_stdout(sys.stderr):
                return self._named.setdefault(name, import_module(self._private(name)))
        except (Exception, SystemExit) as error:
            raise self.failed.setdefault(name, self._explain(name, error)) from None

    def _explain(self, name: str, error: BaseException) -> Unusable:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            hint = suggest(name, [file.stem for file in self.path.glob("*.py")])
            if not hint.startswith("Did"):
                hint = f"Put {name}.py beside this file, or install the package that has it."
            return Unusable(f'there is no module "{name}".', hint)
        frames = traceback.extract_tb(error.__traceback__)
        places = [(f.filename, f.lineno) for f in frames if f.filename.startswith(str(self.path))]
        places = [place for place in places if place[0] != __file__]
        what = str(error).partition("\n")[0].replace(f"{self._package}.", "")
        if isinstance(error, SyntaxError):
            places.append((str(error.filename), error.lineno))
            what = error.msg
        hint = "See {}, line {}.".format(*places[-1]) if places else ""
        return Unusable(f'importing "{name}" failed: {type(error).__name__}: {what}', hint)

    def _private(self, name: str) -> str:
        top = name.partition(".")[0]
        if top not in self._own:
            self._own[top] = self._holds(top)
        return f"{self._package}.{name}" if self._own[top] else name

    def _holds(self, name: str) -> bool:
        beside = PathFinder.find_spec(name, [str(self.path)])
        if beside is None:
            return False
        try:
            installed = find_spec(name)
        except ValueError:
            installed = None
        if installed is None or installed.origin is None:
            return True
        # A plain folder hides no package, and an installed module must not be loaded twice.
        return beside.origin is not None and beside.origin != installed.origin

    def _import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        private = name if level else self._private(name)
        module = builtins.__import__(private, globals, locals, fromlist, level)
        if private == name or fromlist:
            return module
        return sys.modules[self._private(name.partition(".")[0])]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode would miss an edit of equal length made within the same second.
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)
