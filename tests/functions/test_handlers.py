import json

import pytest
from tests.contract import aws
from tests.functions.samples import record, sample

from tidewheel.engine.messages import Publish, decode


@pytest.fixture
def table(lambdas):
    return aws.new_store(lambdas.clients, lambdas.resources.table)


def failures(response):
    return [failure["itemIdentifier"] for failure in response["batchItemFailures"]]


def work_sent(lambdas):
    return [type(decode(m["Body"])) for m in aws.receive(lambdas.clients, lambdas.resources.work_queue_url, wait=5)]


def test_a_batch_of_dag_changes_asks_for_one_publication(lambdas, table):
    records = [record("dag-deleted"), record("dag-uploaded-eventbridge"), record("s3-test"), record("wake")]
    assert failures(lambdas.invoke("router", {"Records": records})) == []
    assert work_sent(lambdas) == [Publish]


def test_without_the_store_only_the_messages_that_need_it_fail(lambdas, capsys):
    names = ["dag-deleted", "s3-test", "inbox-file", "dag-uploaded-eventbridge", "user-message"]
    response = lambdas.invoke("router", {"Records": [record(name, messageId=name) for name in names]})
    assert failures(response) == [name for name in names if name != "s3-test"]
    (metric,) = [json.loads(line) for line in capsys.readouterr().out.splitlines() if '"_aws"' in line]
    assert metric["MessagesFailed"] == [4]


def test_a_failed_message_returns_long_before_its_visibility_timeout(lambdas):
    sqs, url = lambdas.clients["sqs"], lambdas.resources.work_queue_url
    sqs.send_message(QueueUrl=url, MessageBody=record("work")["body"])
    (message,) = sqs.receive_message(QueueUrl=url, VisibilityTimeout=960)["Messages"]
    failing = record("work", receiptHandle=message["ReceiptHandle"], eventSourceARN=aws.queue_arn(lambdas.clients, url))
    assert failures(lambdas.invoke("worker", {"Records": [failing]})) == [failing["messageId"]]
    assert [message["Body"] for message in aws.receive(lambdas.clients, url, wait=20)] == [failing["body"]]


def test_the_worker_drops_a_stale_hint_and_fails_a_message_that_is_not_ours(lambdas, table):
    assert failures(lambdas.invoke("worker", sample("work"))) == []
    assert len(failures(lambdas.invoke("worker", sample("user-message")))) == 1


def test_the_first_tick_looks_at_the_dag_folder_and_pays_for_no_metric(lambdas, table, capsys):
    lambdas.invoke("scheduler", sample("tick"))
    assert work_sent(lambdas) == [Publish]
    assert capsys.readouterr().out == ""
