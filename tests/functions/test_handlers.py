import json
from datetime import timedelta

from tests.contract import aws
from tests.functions.samples import record, sample

from tidewheel.engine import keys
from tidewheel.engine.messages import Publish, decode
from tidewheel.state.deployment import current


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
    assert (capsys.readouterr().out, table.get(keys.RETENTION)) == ("", {})


def test_history_is_swept_when_the_stack_asks(lambdas, table, monkeypatch):
    monkeypatch.setenv("TIDEWHEEL_RETENTION_DAYS", "30")
    lambdas.invoke("scheduler", sample("tick"))
    sweep = table.get(keys.RETENTION)
    assert timedelta(milliseconds=sweep["due"] - sweep["cutoff"]) == timedelta(days=30)


def test_a_file_that_no_dag_hears_gets_another_chance_while_dags_may_be_loading(lambdas, table):
    def comes_back(receives):
        file = record("inbox-file", attributes={"ApproximateReceiveCount": str(receives)})
        return bool(failures(lambdas.invoke("router", {"Records": [file]})))

    assert (comes_back(1), comes_back(2)) == (True, False)
    lambdas.invoke("router", sample("dag-deleted"))
    assert (comes_back(2), comes_back(12)) == (True, False)


def test_a_webhook_is_answered_by_its_secret(lambdas, table):
    assert lambdas.invoke("webhooks", sample("webhook"))["statusCode"] == 401
    current().vault.set("webhook", "orders", "an-example-of-a-secret")
    assert "No DAG listens" in lambdas.invoke("webhooks", sample("webhook"))["body"]
