"""Each source that the emulator has starts a run, with the functions' roles enforced."""

import hmac
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from tests.contract import aws
from tests.functions.samples import record
from tests.stack.harness import LAKE, QUEUE, STREAM, TABLE

from tidewheel import limits
from tidewheel.engine.keys import mailbox
from tidewheel.engine.ports import DUE
from tidewheel.model import lineage

pytestmark = pytest.mark.stack

SOURCES = f"""
    import boto3
    from tidewheel import DAG, OnChange, OnFile, OnMessage, OnWebhook, task

    @task
    def read(dag_run):
        (event,) = dag_run.conf["events"]
        if event["type"] == "file":
            return boto3.client("s3").get_object(Bucket=event["bucket"], Key=event["key"])["Body"].read().decode()
        return event.get("body") or event["after"]

    for name, schedule in dict(
        lake=OnFile("raw/**", bucket="{LAKE}"),
        queue=OnMessage("{QUEUE}"),
        hook=OnWebhook("hook_ID"),
        table=OnChange("{TABLE}"),
        stream=OnChange("sales.*"),
    ).items():
        with DAG(name + "_ID", schedule=schedule):
            read()
"""
STORM = """
    from datetime import timedelta
    from tidewheel import DAG, OnFile, task

    with DAG("storm_ID", schedule=OnFile("storm_ID/*", window=timedelta(seconds=2), max_events=40)):
        task(list)()
"""
ECHO = """
    import os
    import boto3
    from tidewheel import DAG, OnMessage, task

    with DAG("echo_ID", schedule=OnMessage("events")):
        @task
        def again():
            sqs, url = boto3.client("sqs"), os.environ["TIDEWHEEL_EVENTS_QUEUE_URL"]
            sent = []
            sqs.meta.events.register("before-send", lambda request, **_: sent.append(request.headers))
            sqs.get_queue_attributes(QueueUrl=os.environ["TIDEWHEEL_WORK_QUEUE_URL"])
            # SQS copies this header to the message, and the emulator does not.
            trace = {"DataType": "String", "StringValue": sent[0]["X-Amzn-Trace-Id"].decode()}
            sqs.send_message(QueueUrl=url, MessageBody="again", MessageSystemAttributes={"AWSTraceHeader": trace})
        again()
"""
LATE = """
    from tidewheel import DAG, OnMessage, task

    with DAG("late_ID", schedule=OnMessage("QUEUE")):
        task(list)()
""".replace("QUEUE", QUEUE)


def send(stack, body, **more):
    sqs = stack.clients["sqs"]
    sqs.send_message(QueueUrl=sqs.get_queue_url(QueueName=QUEUE)["QueueUrl"], MessageBody=body, **more)


def alerts_of(stack, subscription, kind):
    found = [json.loads(message["Body"]) for message in aws.receive(stack.clients, subscription)]
    return [alert["Message"] for alert in found if alert["MessageAttributes"]["kind"]["Value"] == kind]


