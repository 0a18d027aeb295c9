"""One shape for a changed row, whether DynamoDB, DMS or Debezium tells of it."""

from base64 import b64encode
from decimal import Decimal
from typing import Any

from aws_lambda_powertools.utilities.data_classes.dynamo_db_stream_event import DynamoDBRecord

from tidewheel.model.events import body_of

Change = dict[str, Any]

_DYNAMODB = {"INSERT": "insert", "MODIFY": "update", "REMOVE": "delete"}
_DMS = {"insert": "insert", "update": "update", "delete": "delete", "load": "snapshot"}
_DEBEZIUM = {"c": "insert", "u": "update", "d": "delete", "r": "snapshot", "t": "truncate"}


def of_dynamodb(table: str, record: DynamoDBRecord) -> Change:
    row = record.dynamodb
    assert row is not None
    change = _change(
        table, _DYNAMODB[record["eventName"]], _plain(row.old_image) or None, _plain(row.new_image) or None
    )
    return {**change, "keys": _plain(row.keys), "sequence": row.sequence_number}


def in_message(body: Any) -> Change | None:
    for reader in (_dms, _debezium):
        try:
            return reader(body)
        except (LookupError, TypeError, AttributeError):
            continue
    return None


def _dms(body: Any) -> Change:
    about, row = body["metadata"], body["data"]
    table, operation = f"{about['schema-name']}.{about['table-name']}", _DMS[about["operation"]]
    if operation == "delete":
        return _change(table, operation, row, None)
    return _change(table, operation, body.get("before-image"), row)


def _debezium(body: Any) -> Change:
    envelope = body.get("payload", body)  # It is wrapped when the converter sends schemas.
    source, rows = envelope["source"], (envelope.get("before"), envelope.get("after"))
    table = f"{source.get('schema') or source['db']}.{source.get('table') or source['collection']}"
    # MongoDB's connector sends each document as JSON within the JSON.
    before, after = (body_of(row.encode())["body"] if isinstance(row, str) else row for row in rows)
    return _change(table, _DEBEZIUM[envelope["op"]], before, after)


def _change(table: str, operation: str, before: Any, after: Any) -> Change:
    return {"table": table, "operation": operation, "before": before, "after": after}


def _plain(value: Any) -> Any:
    """As JSON can hold it. A number that a float would round becomes text."""
    match value:
        case dict():
            return {name: _plain(inner) for name, inner in value.items()}
        case list():
            return [_plain(inner) for inner in value]
        case set():
            return [_plain(inner) for inner in sorted(value)]
        case bytes():
            return b64encode(value).decode()
        case Decimal() if value == int(value):
            return int(value)
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else str(value)
    return value
