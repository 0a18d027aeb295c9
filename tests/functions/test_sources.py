import json

import pytest
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from tests.functions.samples import record

from tidewheel.engine.messages import Wake
from tidewheel.functions import sources
from tidewheel.model.events import Event
from tidewheel.state.deployment import Resources

RESOURCES = Resources(
    **dict.fromkeys(Resources.__struct_fields__, "") | {"dags_bucket": "dags", "inbox_bucket": "inbox"}
)


def read(name, **changes):
    return sources.read(SQSRecord(record(name, **changes)), RESOURCES)


def dropped(**changes):
    body = json.loads(record("inbox-file")["body"])
    body["Records"][0]["s3"]["object"] |= changes
    return read("inbox-file", body=json.dumps(body))


@pytest.mark.parametrize(
    ("name", "meanings"),
    [
        ("dag-deleted", [sources.DagsChanged()]),
        ("dag-uploaded-eventbridge", [sources.DagsChanged()]),
        ("s3-test", []),
        ("wake", [Wake("dag#orders", "schedule")]),
    ],
)
def test_samples(name, meanings):
    assert read(name) == meanings


def test_a_dropped_file_has_its_exact_key():
    (event,) = read("inbox-file")
    assert (event.kind, event.subject, event.origin) == ("file", "orders/día 1+a=b.csv", "")
    assert event.data == {
        "type": "file",
        "bucket": "inbox",
        "key": "orders/día 1+a=b.csv",
        "size": 12,
        "etag": "6f5902ac237024bdd0c176cb93063dc4",
        "version_id": "v1",
        "time": "2027-01-02T12:00:00.000Z",
    }


def test_each_upload_has_one_id_however_often_it_is_delivered():
    assert read("inbox-file") == read("inbox-file", messageId="again")
    uploads = [{}, {"versionId": "v2"}, {"key": "other"}]
    uploads += [{"versionId": version, "sequencer": f"{version}{n}"} for version in (None, "null") for n in (1, 2)]
    assert len({dropped(**upload)[0].id for upload in uploads}) == len(uploads)


def test_a_new_folder_is_not_a_file():
    assert dropped(key="orders/") == dropped(key="orders%2F") == []


def test_a_users_message_is_an_event_named_by_its_message_id():
    data = {"type": "message", "source": "events", "body": {"order": 42}}
    assert read("user-message", messageId="m1") == [Event("m1", "message", "events", data)]


@pytest.mark.parametrize("text", ["plain text", "{broken", "NaN", "[" * 100_000], ids=lambda text: text[:10])
def test_text_that_is_not_json_stays_text(text):
    assert read("user-message", body=text)[0].data["body"] == text


@pytest.mark.parametrize(
    "body",
    [
        None,
        7,
        "tidewheel",
        [1],
        {"Records": []},
        {"Records": [{"s3": 1}]},
        {"Records": "x"},
        {"tidewheel": "wake"},
        {"tidewheel": "hello"},
        {"source": "aws.s3"},
        json.loads(record("inbox-file")["body"].replace("inbox", "elsewhere")),
    ],
)
def test_json_that_only_resembles_another_source_is_a_users_message(body):
    (event,) = read("user-message", body=json.dumps(body))
    assert (event.kind, event.data["body"]) == ("message", body)
