"""Records what loading a DAG file looks at, so that its result can be reused until one of those things changes."""

import os
import sys
import zoneinfo
from collections.abc import Callable
from typing import Any

from tidewheel.runner import wire
from tidewheel.runner.child.warming import library_folders

_OUTSIDE_WORLD = frozenset(
    {"socket.connect", "socket.getaddrinfo", "sqlite3.connect", "subprocess.Popen", "os.system", "os.fork", "os.exec"}
)
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/localtime", "/etc/ssl/", "/etc/pki/", *zoneinfo.TZPATH)
_IMPORT_SYSTEM = "<frozen importlib._bootstrap_external>"


class Recorder:
    """Cannot be removed, so it suits a process that ends after loading."""

    def __init__(self, root: str, place: wire.Place) -> None:
        self._root = root
        # The working folder links to the project's folders, or as `dags` to the whole.
        self._alias = place.work if os.path.isdir(f"{root}/dags") else f"{place.work}/dags"
        self._unchanging = (*library_folders(), *_SYSTEM, place.work, os.path.dirname(root))
        self._paths: set[str] = set()
        self._listed: set[str] = set()
        self._modules: set[str] = set()
        self._contained = True
        sys.addaudithook(self._audit)
        sys.meta_path.insert(0, self)
        # Asking whether a file exists raises no audit event.
        for name in ("stat", "lstat", "access"):
            setattr(os, name, self._noting(getattr(os, name)))

    def inputs(self) -> wire.Inputs | None:
        if not self._contained:
            return None
        return wire.Inputs(tuple(self._paths), tuple(self._listed), tuple(self._modules))

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self._modules.add(name.rpartition(".")[2])

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(arguments[0], self._paths)
        elif event in ("os.listdir", "os.scandir"):
            # The import system lists whole folders, yet cares only for the names that `find_spec` hears of.
            if sys._getframe(1).f_code.co_filename != _IMPORT_SYSTEM:
                self._note(arguments[0], self._listed)
        elif event in _OUTSIDE_WORLD:
            self._contained = False

    def _noting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def noting(path: Any, *arguments: Any, **options: Any) -> Any:
            self._note(path, self._paths)
            return function(path, *arguments, **options)

        # The standard library looks functions up in these sets to learn what the platform can do.
        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if function in abilities:
                abilities.add(noting)
        return noting

    def _note(self, target: object, into: set[str]) -> None:
        if not isinstance(target, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(target))
        if f"{path}/".startswith(f"{self._alias}/"):
            path = self._root + path.removeprefix(self._alias)
        if f"{path}/".startswith(f"{self._root}/"):
            into.add(path[len(self._root) + 1 :])
        elif not f"{path}/".startswith(self._unchanging):
            # Resolving a path asks about each folder above it.
            above = into is self._paths and any(known.startswith(path) for known in (self._root, *self._unchanging))
            self._contained &= above
