"""Builds the zip that all the functions share, without Docker.

The libraries are installed by uv at the versions found in this environment, then zipped once. Our own package is
appended to a copy. Each step is cached by content, so a repeated synth builds nothing.
"""

import hashlib
import platform
import re
import shutil
import sys
import tempfile
import tomllib
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Self

from msgspec import Struct

import tidewheel
from tidewheel.errors import BadInput
from tidewheel.infra import tools
from tidewheel.infra.options import Options
from tidewheel.limits import MB

LIMIT = 250 * MB
"""Lambda's, for a function's unzipped code."""

_NOT_ON_LAMBDA = frozenset({"fast-sugiyama", "markdown-it-py", "pygments", "rich", "typer", "waitress"})
_OUR_PARTS_NOT_ON_LAMBDA = frozenset({"cli", "infra", "local", "migration", "testing", "ui"})
_CPUS = {"arm64": "aarch64", "x86_64": "x86_64"}
_GLIBC = "manylinux_2_34"
"""That of Amazon Linux 2023, which every Python from 3.12 runs on."""
_HOST_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_ZIP = "function.zip"
_LINK = """import importlib, sys
sys.path[:0] = {folders!r}
del sys.modules["tidewheel"]
importlib.import_module("tidewheel")
"""


class Target(Struct, frozen=True):
    python: str
    architecture: str
    wheels: str | None
    """uv's name for the platform; None for this machine."""
    linked: bool = False
    """The zip only points to the code, which stays in the cache. MiniStack unzips for each cold start, in seconds."""

    @classmethod
    def of(cls, options: Options) -> Self:
        if options.platform in ("host", "linked"):
            return cls(_HOST_PYTHON, host_architecture(), None, options.platform == "linked")
        return cls(options.python, options.platform, f"{_CPUS[options.platform]}-{_GLIBC}")


def host_architecture() -> str:
    return "arm64" if platform.machine() in ("arm64", "aarch64") else "x86_64"


def build(target: Target, limit: int = LIMIT) -> Path:
    """The zip, in a folder whose name changes whenever its content does."""
    interpreter = _interpreter(target.python)
    pins = sorted({f"{found.name}=={metadata.version(found.name)}" for found in metadata.distributions()})
    recipe = (
        target.python,
        target.wheels,
        sys.platform,
        bool(interpreter),
        requirements(),
        pins,
        Path(__file__).read_bytes(),
    )
    libraries_key = _digest(recipe)
    sources = _our_files()

    def fill_libraries(root: Path) -> None:
        _install(target, pins, root)
        _compile(root, interpreter)

    def fill_ours(root: Path) -> None:
        for name, content in sources.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        _compile(root, interpreter)

    def zip_everything(folder: Path) -> None:
        zipped = tools.cached(f"libraries/{libraries_key}", lambda at: _append(at / _ZIP, libraries))
        shutil.copyfile(zipped / _ZIP, folder / _ZIP)
        with tempfile.TemporaryDirectory() as scratch:
            fill_ours(Path(scratch))
            _append(folder / _ZIP, Path(scratch))

    def link(folder: Path) -> None:
        fill_ours(folder / "code")
        with zipfile.ZipFile(folder / _ZIP, "w") as output:
            output.writestr("tidewheel/__init__.py", _LINK.format(folders=[str(folder / "code"), str(libraries)]))

    key = _digest((libraries_key, sources))
    libraries = tools.cached(f"unzipped/{libraries_key}", lambda at: fill_libraries(at / "code"), keep=6) / "code"
    if target.linked:
        return tools.cached(f"linked/{key}", link, keep=32) / _ZIP
    archive = tools.cached(f"functions/{key}", zip_everything, keep=8) / _ZIP
    _check_size(archive, limit)
    return archive


