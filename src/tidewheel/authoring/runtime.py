"""What the runner lends to user code: where secrets are kept, and how to hide them in output."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tidewheel.authoring.exceptions import AirflowConfigException
from tidewheel.authoring.settings import conf
from tidewheel.errors import BadInput, Unavailable
from tidewheel.model.jobs import SecretKind, Vault

_PREFIXES: dict[SecretKind, str] = {"variable": "AIRFLOW_VAR_", "connection": "AIRFLOW_CONN_"}
_PATIENCE = 60
"""Seconds."""

_vault: Vault | None = None
_mask: Callable[[str], None] | None = None
_masked: set[str] = set()
_uses = 0


def bind(vault: Vault, mask: Callable[[str], None]) -> None:
    """Called before loading, and again in each task's process, whose `mask` also learns what loading read."""
    global _vault, _mask
    _vault, _mask = vault, mask
    for value in _masked:
        mask(value)


@contextmanager
def lent(vault: Vault) -> Iterator[None]:
    """For a test, which leaves neither its vault nor its secrets to the next."""
    global _vault, _masked
    before = _vault, _masked
    _vault, _masked = vault, set(_masked)
    try:
        yield
    finally:
        _vault, _masked = before


def vault() -> Vault | None:
    return _vault


def read(kind: SecretKind, name: str) -> str | None:
    global _uses
    value = os.environ.get(_PREFIXES[kind] + name.upper())
    if value is None:
        _uses += 1
        if _vault is not None:
            # As on Airflow, the backend that the settings name comes before the place where writes go.
            paths = (*_backend_paths(kind, name), name)
            return next((found for path in paths if (found := _patiently(_vault.get, kind, path)) is not None), None)
    return value


def _backend_paths(kind: SecretKind, name: str) -> Iterator[str]:
    backend = conf.get("secrets", "backend", "")
    if backend and not re.search("SecretsManagerBackend|SystemsManagerParameterStoreBackend", backend):
        raise AirflowConfigException(
            f"The {kind} {name!r} would be looked up in {backend}, and Tidewheel reads only AWS's stores. "
            "Import the values with the tidewheel command, and remove [secrets] backend."
        )
    options = conf.getjson("secrets", "backend_kwargs", {})
    if not isinstance(options, dict):
        raise AirflowConfigException("The setting [secrets] backend_kwargs is not a JSON object. Make it one.")
    prefix, pattern = options.get(f"{kind}s_prefix"), options.get(f"{kind}s_lookup_pattern")
    if prefix is not None and (not pattern or re.match(pattern, name, re.IGNORECASE)):
        separator = options.get("sep", "/")
        yield "/" + f"{prefix.rstrip(separator)}{separator if prefix else ''}{name}".lstrip("/")


def write(kind: SecretKind, name: str, value: str | None) -> None:
    if _vault is None:
        raise BadInput(f"The {kind} {name!r} has nowhere to be kept. Run this code as a task, under Tidewheel.")
    _patiently(_vault.set, kind, name, value)


def _patiently(call: Callable[..., str | None], *arguments: str | None) -> str | None:
    """Parameter Store takes 40 reads a second from a whole region, which one wide fan-out can pass.

    The waiting is done here because the supervisor has a lease to renew meanwhile.
    """
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return call(*arguments)
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(os.urandom(1)[0] / 128)  # Not `random`, whose sequence is the task's to seed.


def vault_reads() -> int:
    """A count that grows whenever a result depends on the vault."""
    return _uses


def mask(value: str) -> None:
    if value not in _masked:
        _masked.add(value)
        if _mask is not None:
            _mask(value)


def masked() -> frozenset[str]:
    return frozenset(_masked)
