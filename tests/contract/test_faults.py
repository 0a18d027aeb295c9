"""What DynamoDB does under load, and no emulator does."""

import pytest
from tests.contract import aws

from tidewheel.engine.ports import Key
from tidewheel.errors import Unavailable
from tidewheel.state.clients import Refused
from tidewheel.state.store import DynamoStore

CALLS = {"write": lambda store: store.write(Key("p", "s"), {}, {"a": 1}), "due": lambda store: list(store.due(1))}


def error(status, code):
    return status, {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": "as scripted"}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("reply", "raised"),
    [
        (error(400, "ProvisionedThroughputExceededException"), Unavailable),
        (error(500, "InternalServerError"), Unavailable),
        ((None, None), Unavailable),
        (error(400, "AccessDeniedException"), Refused),
    ],
    ids=["throttled", "failing", "dropped", "denied"],
)
def test_only_what_may_pass_is_unavailable(call, reply, raised, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    with aws.scripted(reply) as (clients, _), pytest.raises(raised):
        CALLS[call](DynamoStore(clients, "table"))


def test_keys_that_a_batch_left_unread_are_asked_for_again():
    a, b = ({"pk": {"S": "p"}, "sk": {"S": sort}} for sort in "ab")
    first = {"Responses": {"table": [b | {"n": {"N": "2"}}]}, "UnprocessedKeys": {"table": {"Keys": [a]}}}
    second = {"Responses": {"table": [a | {"n": {"N": "1"}}]}}
    with aws.scripted((200, first), (200, second)) as (clients, requests):
        assert DynamoStore(clients, "table").get_many([Key("p", "a"), Key("p", "b")]) == [{"n": 1}, {"n": 2}]
    assert requests[1]["RequestItems"] == {"table": {"Keys": [a], "ConsistentRead": True}}


def test_reads_are_consistent():
    with aws.scripted((200, {"Items": []})) as (clients, requests):
        DynamoStore(clients, "table").get(Key("p", "s"))
        DynamoStore(clients, "table").query("p", None, None)
    assert [request["ConsistentRead"] for request in requests] == [True, True]