def test_each_source_starts_one_run(stack, upload, unique):
    upload(sources=SOURCES)
    hook, body = f"hook_{unique}", b'{"order": 3}'
    secret = stack.cli("webhooks", "create", hook)["secret"]
    stack.registered(hook)

    stack.clients["s3"].put_object(Bucket=LAKE, Key="other/unwatched.csv", Body=b"no")
    stack.clients["s3"].put_object(Bucket=LAKE, Key="raw/día 1+a=%41.csv", Body=b"id,total")
    send(stack, '{"order": 2}')
    stack.clients["dynamodb"].put_item(TableName=TABLE, Item={"id": {"S": unique}, "points": {"N": "9" * 38}})
    about = {"record-type": "data", "operation": "insert", "schema-name": "sales", "table-name": "orders"}
    change = json.dumps({"data": {"order": 5}, "metadata": about}).encode()
    stack.clients["kinesis"].put_record(StreamName=STREAM, PartitionKey="sales.orders", Data=change)

    signature = {"X-Hub-Signature-256": f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"}
    bearer, once = {"Authorization": f"Bearer {secret}"}, {"Idempotency-Key": "order-3"}
    assert stack.call_hook(hook, body, signature | once) == (202, {"dags": [hook]})
    assert stack.call_hook(hook, body, bearer | once) == (202, {"dags": [hook]})
    assert stack.call_hook(hook, b"changed", signature)[0] == stack.call_hook("absent", body, bearer)[0] == 401

    expected = {
        "lake": "id,total",
        "queue": {"order": 2},
        "hook": {"order": 3},
        "table": {"id": unique, "points": 10**38 - 1},
        "stream": {"order": 5},
    }
    assert {name: stack.results(stack.ended(f"{name}_{unique}")).get("read") for name in expected} == expected
    assert [len(stack.events(f"{name}_{unique}")) for name in expected] == [1] * 5


def test_files_told_of_twice_and_out_of_order_are_each_in_one_window(stack, upload, unique):
    """TIDEWHEEL_TEST_FILES=1000 makes it a storm."""
    keys = [f"storm_{unique}/{number:04}" for number in range(int(os.environ.get("TIDEWHEEL_TEST_FILES", 100)))]
    upload(storm=STORM)
    stack.registered(dag_id := f"storm_{unique}")
    inbox = stack.outputs["InboxBucket"]

    def drop(key):
        version = stack.clients["s3"].put_object(Bucket=inbox, Key=key, Body=b"")["VersionId"]
        notice = json.loads(record("inbox-file")["body"])
        notice["Records"][0]["s3"]["bucket"]["name"] = inbox
        notice["Records"][0]["s3"]["object"] |= {"key": key, "versionId": version}
        return json.dumps(notice)

    with ThreadPoolExecutor(4) as pool:
        repeats = list(pool.map(drop, Random(1).sample(keys, len(keys))))
        list(pool.map(stack.send, Random(2).sample(repeats, len(repeats))))
    # A new upload to a key is news.
    stack.drop(keys[0])

    def is_drained():
        counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        queue = stack.clients["sqs"].get_queue_attributes(
            QueueUrl=stack.outputs["EventsQueueUrl"], AttributeNames=counts
        )
        return not any(int(queue["Attributes"][name]) for name in counts)

    def pending():
        mailboxes = stack.ports.store.query(mailbox(dag_id).partition, None, None)
        return [item for _, item in mailboxes if DUE in item]

    stack.until(is_drained, seconds=max(60, len(keys) // 4))
    stack.until(lambda: sum(map(len, stack.events(dag_id))) > len(keys) and not pending())
    runs = stack.events(dag_id)
    assert sorted(event["key"] for events in runs for event in events) == [keys[0], *keys]
    assert 1 < max(map(len, runs)) <= 40


def test_a_dag_that_keeps_sending_itself_a_message_is_paused_with_an_alert(stack, upload, unique):
    echo, alerts = f"echo_{unique}", aws.subscribe(stack.clients, stack.outputs["AlertsTopicArn"])
    upload(echo=ECHO)
    stack.registered(echo)
    trace = {"DataType": "String", "StringValue": lineage.trace_header(limits.TRIGGER_DEPTH - 3, time.time())}
    stack.clients["sqs"].send_message(
        QueueUrl=stack.outputs["EventsQueueUrl"], MessageBody="go", MessageSystemAttributes={"AWSTraceHeader": trace}
    )
    (alert,) = stack.until(lambda: alerts_of(stack, alerts, "loop"))
    assert alert.endswith(f"tidewheel dags list-runs {echo} --stack {stack.name}")
    assert (stack.service.dags.get(echo).paused_by, len(stack.events(echo))) == ("the loop brake", 3)


def test_a_message_that_no_dag_hears_is_kept_and_redriven_once(stack, upload, unique):
    stack.until(lambda: not any(dag.schedule == f"on message {QUEUE}" for dag in stack.service.dags.all()))
    send(stack, f"order {unique}", MessageAttributes={"region": {"DataType": "String", "StringValue": "eu"}})
    stack.until(stack.dead_letters)
    (letter,) = stack.cli("dlq", "list")
    assert (letter["about"], letter["cause"]) == (f"message {QUEUE}", f"No DAG listens with OnMessage({QUEUE!r}).")
    assert letter["body"]["attributes"] == {"region": "eu"}

    upload(late=LATE)
    assert stack.cli("dlq", "redrive", "--all") == {"redriven": [letter["id"]]}
    stack.registered(f"late_{unique}")
    assert stack.ended(f"late_{unique}").state == "success"
    assert (stack.events(f"late_{unique}"), stack.dead_letters()) == ([[letter["body"]]], [])
