import json

import pytest
from tests.contract import aws

from tidewheel.engine.messages import Alert, Wake, Work, decode
from tidewheel.engine.ports import MAX_DELAY, Channel
from tidewheel.errors import Unavailable
from tidewheel.state.clients import Refused
from tidewheel.state.queue import SqsQueue

QUEUED = (Channel.WORK, Channel.POLLS, Channel.CONTROL)


def work(count, delay=0):
    return [Work("día", f"run {number}").envelope(Channel.WORK, delay) for number in range(count)]


def scripted_queue(clients):
    return SqsQueue(clients, {Channel.WORK: "http://127.0.0.1/0/work"}, "", "Prod")


def failed(*ids, code="InternalError", ours=False):
    return 200, {"Successful": [], "Failed": [{"Id": id, "SenderFault": ours, "Code": code} for id in ids]}


def test_any_number_of_messages_reach_their_own_queues(clients):
    urls = {channel: aws.new_queue(clients) for channel in QUEUED}
    envelopes = [*work(23), Wake("p", "s").envelope(Channel.CONTROL), Work("d", "r", turn=1).envelope(Channel.POLLS)]
    queue = SqsQueue(clients, urls, "", "Prod")
    queue.send([])
    queue.send(envelopes)
    for channel, url in urls.items():
        bodies = [message["Body"] for message in aws.receive(clients, url)]
        assert sorted(bodies) == sorted(envelope.body for envelope in envelopes if envelope.channel == channel)


def test_a_delayed_message_is_held_back(clients):
    url = aws.new_queue(clients)
    SqsQueue(clients, {Channel.WORK: url}, "", "Prod").send(
        [*work(1), Work("later", "r").envelope(Channel.WORK, MAX_DELAY)]
    )
    assert [decode(message["Body"]).dag_id for message in aws.receive(clients, url)] == ["día"]


def test_an_alert_is_readable_and_can_be_filtered_by_kind(clients):
    topic = aws.new_topic(clients)
    url = aws.subscribe(clients, topic)
    alert = Alert("run_failed", "orders\nfailed " + "x" * 200, "Read the log with `tidewheel logs`.")
    SqsQueue(clients, {}, topic, "Prod").send([alert.envelope(Channel.ALERTS)])
    (message,) = [json.loads(message["Body"]) for message in aws.receive(clients, url, wait=5)]
    assert message["Subject"].startswith("Prod: orders failed x") and len(message["Subject"]) < 100
    assert message["Message"] == f"{alert.subject}\n\n{alert.text}"
    assert message["MessageAttributes"]["kind"]["Value"] == "run_failed"


def test_delays_round_up_to_seconds_and_stop_at_the_limit():
    with aws.scripted(failed()) as (clients, requests):
        scripted_queue(clients).send([work(1, delay)[0] for delay in (0, 1, 1000, 1001, MAX_DELAY)])
        with pytest.raises(ValueError, match="cannot delay"):
            scripted_queue(clients).send(work(1, MAX_DELAY + 1))
    assert [[entry["DelaySeconds"] for entry in request["Entries"]] for request in requests] == [[0, 1, 1, 2, 900]]


def test_only_the_failed_part_of_a_batch_is_sent_again():
    with aws.scripted(failed("1", "3"), failed("3"), failed()) as (clients, requests):
        scripted_queue(clients).send(work(4))
    sent = [[decode(entry["MessageBody"]).run_id[-1] for entry in request["Entries"]] for request in requests]
    assert sent == [["0", "1", "2", "3"], ["1", "3"], ["3"]]


@pytest.mark.parametrize(
    ("reply", "error"), [(failed("0"), Unavailable), (failed("0", code="InvalidMessageContents", ours=True), Refused)]
)
def test_a_message_that_is_never_taken_raises(reply, error):
    with aws.scripted(reply) as (clients, _), pytest.raises(error):
        scripted_queue(clients).send(work(2))
