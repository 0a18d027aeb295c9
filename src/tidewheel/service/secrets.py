"""Variables and Connections. What comes back has its secrets hidden, unless they are asked for."""

import json
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from tidewheel import limits
from tidewheel.authoring.connections import Connection
from tidewheel.authoring.masking import is_sensitive
from tidewheel.engine import catalog, publishing
from tidewheel.engine.world import World
from tidewheel.errors import BadInput, Conflict, NotFound
from tidewheel.model.jobs import SecretKind, Vault

HIDDEN = "***"
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^\s\"']+(?=@)")
_URL_PARTS = re.compile(r"(?P<scheme>[\w+.-]+://)?(?P<login>.*@)?(?P<host>[^/?]*)(?P<path>.*)", re.DOTALL)
_URI = re.compile(r"[A-Za-z][\w+.-]*://")


class VariableView(Struct, frozen=True):
    key: str
    value: str
    hidden: bool = False
    """Whether all or part of the value has been replaced by stars."""


class ConnectionView(Struct, frozen=True, forbid_unknown_fields=True):
    conn_id: str
    conn_type: str | None = None
    description: str | None = None
    host: str | None = None
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = None
    extra: str | dict[str, Any] | None = None


class Imported(Struct, frozen=True):
    stored: list[str]
    skipped: list[str]
    """They exist already."""
    refused: dict[str, str]
    """With the reason for each."""


class _Secrets:
    kind: ClassVar[SecretKind]

    def __init__(self, world: World, vault: Vault) -> None:
        self._world, self._vault = world, vault

    def names(self) -> list[str]:
        return list(self._vault.names(self.kind))

    def set(self, name: str, value: Any, *, overwrite: bool = True) -> None:
        text = self._checked(name, value)
        if not overwrite and self._vault.get(self.kind, name) is not None:
            raise Conflict(f"The {self.kind} {name!r} exists already. To replace it, pass --overwrite.")
        self._vault.set(self.kind, name, text)
        self._changed()

    def delete(self, name: str) -> None:
        self._read(name)
        self._vault.set(self.kind, name, None)
        self._changed()

    def import_(self, entries: Mapping[str, Any], *, overwrite: bool) -> Imported:
        """An entry that cannot be stored does not keep the others out."""
        existing = () if overwrite else frozenset(self.names())
        report = Imported([], [name for name in entries if name in existing], {})
        for name in entries:
            if name not in existing:
                try:
                    text = self._checked(name, self._unwrapped(entries[name]))
                    # Parameter Store takes three writes a second, so a long file is throttled.
                    self._patiently(self._vault.set, name, text)
                    report.stored.append(name)
                except BadInput as refusal:
                    report.refused[name] = str(refusal)
        self._changed()
        return report

    def _checked(self, name: str, value: Any) -> str:
        if not (0 < len(name) <= limits.ID_LENGTH and name.isprintable() and name == name.strip()):
            raise BadInput(
                f"A {self.kind}'s name has 1 to {limits.ID_LENGTH} printable characters and no space at either end, "
                f"but this is {name[:300]!r}."
            )
        text = self._stored(name, value)
        try:
            text.encode()
        except UnicodeError:
            raise BadInput(f"The {self.kind} {name!r} is not UTF-8 text. Store it in base64.") from None
        return text

    def _stored(self, name: str, value: Any) -> str:
        raise NotImplementedError

    def _unwrapped(self, entry: Any) -> Any:
        return entry

    def _read(self, name: str) -> str:
        text = self._vault.get(self.kind, name) if name.isprintable() else None
        if text is None:
            raise NotFound(f"There is no {self.kind} {name!r}. `tidewheel {self.kind}s list` shows those there are.")
        return text

    def _read_all(self) -> dict[str, str]:
        names = self.names()
        with ThreadPoolExecutor(4) as pool:
            texts = pool.map(lambda name: self._patiently(self._vault.get, name), names)
            return {name: text for name, text in zip(names, texts, strict=True) if text is not None}

    def _patiently(self, call: Callable[..., str | None], *arguments: str) -> str | None:
        return self._world.retry(lambda: call(self.kind, *arguments), self._world.now() + 30_000)

    def _changed(self) -> None:
        if catalog.live(self._world).volatile:
            publishing.request(self._world, force=True)


