"""What Cosmos, and providers outside the default set, import from Airflow."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from tidewheel import limits
from tidewheel.authoring.arguments import identifier
from tidewheel.authoring.exceptions import AirflowFailException

ID_LEN = limits.ID_LENGTH
DEFAULT_QUEUE = "default"
md5 = functools.partial(hashlib.md5, usedforsecurity=False)


def hookimpl(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a listener, which nothing calls here."""
    return function


def pod_mutation_hook(pod: object) -> None: ...


def validate_key(k: str, max_length: int = ID_LEN) -> None:
    if len(identifier("key", k)) > max_length:
        raise ValueError(f"The key {k!r} is over {max_length} characters long. Shorten it.")


@contextmanager
def patch_environ(new_env_variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in new_env_variables if name in os.environ}
    os.environ.update(new_env_variables)
    try:
        yield
    finally:
        for name in new_env_variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def prepare_virtualenv(
    venv_directory: str,
    python_bin: str,
    system_site_packages: bool,
    requirements: list[str] | None = None,
    pip_install_options: list[str] | None = None,
) -> str:
    """Returns the environment's Python."""
    from tidewheel.authoring.operators.virtualenv import run_uv

    python = str(Path(venv_directory, "bin", "python"))
    shared = ["--system-site-packages"] * system_site_packages
    run_uv("venv", "--quiet", "--no-project", "--allow-existing", "--python", python_bin, *shared, venv_directory)
    if requirements:
        run_uv("pip", "install", "--python", python, *(pip_install_options or ()), *requirements)
    return python


def renew_from_kt(*_: object, **__: object) -> NoReturn:
    raise AirflowFailException(
        "Tidewheel does not renew Kerberos tickets. Run kinit in the task, or do without a keytab."
    )
