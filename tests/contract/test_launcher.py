"""Launches and bursts, against botocore's models and a server that answers as AWS may."""

import json

import botocore.session
import pytest
from botocore.validate import validate_parameters
from tests.contract import aws

from tidewheel.engine.messages import Adopt, Work, decode_adopt
from tidewheel.engine.ports import Channel, Envelope
from tidewheel.engine.records import Record
from tidewheel.errors import Unavailable
from tidewheel.model.graph import Container
from tidewheel.model.states import TaskState
from tidewheel.state import fargate
from tidewheel.state.burst import BurstQueue
from tidewheel.state.clients import Refused

PLACEMENT = fargate.Placement("cluster", "Tidewheel-tasks", ("subnet-1", "subnet-2"), ("sg-1",), public_ip=False)
STARTED = (200, {"tasks": [{"taskArn": "arn:task/1"}], "failures": []})
FULL = (200, {"tasks": [], "failures": [{"reason": "Capacity is unavailable at this time. Please try again later"}]})


def adoption(run_id="manual__1", token="a1b2c3d4"):
    return Adopt("etl", run_id, (3, -1), token, Record(TaskState.UP_FOR_RETRY, 1, 1))


def launch(clients, message=None):
    return fargate.FargateLauncher(clients, PLACEMENT).launch(message or adoption(), Container(4096, 16384))


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(fargate, "_PAUSES", (0, 0))


def test_a_launch_fits_the_api_model_even_with_the_longest_run_id():
    message = adoption("\U0001f30a" * 250)
    with aws.scripted(STARTED) as (clients, requests):
        assert launch(clients, message) == "arn:task/1"
    (request,) = requests
    validate_parameters(request, botocore.session.get_session().get_service_model("ecs").shape_for("RunTaskRequest"))
    overrides = request["overrides"]
    assert len(request["clientToken"]) <= 64 and len(json.dumps(overrides)) <= 8192
    assert (overrides["cpu"], overrides["memory"]) == ("4096", "16384")
    assert decode_adopt(*overrides["containerOverrides"][0]["command"]) == message


def test_a_repeated_launch_is_the_same_request_and_another_claim_is_not():
    with aws.scripted((None, None), STARTED) as (clients, requests):
        for message in (adoption(), adoption(), adoption(token="e5f6g7h8")):
            launch(clients, message)
    lost, retried, repeated, other = requests
    assert lost == retried == repeated and other["clientToken"] != lost["clientToken"]


def test_capacity_is_waited_for_a_while():
    with aws.scripted(FULL, STARTED) as (clients, _):
        assert launch(clients) == "arn:task/1"
    with aws.scripted(FULL) as (clients, requests), pytest.raises(Refused, match="Capacity is unavailable"):
        launch(clients)
    assert len({request["clientToken"] for request in requests}) == 3


@pytest.mark.parametrize(
    ("reply", "kind", "text"),
    [
        (
            (200, {"tasks": [], "failures": [{"reason": "You've reached the limit", "detail": "vCPUs"}]}),
            Refused,
            "vCPUs",
        ),
        ((400, {"__type": "InvalidParameterException", "message": "No such subnet"}), Refused, "No such subnet"),
        ((400, {"__type": "ThrottlingException", "message": "Rate exceeded"}), Unavailable, "Rate exceeded"),
    ],
)
def test_a_launch_that_fails_says_why(reply, kind, text):
    with aws.scripted(reply) as (clients, _), pytest.raises(kind, match=text):
        launch(clients)


def test_overrides_that_ecs_would_refuse_are_not_sent():
    with aws.scripted(STARTED) as (clients, requests), pytest.raises(Refused, match="8,192"):
        launch(clients, adoption("x" * 8192))
    assert requests == []


class Recorded(list):
    send = list.extend


@pytest.mark.parametrize("status", [202, 403])
def test_only_urgent_hints_skip_the_queue_and_only_if_lambda_takes_them(status):
    urgent = [Envelope(Channel.WORK, Work("etl", "1", lane).encode(), urgent=True) for lane in range(1, 41)]
    usual, queue = Work("etl", "1").envelope(Channel.WORK), Recorded()
    with aws.scripted((status, {})) as (clients, requests):
        BurstQueue(queue, clients, "worker").send([*urgent, usual])
    if status == 202:
        assert (queue, {request["lane"] for request in requests}) == ([usual], {*range(1, 41)})
    else:
        assert queue == [*urgent, usual] and len(requests) < len(urgent)
