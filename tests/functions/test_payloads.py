"""The samples follow the shapes that AWS, DMS and Debezium document. None was captured from a live source."""

import json
from base64 import b64encode

import pytest
from tests.functions.samples import sample

from tidewheel.errors import BadInput
from tidewheel.functions.payloads import events_in

UPDATE = {"operation": "update", "before": {"id": 7, "status": "new"}, "after": {"id": 7, "status": "paid"}}
SAMPLES = ["sqs", "kafka-msk", "kafka-self-managed-debezium", "rabbitmq", "kinesis-dms", "kinesis-debezium", "dynamodb"]


def from_kinesis(content):
    payload = sample("kinesis-dms")
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    payload["Records"][0]["kinesis"]["data"] = b64encode(content).decode()
    return events_in(payload)


@pytest.mark.parametrize(("name", "via"), [("sqs", "sqs"), ("kafka-msk", "kafka"), ("rabbitmq", "rabbitmq")])
def test_a_message_looks_the_same_from_any_source(name, via):
    (event,) = events_in(sample(name))
    assert (event.kind, event.subject) == ("message", "orders")
    assert event.data.items() >= {"type": "message", "via": via, "source": "orders", "body": {"order": 42}}.items()
    assert event.data["attributes"]["region"] == "eu"


@pytest.mark.parametrize(
    ("name", "heard"),
    [
        ("dynamodb", [("change", "orders")]),
        ("kinesis-dms", [("message", "shop-changes"), ("change", "sales.orders")]),
        ("kinesis-debezium", [("message", "shop-changes"), ("change", "sales.orders")]),
        ("kafka-self-managed-debezium", [("message", "shop.sales.orders"), ("change", "sales.orders")]),
    ],
)
def test_a_changed_row_looks_the_same_from_any_source(name, heard):
    events = events_in(sample(name))
    assert [(event.kind, event.subject) for event in events] == heard
    assert events[-1].data.items() >= {"type": "change", "table": heard[-1][1], **UPDATE}.items()


def test_a_redelivery_has_the_same_id_and_nothing_else_has():
    first, again = ([events_in(sample(name))[0].id for name in SAMPLES] for _ in range(2))
    assert first == again and len({*first}) == len(SAMPLES)
    for change in ({"offset": 16}, {"partition": 1}, {"timestamp": 1}):
        payload = sample("kafka-msk")
        payload["records"]["orders-0"][0] |= change
        assert events_in(payload)[0].id not in first


def test_rabbitmq_messages_without_an_id_are_never_taken_for_one_another():
    payload = sample("rabbitmq")
    (messages,) = payload["rmqMessagesByQueue"].values()
    messages[0]["basicProperties"] |= {"messageId": None, "headers": None}
    messages *= 2
    assert len({event.id for event in events_in(payload)}) == 2


def test_a_kafka_tombstone_and_binary_headers_are_read():
    payload = sample("kafka-msk")
    record = payload["records"]["orders-0"][0]
    del record["value"], record["key"]
    record["headers"] = [{"city": [77, -61, -68]}, {"raw": [-1]}, {"none": None}]
    (event,) = events_in(payload)
    assert (event.data["body"], event.data["key"]) == (None, None)
    assert event.data["attributes"] == {"city": "Mü", "raw": "\\xff", "none": ""}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'\xef\xbb\xbf{"a": 1}\r\n', {"body": {"a": 1}}),
        (b"1" + b"0" * 30, {"body": 10**30}),
        (b"", {"body": ""}),
        (b'"\\ud800"', {"body": '"\\ud800"'}),
        (b"[" * 500 + b"]" * 500, {"body": "[" * 500 + "]" * 500}),
        (b"\xff\x00", {"body": None, "body_base64": "/wA="}),
    ],
    ids=["bom", "large number", "empty", "half a character", "deep", "binary"],
)
def test_any_content_arrives_whole(content, expected):
    (event,) = from_kinesis(content)
    assert event.data.items() >= expected.items()


def test_a_deleted_row_is_before_and_control_records_are_no_change():
    about = {"record-type": "data", "operation": "delete", "schema-name": "s", "table-name": "t"}
    change = from_kinesis({"data": {"id": 1}, "metadata": about})[1].data
    assert (change["operation"], change["before"], change["after"]) == ("delete", {"id": 1}, None)
    control = {"control": {}, "metadata": about | {"record-type": "control", "operation": "create-table"}}
    for body in (control, {"payload": None}, {"op": "c", "source": "app"}, {"op": [], "source": {}}, [1]):
        assert [event.kind for event in from_kinesis(body)] == ["message"]


def test_mongodb_documents_are_unwrapped():
    change = from_kinesis({"op": "c", "after": '{"_id": 1}', "source": {"db": "shop", "collection": "carts"}})[1]
    assert (change.subject, change.data["after"]) == ("shop.carts", {"_id": 1})


def test_no_dynamodb_number_is_rounded():
    payload = sample("dynamodb")
    numbers = {"price": {"N": "19.99"}, "exact": {"N": "0.12345678901234567890123"}, "count": {"N": "9" * 38}}
    payload["Records"][0]["dynamodb"]["NewImage"] = numbers | {"tags": {"SS": ["b", "a"]}, "raw": {"B": "/wA="}}
    after = {"price": 19.99, "exact": "0.12345678901234567890123", "count": 10**38 - 1, "tags": ["a", "b"]}
    assert events_in(payload)[0].data["after"] == after | {"raw": "/wA="}


def test_another_source_is_refused_by_name():
    with pytest.raises(BadInput, match="aws:sns"):
        events_in({"Records": [{"eventSource": "aws:sns"}]})
