import json
import re

import pytest
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from msgspec.structs import fields
from tests.contract import aws
from tests.functions.samples import record

from tidewheel.engine.messages import Wake
from tidewheel.functions import sources
from tidewheel.model import lineage
from tidewheel.model.events import Event
from tidewheel.state.deployment import Deployment, Resources

OUTPUTS = {field.encode_name: "" for field in fields(Resources)}
OUTPUTS |= {"DagsBucket": "dags", "DagsPrefix": "dags/", "InboxBucket": "inbox"}


def read(name, clients=None, **changes):
    return sources.read(SQSRecord(record(name, **changes)), Deployment(OUTPUTS, clients))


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
    data = {"type": "message", "via": "sqs", "source": "events", "body": {"order": 42}, "attributes": {}}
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


def through_eventbridge(bucket, key, clients=None):
    body = json.loads(record("bucket-file-eventbridge")["body"])
    body["detail"]["bucket"]["name"], body["detail"]["object"]["key"] = bucket, key
    return read("bucket-file-eventbridge", clients, body=json.dumps(body))


def test_a_file_in_another_bucket_is_heard_under_that_buckets_name():
    (event,) = read("bucket-file-eventbridge")
    assert (event.kind, event.origin, event.subject, event.data["size"]) == ("file", "lake", "raw/orders.csv", 512)
    assert [each.origin for each in through_eventbridge("dags", "data/orders.csv")] == ["dags"]


def test_a_key_from_eventbridge_is_right_whether_or_not_it_was_encoded(running):
    clients = running.clients()
    bucket = aws.new_bucket(clients)
    for key in ("a+b.csv", "a b.csv", "dt=1/día.csv", "dt%3D1/d%C3%ADa.csv.old"):
        clients["s3"].put_object(Bucket=bucket, Key=key, Body=b"")
    told = {"a+b.csv": "a+b.csv", "dt%3D1/d%C3%ADa.csv": "dt=1/día.csv", "gone+now": "gone+now"}
    assert {key: through_eventbridge(bucket, key, clients)[0].subject for key in told} == told


@pytest.mark.parametrize("name", ["inbox-file", "user-message"])
def test_an_event_has_the_depth_in_its_trace_header(name):
    def depth(header):
        return read(name, attributes={"AWSTraceHeader": header})[0].depth

    ours = lineage.trace_header(37, 1_798_891_200)
    assert re.fullmatch("Root=1-[0-9a-f]{8}-[0-9a-f]{24};Parent=[0-9a-f]{16};Sampled=0", ours)
    assert depth(ours) == depth(f"{ours.partition(';')[0]};Parent=53995c3f42cd8ad8;Lineage=1:a87bd80c:1") == 37
    assert depth("Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1") == 0
