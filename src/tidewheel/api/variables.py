"""Variables. What is secret in a value never leaves by this door, and Connections have no route at all."""

from typing import Any

from flask import Blueprint, Response, request

from tidewheel.api.listing import Field, Listing
from tidewheel.api.wire import Body, Invalid, Row, backend, body, refuse, reply
from tidewheel.errors import BadInput, Conflict
from tidewheel.service.secrets import Variables

routes = Blueprint("variables", __name__, url_prefix="/variables")


class Variable(Body):
    key: str
    value: Any
    description: str | None = None
    team_name: str | None = None


@routes.get("")
def list_variables() -> Response:
    fields: dict[str, Field[str]] = {name: Field(str, str) for name in ("id", "key", "variable_key")}
    return Listing(fields).answer("variables", sorted(_variables().names()), lambda page: map(_row, page))


@routes.post("")
def create() -> Response:
    sent = _sent()
    try:
        _variables().set(sent.key, sent.value, overwrite=False)
    except Conflict:
        raise Conflict(f"The variable {sent.key!r} exists already. To replace it, use PATCH.") from None
    return reply(_row(sent.key), 201)


@routes.get("/<path:key>")
def get_variable(key: str) -> Response:
    return reply(_row(key))


@routes.patch("/<path:key>")
def replace(key: str) -> Response:
    sent, before = _sent(), _variables().get(key)
    if sent.key != key:
        raise Invalid(f"The body names {sent.key!r}, but the path {key!r}.", "body", "key")
    if before.hidden and isinstance(sent.value, str) and "***" in sent.value:
        raise Invalid("This value has stars where its secret was hidden. Send the whole value.", "body", "value")
    _variables().set(key, sent.value)
    return reply(_row(key))


@routes.delete("/<path:key>")
def delete(key: str) -> Response:
    _variables().delete(key)
    return Response(status=204)


@routes.before_request
def _check_path() -> None:
    _own((request.view_args or {}).get("key", ""))


def _own(key: str) -> None:
    """The vault takes a name that starts with a slash for a whole path, which could be a Connection's."""
    if key.startswith("/"):
        raise BadInput("Here a variable's key cannot start with a slash.")


def _variables() -> Variables:
    return Variables(backend().service.world, backend().vault)


def _sent() -> Variable:
    sent = body(Variable)
    refuse(sent, "description", "team_name")
    _own(sent.key)
    return sent


def _row(key: str) -> Row:
    return {"key": key, "value": _variables().get(key).value, "description": None, "is_encrypted": False}
