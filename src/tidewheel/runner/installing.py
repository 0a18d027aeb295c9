"""Has uv install requirements on top of the packages that this machine has.

uv works in a virtual environment that holds only the metadata of those packages. It therefore keeps each one that
fits, without a download, and what it adds is exactly what a worker lacks.
"""

import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Iterable
from importlib.metadata import Distribution
from pathlib import Path

import uv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tidewheel import limits
from tidewheel.model.graph import Problem
from tidewheel.runner import cache, venvs
from tidewheel.runner.installed import metadata_folders
from tidewheel.runner.requirements import BUNDLE, REPLACED, Refused, Requirements

NEEDED = {
    "croniter": ">=8",
    "jinja2": ">=3.1",
    "jsonschema": ">=4.20",
    "msgspec": ">=0.19",
    "pendulum": ">=3.1",
    "python-dateutil": ">=2.9",
}
"""What Tidewheel's own code imports in a task's process."""
_SECONDS = 600
_UNREACHABLE = "Check the address, and that the package index can be reached."
_BORROWED = "BORROWED"


class _Failure(Exception):
    pass


def install(requirements: Requirements, workshop: Path) -> tuple[bytes, list[Problem]]:
    """The archive of what was installed, and any warnings."""
    installer = _Installer(requirements, workshop)
    try:
        warnings = installer.resolve()
        installer.check()
        return venvs.pack(installer.venv), warnings
    except (_Failure, OSError) as error:
        line = requirements.blame(str(error))
        message = f"The requirements cannot be installed, so the last good set stays in use. {error}"
        message = message.replace(f"{workshop}/folder/", "")
        raise Refused(line.file, line.number, message, passing=message.endswith(_UNREACHABLE)) from None


