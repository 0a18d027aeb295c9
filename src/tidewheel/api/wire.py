"""Reading requests and writing replies. What a request asks for and we do not do is refused, never ignored."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

import msgspec
from flask import Response, g, request
from msgspec import Struct

from tidewheel.authoring import xcom
from tidewheel.authoring.masking import redact
from tidewheel.errors import BadInput
from tidewheel.model.jobs import Vault
from tidewheel.model.views import XComRow
from tidewheel.service.core import Service

T = TypeVar("T")
Row = dict[str, Any]


@dataclass(frozen=True)
class Backend:
    service: Service
    vault: Vault


class Body(Struct, forbid_unknown_fields=True):
    """The root of every request body."""


class Invalid(BadInput):
    """One part of the request has the wrong form."""

    def __init__(self, message: str, *place: str) -> None:
        super().__init__(message)
        self.place = place


def backend() -> Backend:
    return cast(Backend, g.backend)


def service() -> Service:
    return backend().service


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def body(kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        field = re.search(r"(?:`\$\.|field `)(\w+)", str(error))
        raise Invalid(str(error).replace("`$.", "`"), "body", *field.groups() if field else ()) from None


def refuse(sent: Body, *fields: str) -> None:
    """For Airflow's fields that have no effect here. They may be sent, but only empty."""
    for field in fields:
        if getattr(sent, field):
            raise Invalid(f"Tidewheel does not support {field}. Leave it out.", "body", field)


def parameter(name: str, kind: Any, default: Any = None) -> Any:
    return convert(name, request.args[name], kind) if name in request.args else default


def convert(name: str, text: str, kind: Any) -> Any:
    try:
        if kind is datetime:
            return in_utc(datetime.fromisoformat(text))
        return msgspec.convert(text, kind, strict=False)
    except (ValueError, OverflowError, msgspec.ValidationError) as error:
        raise Invalid(f"{name} cannot be {text[:100]!r}. {error}.", "query", name) from None


def only_parameters(known: Collection[str]) -> None:
    for name in request.args.keys() - set(known):
        raise Invalid(f"Tidewheel does not support the parameter {name[:100]!r} here.", "query", name[:100])


def in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise BadInput(f"{time.isoformat()} is outside the calendar.") from None


def shown(value: Any) -> Any:
    """A conf without the text under names such as `password`, unless the request asks for it."""
    return value if parameter("reveal", bool) else redact(value)


def shown_xcom(row: XComRow) -> Any:
    return xcom.plain(row.value) if parameter("reveal", bool) else xcom.shown(row.value, row.key)


def seconds(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end else None
