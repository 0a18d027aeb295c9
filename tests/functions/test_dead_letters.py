"""Failing messages, from the first failure to their replay."""

import json
import os
import re
import sys

import pytest
from tests.contract import aws
from tests.functions.samples import record, sample

from tidewheel import limits
from tidewheel.engine.world import World
from tidewheel.errors import Unavailable
from tidewheel.service.deadletters import DeadLetters
from tidewheel.state.deadletters import RECEIVES, first_id
from tidewheel.state.deployment import current


@pytest.fixture
def letters(lambdas):
    deployment = current()
    return DeadLetters(World(deployment.ports), deployment.dead_letters)


def delivery(lambdas, name, receives, **changes):
    arn = aws.queue_arn(lambdas.clients, lambdas.resources.events_queue_url)
    return record(name, eventSourceARN=arn, attributes={"ApproximateReceiveCount": str(receives)}, **changes)


def waiting(lambdas):
    """What is on the events queue, as Lambda would deliver it for the second time."""
    return [
        delivery(
            lambdas,
            "user-message",
            2,
            messageId=message["MessageId"],
            body=message["Body"],
            messageAttributes={
                name: {"dataType": given["DataType"], "stringValue": given["StringValue"]}
                for name, given in message.get("MessageAttributes", {}).items()
            },
        )
        for message in aws.receive(lambdas.clients, lambdas.resources.events_queue_url)
    ]


def test_the_last_failure_sets_a_message_aside_with_its_cause_and_one_alert(lambdas, letters):
    alerts = aws.subscribe(lambdas.clients, lambdas.resources.alerts_topic_arn)
    last = [delivery(lambdas, "inbox-file", RECEIVES, messageId=f"m{number}") for number in range(12)]
    early = delivery(lambdas, "inbox-file", RECEIVES - 1, messageId="early")
    response = lambdas.invoke("router", {"Records": [*last, early]})
    assert response == {"batchItemFailures": [{"itemIdentifier": "early"}]}
    (alert,) = aws.receive(lambdas.clients, alerts, wait=5)
    assert re.search(r"tidewheel dlq show m\d+ --stack Test$", json.loads(alert["Body"])["Message"])

    assert len(letters.all(limit=3)) == 3
    found = letters.all()
    assert {letter.id for letter in found} == {each["messageId"] for each in last}
    assert found[0].about.startswith("file s3://inbox/orders/") and "ResourceNotFoundException" in found[0].cause

    assert [letter.id for letter in letters.redrive(["m3"])] == ["m3"]
    assert [(first_id(each), each["body"]) for each in waiting(lambdas)] == [("m3", early["body"])]
    assert (len(letters.discard(None)), waiting(lambdas)) == (11, [])


def test_a_message_that_sqs_set_aside_itself_keeps_its_id_and_says_that_no_cause_is_known(lambdas, letters):
    sent = lambdas.clients["sqs"].send_message(QueueUrl=lambdas.resources.events_dead_url, MessageBody="text")
    (letter,) = letters.redrive(None)
    assert (letter.about, letter.body, letter.cause[:12]) == ("message", "text", "Not recorded")
    assert [first_id(each) for each in waiting(lambdas)] == [sent["MessageId"]]


def test_an_event_too_large_to_store_holds_up_no_stream_and_is_kept_whole(lambdas, table, letters):
    payload, content = sample("kinesis-dms"), os.urandom(limits.CONF_BYTES // 2).hex()[: limits.CONF_BYTES // 2 + 4096]
    payload["Records"][0]["kinesis"]["data"] = content
    lambdas.invoke("ingest", payload)
    assert lambdas.invoke("router", {"Records": waiting(lambdas)}) == {"batchItemFailures": []}
    (letter,) = letters.all()
    assert (letter.about, letter.body["body_base64"] == content) == ("message shop-changes", True)
    assert "the limit is" in letter.cause


def test_without_the_store_a_batch_is_passed_on_and_without_the_queue_too_it_fails(lambdas, monkeypatch):
    lambdas.invoke("ingest", sample("kafka-self-managed-debezium"))
    assert len(waiting(lambdas)) == 2

    def down(envelopes):
        raise Unavailable("sqs gave no answer")

    monkeypatch.setattr(sys.modules["tidewheel.functions.ingest"].engine.world.ports.queue, "send", down)
    with pytest.raises(Unavailable):
        lambdas.invoke("ingest", sample("kafka-msk"))


@pytest.mark.parametrize(("name", "kept"), [("sqs", 1), ("rabbitmq", 1), ("kafka-msk", 0), ("dynamodb", 0)])
def test_what_nobody_hears_is_kept_only_if_its_source_forgets_it(lambdas, table, name, kept):
    lambdas.invoke("ingest", sample(name))
    assert len(waiting(lambdas)) == kept
