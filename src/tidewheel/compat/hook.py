"""The import hook that serves `airflow.*` from the tables in names/, and lets providers' real wheels through."""

import os
import sys
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from tidewheel.compat import DEFAULT_PROVIDERS, old_arguments

_PROVIDERS = "airflow.providers"
Source = tuple[str, str]
"""A module, and a name in it."""


@cache
def table() -> dict[str, dict[str, Source]]:
    """Each `airflow` module, and where each of its names comes from."""
    modules: dict[str, dict[str, Source]] = {}
    files = sorted(Path(__file__).with_name("names").glob("*.toml"))
    for home, rows in (entry for file in files for entry in tomllib.loads(file.read_text()).items()):
        home = home if home.startswith("airflow.") else f"tidewheel.{home}"
        for names, paths in rows.items():
            pairs = [name.partition("=") for name in names.split()]
            for path in paths.split():
                module = f"airflow.{path}".rstrip(".")
                modules.setdefault(module, {}).update({theirs: (home, ours or theirs) for theirs, _, ours in pairs})
                while module := module.rpartition(".")[0]:
                    modules.setdefault(module, {})
    return modules


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        names = table()[self.__name__]
        if name in names:
            home, ours = names[name]
            return import_module(home) if ours == "." else getattr(import_module(home), ours)
        if name == "__all__":
            return dir(self)
        if f"{self.__name__}.{name}" in table():
            return import_module(f"{self.__name__}.{name}")
        if "*" in names and not name.startswith("_") and hasattr(whole := import_module(names["*"][0]), name):
            return getattr(whole, name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing `airflow.decorators.task_group` must not replace the decorator of that name.
        if not (isinstance(value, _Module) and name in table()[self.__name__]):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        names = table()[self.__name__]
        every = dir(import_module(names["*"][0])) if "*" in names else []
        return sorted(name for name in {*names, *every} if name.isidentifier() and not name.startswith("_"))


class _ProviderFolders(Sequence[str]):
    """Follows `sys.path`, since requirements are added to it after the hook is installed."""

    def __iter__(self) -> Iterator[str]:
        folders = (os.path.join(entry, "airflow", "providers") for entry in sys.path)
        return filter(os.path.isdir, folders)

    def __getitem__(self, index: Any) -> Any:
        return list(iter(self))[index]

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _ProviderLoader(SourceFileLoader):
    """Gives a provider's real module the names and arguments that it used to have."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        old_arguments.adapt(module)
        names, own = table().get(module.__name__, {}), vars(module).get("__getattr__")

        def former(name: str) -> Any:
            if name in names and names[name] != (module.__name__, name):
                return getattr(import_module(names[name][0]), names[name][1])
            if own:
                return own(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}", name=name, obj=module)

        vars(module)["__getattr__"] = former


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        adapted = name.removeprefix(_PROVIDERS + ".") in old_arguments.ADAPTED
        if not name.startswith("airflow") or not (adapted or name in table()):
            return None
        is_provider = name.startswith(_PROVIDERS + ".") and name.split(".")[2] != "standard"
        if is_provider and (real := PathFinder.find_spec(name, path)):
            if type(real.loader) is SourceFileLoader:
                real.loader = _ProviderLoader(name, real.loader.path)
            return real
        if name not in table():
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == _PROVIDERS:
            module.__path__ = _ProviderFolders()  # type: ignore[assignment]


_finder = _Finder()


def install() -> None:
    if _finder not in sys.meta_path:
        table()
        sys.meta_path.insert(0, _finder)
        if DEFAULT_PROVIDERS not in sys.path:
            sys.path.append(DEFAULT_PROVIDERS)