def requirements() -> list[str]:
    source = Path(tidewheel.__file__).parents[1]
    if source.name == "src":  # In a checkout the installed metadata may be older than the code that we ship.
        ours = tomllib.loads((source.parent / "pyproject.toml").read_text())["project"]["dependencies"]
    else:
        ours = [line for line in metadata.requires("tidewheel") or () if "extra ==" not in line]
    return [line for line in ours if re.split(r"[^\w.-]", line)[0] not in _NOT_ON_LAMBDA]


def _install(target: Target, pins: Sequence[str], root: Path) -> None:
    command: list[str | Path] = ["pip", "install", "--target", root, "--python", sys.executable]
    command += ["--only-binary", ":all:", "--link-mode", "copy", "--no-installer-metadata"]
    if target.wheels:
        command += ["--python-platform", target.wheels, "--python-version", target.python]
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
        print(*pins, sep="\n", file=constraints, flush=True)
        tools.uv(*command, "--constraints", constraints.name, *requirements())
    # The worker installs users' requirements with uv. The other scripts name this machine's interpreter.
    for script in (root / "bin").iterdir():
        if script.name != "uv":
            script.unlink()
    for record in root.glob("*.dist-info/RECORD"):
        lines = record.read_text().splitlines(keepends=True)
        record.write_text("".join(line for line in lines if not line.startswith("bin/")))
    (root / ".lock").unlink(missing_ok=True)


def _our_files() -> dict[str, bytes]:
    package = Path(tidewheel.__file__).parent
    files = {}
    for part in sorted(package.iterdir()):
        if part.name not in _OUR_PARTS_NOT_ON_LAMBDA:
            # Part by part, because a walk from the top would not follow a checkout's symbolic links.
            for path in _files_in(part) if part.is_dir() else [part]:
                if "__pycache__" not in path.parts:
                    files[path.relative_to(package.parent).as_posix()] = path.read_bytes()
    version = metadata.version("tidewheel")
    description = f"Metadata-Version: 2.1\nName: tidewheel\nVersion: {version}\n"
    return files | {f"tidewheel-{version}.dist-info/METADATA": description.encode()}


def _interpreter(version: str) -> str | None:
    """One that writes bytecode for the target. uv fetches it if it must, unless its settings forbid that."""
    if version == _HOST_PYTHON:
        return sys.executable
    try:
        return tools.uv("run", "--no-project", "--python", version, "python", "-c", "import sys;print(sys.executable)")
    except tools.ToolFailed:
        warnings.warn(
            f"Python {version} is not to be had here, so the functions ship without bytecode and start more slowly. "
            f"Install it, for example with `uv python install {version}`, and deploy again.",
            stacklevel=1,
        )
        return None


def _compile(root: Path, interpreter: str | None) -> None:
    if interpreter:
        # Lambda's code folder is read-only, so without this every cold start compiles everything again. A zip does
        # not keep times well enough for Python to check bytecode by them.
        options = ("-q", "-j0", "--invalidation-mode", "unchecked-hash", "-s", root, "-p", "/var/task")
        tools.run(interpreter, "-I", "-m", "compileall", *options, root)


def _append(archive: Path, root: Path) -> None:
    with zipfile.ZipFile(archive, "a") as output:
        for path in _files_in(root):
            entry = zipfile.ZipInfo(path.relative_to(root).as_posix())
            entry.external_attr = (0o100755 if path.stat().st_mode & 0o100 else 0o100644) << 16
            output.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, 1)


def _check_size(archive: Path, limit: int) -> None:
    sizes: dict[str, int] = {}
    with zipfile.ZipFile(archive) as contents:
        for entry in contents.infolist():
            top = entry.filename.partition("/")[0]
            sizes[top] = sizes.get(top, 0) + entry.file_size
    if (total := sum(sizes.values())) > limit:
        largest = ", ".join(f"{top} ({sizes[top] // MB} MB)" for top in sorted(sizes, key=sizes.__getitem__)[:-4:-1])
        raise BadInput(f"The functions' code is {total // MB} MB; Lambda takes {limit // MB}. The largest: {largest}.")


def _files_in(folder: Path) -> Iterable[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
