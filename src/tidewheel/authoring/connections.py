"""Connections, and the hooks that use them."""

import json
from contextlib import suppress
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from tidewheel.authoring import runtime
from tidewheel.authoring.exceptions import AirflowException, AirflowNotFoundException
from tidewheel.authoring.logs import LoggingMixin
from tidewheel.authoring.masking import mask_secret

_FIELDS = ("conn_type", "description", "host", "login", "password", "schema", "port", "extra")


class HasId(NamedTuple):
    """What `Connection.conn_id == name` gives, for a query."""

    conn_id: str


class _IdColumn:
    __hash__ = object.__hash__

    def __eq__(self, conn_id: Any) -> Any:
        return HasId(conn_id)


class WithPassword(str):
    """The id of a Connection, if there is one, with a password to use in place of its own."""

    base: str | None
    password: str

    def __new__(cls, base: str | None = None, password: str = "") -> Self:
        made = super().__new__(cls, base or "unnamed")
        made.base, made.password = base, password
        mask_secret(password)
        return made


class Connection:
    EXTRA_KEY = "__extra__"
    conn_id: Any = _IdColumn()

    def __init__(
        self,
        conn_id: str | None = None,
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | str | None = None,
        extra: str | dict[str, Any] | None = None,
        uri: str | None = None,
    ) -> None:
        self.conn_id = conn_id
        self.conn_type = conn_type
        self.description = description
        self.host = host
        self.login = login
        self.password = password
        self.schema = schema
        self.port = int(port) if port else None
        self.extra = json.dumps(extra) if isinstance(extra, dict) else extra
        if uri:
            self._read_uri(uri)
        if self.password:
            mask_secret([self.password, quote(str(self.password), safe="")])
        mask_secret(self.extra_dejson)

    def _read_uri(self, uri: str) -> None:
        scheme, _, rest = uri.partition("://")
        self.conn_type = _conn_type(scheme)
        # The host may bring a scheme of its own, as in http://https://example.com.
        protocol, found, after = rest.partition("://")
        nested = bool(found) and protocol.replace("+", "").isalnum()
        parts = urlsplit("//" + (after if nested else rest))
        host = parts.hostname or ""
        if "%" in parts.netloc.rpartition("@")[2]:
            # An escaped host may be a path, whose case matters.
            host = parts.netloc.rpartition("@")[2].split(":")[0]
        self.host = (f"{protocol}://" if nested else "") + unquote(host)
        self.login = parts.username and unquote(parts.username)
        self.password = parts.password and unquote(parts.password)
        self.schema = unquote(parts.path[1:])
        self.port = parts.port
        if query := dict(parse_qsl(parts.query, keep_blank_values=True)):
            self.extra = query.get(self.EXTRA_KEY) or json.dumps(query)

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> Self:
        fields = json.loads(value)
        if fields.get("conn_type"):
            fields["conn_type"] = _conn_type(fields["conn_type"])
        return cls(conn_id, **{name: fields.get(name) for name in (*_FIELDS, "uri")})

    @classmethod
    def from_uri(cls, uri: str, conn_id: str | None = None) -> Self:
        return cls(conn_id, uri=uri)

    @classmethod
    def get(cls, conn_id: str) -> Self:
        if isinstance(conn_id, WithPassword):
            found = cls.get(conn_id.base) if conn_id.base else cls(conn_id)
            found.password = conn_id.password
            return found
        text = runtime.read("connection", conn_id) if conn_id else None
        if text is None:
            raise AirflowNotFoundException(
                f"The conn_id `{conn_id}` isn't defined. Create it, or set AIRFLOW_CONN_{str(conn_id).upper()}."
            )
        text = text.strip()
        with suppress(ValueError):
            return cls.from_json(text, conn_id) if text.startswith("{") else cls.from_uri(text, conn_id)
        # The parser's own message is dropped, because it may quote part of the password.
        raise AirflowException(
            f"The connection {conn_id!r} is neither a URI nor JSON. In a URI, percent-encode the login and password."
        )

    get_connection_from_secrets = get

    @property
    def extra_dejson(self) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(extra := json.loads(self.extra or "{}"), dict):
                return extra
        return {}

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        extra = self.extra_dejson
        for key, value in extra.items() if nested else ():
            with suppress(ValueError, TypeError):
                extra[key] = json.loads(value)
        return extra

    def get_hook(self, *, hook_params: dict[str, Any] | None = None) -> Any:
        from tidewheel.authoring.providers.registry import hook_for

        return hook_for(self.conn_id, self.conn_type, hook_params)

    def get_password(self) -> str | None:
        return self.password

    def get_extra(self) -> str | None:
        return self.extra

    def set_password(self, value: str | None) -> None:
        self.password = value

    def set_extra(self, value: str | None) -> None:
        self.extra = value

    def get_uri(self) -> str:
        protocol, _, host = (self.host or "").rpartition("://")
        uri = f"{(self.conn_type or '').lower().replace('_', '-')}://" + (f"{protocol}://" if protocol else "")
        if self.login is not None or self.password is not None:
            password = "" if self.password is None else ":" + quote(self.password, safe="")
            uri += f"{quote(self.login or '', safe='')}{password}@"
        uri += quote(host, safe="") + (f":{self.port}" if self.port else "")
        if self.schema:
            uri += "/" + quote(self.schema, safe="")
        if self.extra:
            extra = self.extra_dejson
            flat = extra and all(isinstance(value, str) for value in extra.values())
            uri += ("?" if self.schema else "/?") + urlencode(extra if flat else {self.EXTRA_KEY: self.extra})
        return uri

    def as_json(self) -> str:
        fields = {name: getattr(self, name) for name in _FIELDS} | {"extra": self.extra_dejson or self.extra}
        return json.dumps({name: value for name, value in fields.items() if value is not None})

    def test_connection(self) -> Any:
        return self.get_hook().test_connection()

    def __repr__(self) -> str:
        return self.conn_id or ""


def _conn_type(scheme: str) -> str:
    return "postgres" if scheme == "postgresql" else scheme.replace("-", "_")


class ConnectionAccessor:
    """`conn` in templates."""

    def get(self, conn_id: str, default_conn: Any = None) -> Any:
        try:
            return Connection.get(conn_id)
        except AirflowNotFoundException:
            return default_conn

    def __getattr__(self, conn_id: str) -> Connection:
        if conn_id.startswith("_"):
            raise AttributeError(conn_id)
        return Connection.get(conn_id)


class BaseHook(LoggingMixin):
    def __init__(self, logger_name: str | None = None, source: object = None) -> None:
        """`source` is what hooks written for Airflow 1.10 pass."""

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return Connection.get(conn_id)

    @classmethod
    def get_connections(cls, conn_id: str) -> list[Connection]:
        return [cls.get_connection(conn_id)]

    @classmethod
    async def aget_connection(cls, conn_id: str) -> Connection:
        return cls.get_connection(conn_id)

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: dict[str, Any] | None = None) -> Any:
        return cls.get_connection(conn_id).get_hook(hook_params=hook_params)

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define get_conn.")

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {}
