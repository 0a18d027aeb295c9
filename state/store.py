"""The store on DynamoDB.

The engine names its fields freely and needs the item back from a failed condition. A pynamodb model offers neither,
so items go through the client, and the model serves the index.
"""

import random
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zlib import crc32

from tidewheel.engine.ports import DUE, Fields, Item, Key, Value, Written
from tidewheel.errors import Unavailable
from tidewheel.state.clients import Clients, Refused, translated

if TYPE_CHECKING:
    from tidewheel.state.table import Row

SHARDS = 8
"""One index partition takes 1,000 writes a second. This may grow but never shrink: items stay in their shard."""

_BATCH = 100
_EXPRESSION_BYTES = 4096
_OURS = frozenset({"pk", "sk", "shard"})

Attributes = Mapping[str, Mapping[str, Any]]


class DynamoStore:
    def __init__(self, clients: Clients, table: str) -> None:
        self._clients = clients
        self._table = table

    @cached_property
    def model(self) -> "type[Row]":
        from tidewheel.state.table import bind

        return bind(self._table, self._clients["dynamodb"])

    def get(self, key: Key) -> Item:
        return _item(self._call("get_item", Key=_key(key), ConsistentRead=True).get("Item", {}))

    def get_many(self, keys: Sequence[Key]) -> list[Item]:
        found: dict[Key, Item] = {}
        wanted = [_key(key) for key in dict.fromkeys(keys)]  # DynamoDB refuses a batch that names a key twice.
        while wanted:
            batch, wanted = wanted[:_BATCH], wanted[_BATCH:]
            request = {self._table: {"Keys": batch, "ConsistentRead": True}}
            reply = self._clients.call("dynamodb", "batch_get_item", RequestItems=request)
            for row in reply["Responses"].get(self._table, ()):
                found[Key(row["pk"]["S"], row["sk"]["S"])] = _item(row)
            if left := reply.get("UnprocessedKeys", {}).get(self._table, {}).get("Keys"):
                if len(left) == len(batch):
                    raise Unavailable(f"dynamodb read none of {len(batch)} items from {self._table}.")
                wanted += left
                time.sleep(random.uniform(0.01, 0.05))
        return [found.get(key, {}) for key in keys]

    def write(self, key: Key, expect: Fields, change: Fields) -> Written:
        if DUE in change:
            shard = crc32((key.partition + key.sort).encode()) % SHARDS
            change = {**change, "shard": None if change[DUE] is None else shard}
        # A write that only checks still needs an action, so it removes a field that no item has.
        change = change or {"(nothing)": None}
        try:
            reply = self._call(
                "update_item",
                Key=_key(key),
                ReturnValues="ALL_NEW",
                ReturnValuesOnConditionCheckFailure="ALL_OLD",
                **_expressions(expect, change),
            )
        except Refused as refusal:
            if refusal.code != "ConditionalCheckFailedException":
                raise
            return Written(False, _item(refusal.response.get("Item", {})))
        return Written(True, _item(reply.get("Attributes", {})))

    def delete(self, key: Key) -> None:
        self._call("delete_item", Key=_key(key))

    def query(
        self, partition: str, first: str | None, last: str | None, limit: int | None = None, reverse: bool = False
    ) -> list[tuple[str, Item]]:
        # DynamoDB takes an empty bound, or bounds in the wrong order, for a mistake.
        if last == "" or (first and last and first > last):
            return []
        bounds = " AND sk BETWEEN :first AND :last" if first and last else " AND sk >= :first" if first else ""
        bounds = bounds or (" AND sk <= :last" if last else "")
        values = {":pk": partition, ":first": first, ":last": last}
        request: dict[str, Any] = {
            "KeyConditionExpression": "pk = :pk" + bounds,
            "ExpressionAttributeValues": {name: {"S": value} for name, value in values.items() if value},
            "ConsistentRead": True,
            "ScanIndexForward": not reverse,
        }
        rows: list[tuple[str, Item]] = []
        while len(rows) != limit:
            if limit is not None:
                request["Limit"] = limit - len(rows)
            reply = self._call("query", **request)
            rows += [(row["sk"]["S"], _item(row)) for row in reply["Items"]]
            if "LastEvaluatedKey" not in reply:
                break
            request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]
        return rows

    def due(self, until: int) -> Iterator[tuple[Key, int]]:
        from pynamodb.exceptions import QueryError, VerboseClientError

        for shard in range(SHARDS):
            try:
                for row in self.model.by_due.query(shard, self.model.due <= until):
                    yield Key(row.pk, row.sk), int(row.due)
            except QueryError as error:
                # pynamodb wraps botocore's error. It wraps an error reply twice, and only the innermost has the status.
                cause = error.cause.__cause__ if isinstance(error.cause, VerboseClientError) else error.cause
                with translated("dynamodb"):
                    raise cause or error from None

    def _call(self, operation: str, **parameters: Any) -> Any:
        return self._clients.call("dynamodb", operation, TableName=self._table, **parameters)


def _expressions(expect: Fields, change: Fields) -> dict[str, Any]:
    names = {field: f"#{number}" for number, field in enumerate({**expect, **change})}
    values: dict[str, Mapping[str, Any]] = {}

    def equals(field: str, value: Value) -> str:
        placeholder = f":{len(values)}"
        values[placeholder] = _attribute(value)
        return f"{names[field]} = {placeholder}"

    condition = " AND ".join(
        f"attribute_not_exists({names[field]})" if value is None else equals(field, value)
        for field, value in expect.items()
    )
    if len(condition) > _EXPRESSION_BYTES:  # Emulators let this pass.
        raise ValueError(f"A condition on {len(expect)} fields is longer than DynamoDB allows.")
    sets = ",".join(equals(field, value) for field, value in change.items() if value is not None)
    removes = ",".join(names[field] for field, value in change.items() if value is None)
    parts = {
        "ConditionExpression": condition,
        "UpdateExpression": f"{sets and 'SET '}{sets} {removes and 'REMOVE '}{removes}".strip(),
        "ExpressionAttributeNames": {placeholder: field for field, placeholder in names.items()},
        "ExpressionAttributeValues": values,
    }
    return {name: part for name, part in parts.items() if part}


def _key(key: Key) -> Attributes:
    return {"pk": {"S": key.partition}, "sk": {"S": key.sort}}


def _attribute(value: Value) -> Mapping[str, Any]:
    if isinstance(value, int):
        return {"N": f"{value:d}"}
    return {"S": value} if isinstance(value, str) else {"B": value}


def _item(row: Attributes) -> Item:
    return {
        field: int(value) if kind == "N" else value
        for field, attribute in row.items()
        if field not in _OURS
        for kind, value in attribute.items()
    }