class Variables(_Secrets):
    kind = "variable"

    def get(self, key: str, *, reveal: bool = False) -> VariableView:
        return _variable(key, self._read(key), reveal)

    def all(self, *, reveal: bool = False) -> list[VariableView]:
        return [_variable(key, text, reveal) for key, text in self._read_all().items()]

    def export(self) -> dict[str, str]:
        """Each value as its exact text, which `airflow variables import` stores unchanged."""
        return self._read_all()

    def _stored(self, name: str, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)

    def _unwrapped(self, entry: Any) -> Any:
        """Airflow wraps a value that has a description. A dict with other keys is a value in its own right."""
        return entry["value"] if isinstance(entry, dict) and entry.keys() == {"value", "description"} else entry


class Connections(_Secrets):
    kind = "connection"

    def get(self, conn_id: str, *, reveal: bool = False) -> ConnectionView:
        view = _connection(conn_id, self._read(conn_id))
        return view if reveal else _without_secrets(view)

    def all(self) -> list[ConnectionView]:
        views = []
        for conn_id, text in self._read_all().items():
            try:
                views.append(_without_secrets(_connection(conn_id, text)))
            except BadInput as error:
                views.append(ConnectionView(conn_id, description=str(error)))
        return views

    def export(self) -> dict[str, dict[str, Any]]:
        """In the shape of `airflow connections export`."""
        return {conn_id: _fields(_connection(conn_id, text)) for conn_id, text in self._read_all().items()}

    def _stored(self, name: str, value: Any) -> str:
        if isinstance(value, list) and len(value) == 1:
            (value,) = value
        if isinstance(value, str) and value.lstrip().startswith("{"):
            with suppress(ValueError):
                value = json.loads(value)
        if isinstance(value, dict) and value.keys() == {"uri"}:
            value = value["uri"]
        if isinstance(value, str):
            _connection(name, value)
            return value.strip()
        if not isinstance(value, dict):
            raise BadInput(f"The connection {name!r} must be a URI, or a mapping of its fields.")
        fields = {"extra" if field == "extra_dejson" else field: each for field, each in value.items()}
        try:
            port = fields.get("port") or None
            view = msgspec.convert(fields | {"conn_id": name, "port": port}, ConnectionView, strict=False)
        except msgspec.ValidationError as error:
            advice = " Put the value in quotes." if "`str" in str(error) else ""
            raise BadInput(f"The connection {name!r} is invalid: {str(error).replace('$.', '')}.{advice}") from None
        return json.dumps({field: each for field, each in _fields(view).items() if each is not None})


def _variable(key: str, text: str, reveal: bool) -> VariableView:
    shown = text if reveal else _concealed(key, text)
    return VariableView(key, shown, shown != text)


def _concealed(key: str, text: str) -> str:
    if is_sensitive(key) or "PRIVATE KEY-----" in text:
        return HIDDEN
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if (shown := _starred(value)) != value and isinstance(value, dict | list):
            text = json.dumps(shown, ensure_ascii=False)
    return _URL_PASSWORD.sub(rf"\1{HIDDEN}", text)


def _starred(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: HIDDEN if is_sensitive(key) else _starred(each) for key, each in value.items()}
    return [_starred(each) for each in value] if isinstance(value, list) else value


def _connection(conn_id: str, text: str) -> ConnectionView:
    """As a task would read it."""
    text = text.strip()
    with suppress(ValueError, TypeError):
        if text.startswith("{") or _URI.match(text):
            read = (Connection.from_json if text.startswith("{") else Connection.from_uri)(text, conn_id)
            return ConnectionView(*(getattr(read, field) or None for field in ConnectionView.__struct_fields__))  # type: ignore[arg-type]
    # The parser's own message may quote part of the password.
    raise BadInput(
        f"The connection {conn_id!r} is neither JSON nor a URI such as postgres://user:password@host:5432/db. "
        "In a URI, percent-encode the login and password."
    )


def _fields(view: ConnectionView) -> dict[str, Any]:
    extra = json.dumps(view.extra, default=str) if isinstance(view.extra, dict) else view.extra
    return {field: value for field, value in asdict(replace(view, extra=extra)).items() if field != "conn_id"}


def _without_secrets(view: ConnectionView) -> ConnectionView:
    """Providers keep secrets under any name in `extra`, and in the path of a webhook's host."""
    parts = _URL_PARTS.fullmatch(view.host or "")
    assert parts
    host = f"{parts['scheme'] or ''}{f'{HIDDEN}@' if parts['login'] else ''}{parts['host']}"
    return replace(
        view,
        host=view.host and host + (f"/{HIDDEN}" if parts["path"].strip("/") and host else parts["path"]),
        schema=HIDDEN if view.schema and "/" in view.schema and view.host else view.schema,
        password=view.password and HIDDEN,
        extra=view.extra and (dict.fromkeys(Connection(extra=view.extra).extra_dejson, HIDDEN) or HIDDEN),
    )
