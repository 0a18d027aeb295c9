"""The launcher on ECS: one Fargate task for each turn that asks for a container."""

import json
import os
import time
from typing import Any

import msgspec
from msgspec import Struct

from tidewheel.engine.containers import Launcher
from tidewheel.engine.keys import digest
from tidewheel.engine.messages import Adopt
from tidewheel.model.graph import Container
from tidewheel.state.clients import Clients, Refused

VARIABLE = "TIDEWHEEL_FARGATE"
"""Holds a `Placement` as JSON, on the worker of a stack that has the `fargate` option."""
CONTAINER = "task"

_OVERRIDES_LENGTH = 8192
_PAUSES = (1, 2, 4, 8)
"""Seconds to wait for capacity. They must end well within the claim's lease."""


class Placement(Struct, frozen=True):
    cluster: str
    family: str
    """Without a revision, since a deploy retires the old one under workers that are still running."""
    subnets: tuple[str, ...]
    security_groups: tuple[str, ...]
    public_ip: bool


class FargateLauncher:
    def __init__(self, clients: Clients, placement: Placement) -> None:
        self._clients = clients
        self._placement = placement

    def launch(self, message: Adopt, size: Container) -> str:
        request, pauses = self._request(message, size), list(_PAUSES)
        # The call succeeds even when nothing was started.
        while not (reply := self._clients.call("ecs", "run_task", **request)).get("tasks"):
            failures = reply.get("failures", ())
            reasons = " ".join(each[part] for each in failures for part in ("reason", "detail") if each.get(part))
            if "Capacity is unavailable" not in reasons or not pauses:
                raise Refused(f"Fargate started no container. {reasons}")
            time.sleep(pauses.pop(0))
            # ECS answers a token that it has seen with the result that it gave before.
            request["clientToken"] += "+"
        return str(reply["tasks"][0]["taskArn"])

    def _request(self, message: Adopt, size: Container) -> dict[str, Any]:
        where = self._placement
        overrides = {
            "cpu": str(size.cpu),
            "memory": str(size.memory_mb),
            "containerOverrides": [{"name": CONTAINER, "command": [message.encode()]}],
        }
        if (length := len(json.dumps(overrides))) > _OVERRIDES_LENGTH:
            raise Refused(
                f"The launch takes {length:,} characters, and ECS allows {_OVERRIDES_LENGTH:,}. "
                "Use a shorter DAG id or run id."
            )
        network = {
            "subnets": where.subnets,
            "securityGroups": where.security_groups,
            "assignPublicIp": "ENABLED" if where.public_ip else "DISABLED",
        }
        return {
            "cluster": where.cluster,
            "taskDefinition": where.family,
            "launchType": "FARGATE",
            "networkConfiguration": {"awsvpcConfiguration": network},
            "overrides": overrides,
            "clientToken": f"{message.token}-{digest(message.dag_id, message.run_id)}",
        }


class _SwitchedOff:
    """Running the task on Lambda instead would cut it off halfway, with half of its side effects."""

    def launch(self, message: Adopt, size: Container) -> str:
        raise Refused(
            "This task asks for Fargate, which is switched off in this stack. Deploy with the options fargate=true and "
            'subnets, or remove queue="fargate" or its pattern in [tidewheel] fargate_tasks to run it on Lambda.'
        )


def launcher(clients: Clients) -> Launcher:
    """The one that this function's stack provides."""
    if setting := os.environ.get(VARIABLE):
        return FargateLauncher(clients, msgspec.json.decode(setting, type=Placement))
    return _SwitchedOff()
