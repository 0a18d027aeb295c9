"""Which values are secret, and hiding them."""

import json
import reprlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from tidewheel.authoring import runtime
from tidewheel.authoring.settings import conf

_SENSITIVE = (
    *("access_key", "api_key", "apikey", "authorization", "connection_string", "credential", "keyfile_dict"),
    *("passphrase", "passwd", "password", "private_key", "proxies", "proxy", "secret", "service_account", "token"),
    "webhook",
)
_SHORTEST_INPUT, _MOST_INPUTS = 5, 100


def is_sensitive(name: object) -> bool:
    return isinstance(name, str) and _has_word(name, conf.get("core", "sensitive_var_conn_names"))


@lru_cache(maxsize=1024)
def _has_word(name: str, extra: str) -> bool:
    lowered = name.lower().replace("-", "_")
    return any(word and word in lowered for word in (*_SENSITIVE, *map(str.strip, extra.lower().split(","))))


def mask_secret(secret: Any, name: str | None = None) -> None:
    """Hide a value in the task's output. With a name, as within a dict, only if the name is a sensitive one."""
    for each in _secrets_in(secret, name):
        runtime.mask(each)


def mask_inputs(inputs: Mapping[str, Any]) -> None:
    """Hide what a conf or params hold under sensitive names. Anyone may send these, so the work is bounded."""
    for secret in islice((each for each in _secrets_in(inputs, "") if len(each) >= _SHORTEST_INPUT), _MOST_INPUTS):
        runtime.mask(secret)


def _secrets_in(value: Any, name: str | None) -> Iterator[str]:
    hidden = name is None or is_sensitive(name)
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _secrets_in(each, name if name and hidden else str(key))
    elif isinstance(value, list | tuple | set):
        for each in value:
            yield from _secrets_in(each, name)
    elif hidden and isinstance(value, str) and value:
        yield value


def redact(item: Any, name: str | None = None, max_depth: int | None = None) -> Any:
    """A copy for display, without known secrets or the values of sensitive keys."""
    return without(runtime.masked(), item, name)


def without(secrets: frozenset[str], item: Any, name: str | None = None) -> Any:
    if isinstance(item, Mapping):
        return {key: without(secrets, value, name if is_sensitive(name) else key) for key, value in item.items()}
    if isinstance(item, list | tuple | set):
        return [without(secrets, value, name) for value in item]
    if not isinstance(item, str):
        return item
    if is_sensitive(name):
        return "***"
    for secret in _spellings(secrets):
        item = item.replace(secret, "***")
    return item


@lru_cache(maxsize=1)
def _spellings(secrets: frozenset[str]) -> list[str]:
    found = {
        each for secret in secrets for each in (secret, secret.strip(), repr(secret)[1:-1], json.dumps(secret)[1:-1])
    }
    return sorted(filter(str.strip, found), key=len, reverse=True)


class _Brief(reprlib.Repr):
    """Hides secrets before it quotes or shortens, either of which would disguise them from the mask."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxlist = self.maxtuple = self.maxset = self.maxdict = 20
        self.maxstring = 500

    def repr_str(self, x: str, level: int) -> str:
        return super().repr_str(redact(x), level)

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        first = islice(x.items(), self.maxdict + 1)
        return super().repr_dict({key: "***" if is_sensitive(key) else value for key, value in first}, level)

    def repr_instance(self, x: Any, level: int) -> str:
        try:
            return str(redact(str(x)))[: self.maxstring]
        except Exception:
            return f"<{type(x).__name__}>"


def display(value: Any) -> str:
    """A rendered field as it is shown: without secrets, and brief however large it is."""
    return (redact(value) if isinstance(value, str) else _Brief().repr(value))[:4096]
