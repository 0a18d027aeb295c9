"""The user's code as a whole: which helper a name leads to, and what text an expression gives."""

import ast
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

from tidewheel import limits
from tidewheel.compat.folder import dags_folder
from tidewheel.migration.modules import Module

UNKNOWN = "\x00"
"""Stands in a text for what only running the code would tell."""
_DEEPEST = 12
_JOINS = ("os.path.join", "pathlib.Path", "str")
_FIELD = re.compile(r"%(\(\w+\))?[sdr]|(?<!\{)\{\w*\}")


class Unit(NamedTuple):
    """A module's top level, or one function or class."""

    module: Module
    node: ast.AST


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        dags = dags_folder(root)
        folders = dict.fromkeys([dags, root / "config", root / "plugins", root])
        self.shelves: dict[str, Traversable] = {
            "" if folder == root else f"{folder.name}/": folder for folder in folders if folder.is_dir()
        }
        """Where imports look, by path from the root."""
        with suppress(OSError, zipfile.BadZipFile):
            self.shelves["plugins.zip/"] = zipfile.Path(root / "plugins.zip")
        self._flat = dags == root
        self._by_file: dict[str, Module] = {}
        self._by_name: dict[str, Module | None] = {}

    def file(self, file: str) -> Module:
        name = file.removeprefix("dags/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return self._read(file, name, self.root / file)

    def module(self, name: str) -> Module | None:
        if name not in self._by_name:
            self._by_name[name] = self._find(name)
        return self._by_name[name]

    def namesakes(self, top: str, near: str) -> list[Module]:
        """The module as it would be found if `sys.path` had been given a folder above the importing file.

        Any folder near the top will do if the file does change `sys.path`.
        """
        folders = [self.root / folder for folder in Path(near).parents]
        if near in self._by_file and self._by_file[near].changes_path:
            folders += [*self.root.glob("[!.]*/"), *self.root.glob("[!.]*/*/")]
        for folder in folders:
            for path in (folder / f"{top}.py", folder / top / "__init__.py"):
                if path.is_file():
                    return [self.file(str(path.relative_to(self.root)))]
            if _holds_code(folder / top):
                return [Module(top, top, b"")]
        return []

    def path_to(self, name: str) -> Iterator[Module]:
        """The user's modules that importing this name executes."""
        parts = name.split(".")
        for depth in range(len(parts)):
            if not (module := self.module(".".join(parts[: depth + 1]))):
                return
            yield module

    def follow(self, module: Module, name: str, depth: int = 0) -> Unit | None:
        """The definition or constant of the user's that a dotted name leads to."""
        head, _, rest = name.partition(".")
        if found := module.definitions.get(head) or (None if rest else module.constants.get(head)):
            return Unit(module, found)
        if depth > _DEEPEST:
            return None
        for full in [name, *(f"{star}.{name}" for star in module.stars)]:
            path = list(self.path_to(full))
            if path and (inner := full.split(".")[len(path) :]):
                inner[0] = path[-1].aliases.get(inner[0], inner[0])
                if path[-1] is not module and (unit := self.follow(path[-1], ".".join(inner), depth + 1)):
                    return unit
        return None

    def text(self, module: Module, node: ast.AST, depth: int = 0) -> str:
        def of(part: ast.AST) -> str:
            return self.text(module, part, depth + 1)

        if depth > _DEEPEST:
            return UNKNOWN
        match node:
            case ast.Constant(str(value)):
                return value
            case ast.JoinedStr(parts):
                return "".join(map(of, parts))
            case ast.FormattedValue(value):
                return of(value)
            case ast.BinOp(left, ast.Add(), right):
                return of(left) + of(right)
            case ast.BinOp(left, ast.Div(), right):
                return f"{of(left).rstrip('/')}/{of(right)}"
            case ast.BinOp(template, ast.Mod()) | ast.Call(ast.Attribute(template, "format")):
                return _FIELD.sub(UNKNOWN, of(template))
            case ast.Call(function, [*parts]) if parts and module.dotted(function) in _JOINS:
                return "/".join(of(part).rstrip("/") for part in parts)
            case ast.Name() if node in module.locals:
                return of(bound) if (bound := module.locals[node]) else UNKNOWN
            case ast.Name() | ast.Attribute() if unit := self.follow(module, module.dotted(node)):
                return self.text(*unit, depth + 1)
        return UNKNOWN

    def _find(self, name: str) -> Module | None:
        parts = name.split(".")
        if not all(part.isidentifier() for part in parts):
            return None
        for prefix, shelf in self.shelves.items():
            stem = "/".join(parts)
            for file in (f"{stem}/__init__.py", f"{stem}.py"):
                if shelf.joinpath(file).is_file():
                    return self._read(prefix + file, name, shelf.joinpath(file))
        # A folder of data may bear a library's name, so only one that holds code counts as a package.
        if any(_holds_code(shelf.joinpath("/".join(parts) + "/")) for shelf in self.shelves.values()):
            return Module(name, name, b"")
        if parts[0] == "dags" and self._flat:
            return self.module(".".join(parts[1:])) if parts[1:] else Module(name, name, b"")
        return None

    def _read(self, file: str, name: str, path: Traversable) -> Module:
        if file not in self._by_file:
            source = b""
            with suppress(OSError, zipfile.BadZipFile), path.open("rb") as opened:
                source = opened.read(limits.DAG_FILE_BYTES + 1)
            self._by_file[file] = Module(file, name, source if len(source) <= limits.DAG_FILE_BYTES else b"")
        return self._by_file[file]


def _holds_code(folder: Traversable, depth: int = 3) -> bool:
    with suppress(OSError):
        if depth and folder.is_dir():
            return any(each.name.endswith(".py") or _holds_code(each, depth - 1) for each in folder.iterdir())
    return False