class _Installer:
    def __init__(self, requirements: Requirements, workshop: Path) -> None:
        self._requirements = requirements
        self._workshop = workshop
        self._attempts = 0
        self._host: dict[str, Path] = {}
        for folder in metadata_folders():
            if (folder / "METADATA").is_file() and _name(folder) not in REPLACED:
                self._host.setdefault(_name(folder), folder)
        self.venv = workshop

    def resolve(self) -> list[Problem]:
        self._copy_local_files()
        notes = []
        excluded: tuple[str, ...] = REPLACED
        try:
            self._attempt(excluded)
        except _Failure as conflict:
            # Airflow's constraints, and a frozen list, pin old releases of these for Airflow's sake.
            if not (clashing := [name for name in NEEDED if name in str(conflict)]):
                raise
            excluded += tuple(NEEDED)
            self._attempt(excluded)
            needs = ", ".join(name + NEEDED[name] for name in clashing)
            notes.append((clashing[0], f"Tidewheel needs {needs}, so tasks get its version. Loosen or remove the pin."))
        if broken := self._broken():
            # As when awscli brings another botocore: boto3 must move with it, or awscli give way.
            try:
                self._attempt(excluded, [name for name in self._host if name in broken])
            except _Failure:
                notes += [
                    (need, f"{name} comes with Tidewheel and needs {need}. If tasks use it, loosen the pin.")
                    for name, need in broken.items()
                ]
        return [Problem((line := self._requirements.blame(about)).file, line.number, note) for about, note in notes]

    def check(self) -> None:
        total = sum(path.stat().st_size for path in venvs.contents(self.venv))
        if total > limits.REQUIREMENTS_BYTES:
            sizes = {
                _name(folder): sum(os.path.getsize(str(file.locate())) for file in Distribution.at(folder).files or ())
                for folder in self._added()
            }
            largest = ", ".join(sorted(sizes, key=sizes.__getitem__, reverse=True)[:5])
            raise _Failure(
                f"They take {total:,} bytes, and the limit is {limits.REQUIREMENTS_BYTES:,}. "
                f"Remove some; the largest are {largest}."
            )
        venvs.add_host(self.venv)
        self._run([venvs.python(self.venv), "-I", "-c", "import jinja2, pendulum, tidewheel.runner.child.main"])

    def _copy_local_files(self) -> None:
        """Building a source tree writes to it, so uv gets a copy."""
        copy = self._workshop / "folder"
        copy.mkdir()
        for path in self._requirements.local:
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._requirements.root / path, copy / path)
        if zipfile.is_zipfile(copy / "plugins.zip"):
            with zipfile.ZipFile(copy / "plugins.zip") as plugins:
                plugins.extractall(copy / "plugins")

    def _attempt(self, excluded: Iterable[str], also: Iterable[str] = ()) -> None:
        """Install into a new environment, which replaces the last only if all goes well."""
        self._attempts += 1
        venv = self._workshop / str(self._attempts)
        venvs.create(venv)
        for folder in self._host.values():
            stub = venvs.packages(venv) / folder.name
            stub.mkdir()
            for name in ("METADATA", "WHEEL"):
                if (folder / name).exists():
                    shutil.copyfile(folder / name, stub / name)
            (stub / _BORROWED).touch()
            (stub / "RECORD").write_text("".join(f"{stub.name}/{name},,\n" for name in [*os.listdir(stub), "RECORD"]))
        lines = self._requirements.lines
        # The MySQL provider asks for this, which has no wheels for Linux. Its PyMySQL takes over unless it is named.
        if not any(line.text.lower().startswith("mysqlclient") for line in lines if not line.constraint):
            excluded = [*excluded, "mysqlclient"]
        files = {
            "requirement": [*(line.text for line in lines if not line.constraint), *also],
            "constraint": [*(line.text for line in lines if line.constraint), *map("".join, NEEDED.items())],
            "override": [f"{name} ; sys_platform == 'never'" for name in excluded],
        }
        command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--compile-bytecode", "--python", venvs.python(venv)]
        for kind, texts in files.items():
            path = self._workshop / f"{kind}s.txt"
            path.write_text("\n".join(texts).replace(BUNDLE, "./folder"), encoding="utf-8")
            command += [f"--{kind}", path.name]
        command += ["--prerelease=allow"] * self._requirements.prereleases
        self._run(command + [f"--allow-insecure-host={host}" for host in self._requirements.trusted_hosts])
        for marker in list(venvs.packages(venv).glob(f"*.dist-info/{_BORROWED}")):
            cache.remove(marker.parent)
        self.venv = venv

    def _run(self, command: list[str]) -> None:
        environ = os.environ | {
            "UV_CACHE_DIR": str(self._workshop / "uv"),  # Lambda has no home folder.
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_NO_WRAP": "1",
            "NO_COLOR": "1",
            "PYC_INVALIDATION_MODE": "UNCHECKED_HASH",  # Unpacking changes each file's time.
        }
        environ.pop("PYTHONPATH", None)
        try:
            done = subprocess.run(
                command,
                cwd=self._workshop,
                env=environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise _Failure(f"Installing took over {_SECONDS} s. {_UNREACHABLE}") from None
        if done.returncode:
            text = re.sub(r"[\s\u00d7\u2500-\u25ff]+", " ", done.stderr.decode(errors="replace")).strip()
            text = text if len(text) < 2000 else f"{text[:1000]} ... {text[-1000:]}"
            offline = re.search("Failed to (fetch|download)|Request failed", text)
            raise _Failure(f"{text.rstrip('.')}. {_UNREACHABLE if offline else 'Correct or remove the line.'}")

    def _added(self) -> list[Path]:
        return list(venvs.packages(self.venv).glob("*.dist-info"))

    def _broken(self) -> dict[str, str]:
        """The machine's packages that a new one no longer suits, each with what it needs."""
        versions = {_name(folder): Distribution.at(folder).version for folder in self._added()}
        if versions.keys().isdisjoint(self._host):
            return {}
        return {
            name: f"{need.name}{need.specifier}"
            for name, folder in self._host.items()
            if name not in versions
            for need in map(Requirement, Distribution.at(folder).requires or ())
            if (version := versions.get(canonicalize_name(need.name)))
            and not need.specifier.contains(version, prereleases=True)
            and (need.marker is None or need.marker.evaluate({"extra": ""}))
        }


def _name(metadata_folder: Path) -> str:
    return canonicalize_name(metadata_folder.name.partition("-")[0])
