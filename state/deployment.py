"""A deployed stack: what it is made of, and the adapters that reach it."""

import os
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from tidewheel.clock import SystemClock
from tidewheel.engine.ports import Channel, Ports
from tidewheel.errors import BadInput, NotFound
from tidewheel.state.buckets import BucketSource, S3Blobs
from tidewheel.state.clients import Clients, Refused
from tidewheel.state.deadletters import Lane, SqsDeadLetters
from tidewheel.state.queue import SqsQueue
from tidewheel.state.store import DynamoStore
from tidewheel.state.vault import AwsVault


class Resources(Struct, frozen=True, omit_defaults=True, rename="pascal"):
    """The stack tells people these as outputs (`DagsBucket`), and functions as variables (`TIDEWHEEL_DAGS_BUCKET`)."""

    stack: str
    table: str
    dags_bucket: str
    inbox_bucket: str
    data_bucket: str
    work_queue_url: str
    polls_queue_url: str
    events_queue_url: str
    work_dead_url: str
    polls_dead_url: str
    events_dead_url: str
    alerts_topic_arn: str
    variables_prefix: str
    connections_prefix: str
    dags_prefix: str = ""

    @property
    def webhooks_prefix(self) -> str:
        return f"tidewheel/{self.stack}/webhooks"

    def outputs(self) -> dict[str, str]:
        return dict(msgspec.to_builtins(self))

    def environment(self) -> dict[str, str]:
        return {_variable(field): value for field, value in msgspec.structs.asdict(self).items() if value}


class Deployment:
    """Makes no call, and imports no AWS library, until an adapter is used."""

    def __init__(self, outputs: Mapping[str, str], clients: Clients) -> None:
        self.outputs = outputs
        self.clients = clients
        self.resources = found = msgspec.convert(outputs, Resources)
        urls = {
            Channel.WORK: found.work_queue_url,
            Channel.POLLS: found.polls_queue_url,
            Channel.CONTROL: found.events_queue_url,
        }
        self.queue = SqsQueue(clients, urls, found.alerts_topic_arn, found.stack)
        self.dead_letters = SqsDeadLetters(
            clients,
            Lane("events", found.events_queue_url, found.events_dead_url),
            Lane("work", found.work_queue_url, found.work_dead_url),
            Lane("polls", found.polls_queue_url, found.polls_dead_url),
        )
        store, blobs = DynamoStore(clients, found.table), S3Blobs(clients, found.data_bucket)
        self.ports = Ports(store, self.queue, blobs, SystemClock())
        self.source = BucketSource(clients, found.dags_bucket, found.dags_prefix)
        self.vault = AwsVault(
            clients,
            {
                "variable": found.variables_prefix,
                "connection": found.connections_prefix,
                "webhook": found.webhooks_prefix,
            },
        )


def current() -> Deployment:
    """The deployment that this function belongs to."""
    fields = msgspec.structs.fields(Resources)
    return Deployment({field.encode_name: os.environ.get(_variable(field.name), "") for field in fields}, Clients())


def connect(stack: str, clients: Clients | None = None) -> Deployment:
    """Find a stack by name, with the usual AWS profile, region and endpoint variables."""
    clients = clients or Clients()
    try:
        (found,) = clients.call("cloudformation", "describe_stacks", StackName=stack)["Stacks"]
    except Refused as refusal:
        if refusal.code != "ValidationError":
            raise BadInput(f"Cannot look up the stack {stack!r}. {refusal}") from refusal
        where = clients["cloudformation"].meta
        raise NotFound(
            f"There is no stack named {stack!r} in {where.region_name} at {where.endpoint_url}. "
            "Check --stack, AWS_PROFILE and AWS_REGION, or create it with `tidewheel deploy`."
        ) from refusal
    try:
        return Deployment({entry["OutputKey"]: entry["OutputValue"] for entry in found.get("Outputs", ())}, clients)
    except msgspec.ValidationError as error:
        raise BadInput(
            f"The stack {stack!r} ({found['StackStatus']}) lacks Tidewheel's outputs: {error}. "
            "Check --stack, or wait until it is deployed."
        ) from error


def _variable(field: str) -> str:
    return f"TIDEWHEEL_{field.upper()}"
