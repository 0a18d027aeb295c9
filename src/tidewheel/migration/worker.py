"""What a deployed worker has for tasks to import and to run, which is less than this machine has."""

import re
import sys
from collections.abc import Iterable
from functools import cached_property
from importlib.metadata import Distribution, packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tidewheel.compat import DEFAULT_PROVIDERS
from tidewheel.compat.problems import provider_package
from tidewheel.infra import bundle
from tidewheel.runner.installed import metadata_folders

_DEPTH = 4
_PUBLISHED_AS = {
    "MySQLdb": "mysqlclient",
    "PIL": "pillow",
    "Crypto": "pycryptodome",
    "OpenSSL": "pyopenssl",
    "apiclient": "google-api-python-client",
    "bs4": "beautifulsoup4",
    "cosmos": "astronomer-cosmos",
    "cv2": "opencv-python-headless",
    "dagfactory": "dag-factory",
    "dbt": "dbt-core",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "git": "gitpython",
    "github": "pygithub",
    "google.auth": "google-auth",
    "google.oauth2": "google-auth",
    "google.protobuf": "protobuf",
    "googleapiclient": "google-api-python-client",
    "jwt": "pyjwt",
    "kafka": "kafka-python",
    "magic": "python-magic",
    "pkg_resources": "setuptools",
    "telegram": "python-telegram-bot",
    "websocket": "websocket-client",
    "mysql": "mysql-connector-python",
    "sklearn": "scikit-learn",
    "snowflake": "snowflake-connector-python",
}
"""Modules whose package has another name."""


class Worker:
    def __init__(self, wanted: Iterable[Requirement], installed: Path | None) -> None:
        """`wanted` are the folder's requirements, and `installed` is where those that this machine lacked are."""
        self._wanted = list(wanted)
        self._added = sorted(installed.glob("*.dist-info")) if installed else []

    def imports(self, name: str) -> bool:
        """Whether there is a package for this module, or for the module that holds this name."""
        parts = name.split(".")
        if parts[0] in sys.stdlib_module_names or parts[0] == "tidewheel":
            return True
        for depth in range(min(len(parts), _DEPTH)):
            is_whole = self._modules.get(".".join(parts[: depth + 1]))
            if is_whole is not False:
                return bool(is_whole)
        return True

    def asks_for(self, package: str) -> bool:
        return any(canonicalize_name(each.name) == canonicalize_name(package) for each in self._wanted)

    @cached_property
    def scripts(self) -> set[str]:
        paths = (path for folder in self._closure(self._wanted) | {*self._added} for path in _files(folder))
        return {path.rpartition("/")[2] for path in paths if re.match(r"(\.\./)+bin/", path)}

    @cached_property
    def _modules(self) -> dict[str, bool]:
        """Each package and module near the top. False marks a namespace, which several packages may add to."""
        ours = self._closure([*map(Requirement, bundle.requirements()), *self._wanted])
        modules: dict[str, bool] = {}
        for folder in ours | {*self._added, *Path(DEFAULT_PROVIDERS).glob("*.dist-info")}:
            for path in _files(folder):
                if path.count("/") <= _DEPTH and path.endswith((".py", ".so")):
                    *parents, stem = re.sub(r"\.[^/]*$", "", path).split("/")
                    for depth in range(len(parents)):
                        modules.setdefault(".".join(parents[: depth + 1]), False)
                    modules[".".join(parents if stem == "__init__" else [*parents, stem])] = True
        return modules | {"airflow": False, "airflow.providers": False}

    @cached_property
    def _folders(self) -> dict[str, Path]:
        folders = [*self._added, *metadata_folders()]
        return {canonicalize_name(folder.name.partition("-")[0]): folder for folder in reversed(folders)}

    def _closure(self, roots: Iterable[Requirement]) -> set[Path]:
        seen, pending = set(), [(each, "") for each in roots]
        while pending:
            need, asked_by = pending.pop()
            folder = self._folders.get(canonicalize_name(need.name))
            if folder is None or (need.marker and not need.marker.evaluate({"extra": asked_by})):
                continue
            for extra in {"", *need.extras}:
                if (folder, extra) not in seen:
                    seen.add((folder, extra))
                    lines = Distribution.at(folder).requires or ()
                    pending += [(Requirement(line), extra) for line in lines if extra or "extra ==" not in line]
        return {folder for folder, _ in seen}

    def package_of(self, name: str) -> str:
        parts = name.split(".")
        if parts[0] == "airflow":
            return provider_package(name)
        if known := _PUBLISHED_AS.get(".".join(parts[:2])) or _PUBLISHED_AS.get(parts[0]):
            return known
        if parts[0] in ("google", "azure"):
            return "-".join(parts[: 3 if parts[1:2] in (["cloud"], ["storage"]) else 2]).replace("_", "-")
        return canonicalize_name(self._publishers.get(parts[0], parts)[0])

    @cached_property
    def _publishers(self) -> dict[str, list[str]]:
        return dict(packages_distributions())


def _files(folder: Path) -> list[str]:
    return [line.partition(",")[0] for line in (Distribution.at(folder).read_text("RECORD") or "").splitlines()]
