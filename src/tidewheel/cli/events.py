"""`tidewheel events`: stands in for a queue, a topic, a stream or a bucket."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import AsJson, print_json, read_json, say
from tidewheel.cli.target import HomePath, Stack, reach
from tidewheel.errors import BadInput

if TYPE_CHECKING:
    from tidewheel.model.events import Event

app = typer.Typer(help="Send DAGs the events that they listen for.", no_args_is_help=True)


@app.command()
def message(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The queue, topic or stream in OnMessage.")],
    body: Annotated[str, typer.Argument(metavar="BODY", help="JSON or text.")],
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Send a message."""
    from tidewheel.model.events import Event, body_of

    data = {"type": "message", "via": "cli", "source": source, **body_of(os.fsencode(body)), "attributes": {}}
    _send([Event(os.urandom(16).hex(), "message", source, data)], stack, home, as_json)


@app.command()
def file(
    address: Annotated[str, typer.Argument(metavar="s3://BUCKET/KEY")],
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Say that a file has arrived in a bucket that OnFile names. The bucket is not looked at."""
    from tidewheel.model.events import Event

    bucket, _, key = address.removeprefix("s3://").partition("/")
    if not (address.startswith("s3://") and bucket and key):
        raise BadInput(f"{address!r} is not like s3://BUCKET/KEY. For a file in the inbox, just put it there.")
    data = {"type": "file", "bucket": bucket, "key": key, **dict.fromkeys(("size", "etag", "version_id", "time"))}
    _send([Event(os.urandom(16).hex(), "file", key, data, origin=bucket)], stack, home, as_json)


@app.command()
def replay(
    payload: Annotated[Path, typer.Argument(metavar="FILE", help="A batch as Lambda delivers it.")],
    again: Annotated[bool, typer.Option("--again", help="Start runs even for records that were sent before.")] = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Send a batch from SQS, Kafka, RabbitMQ, Kinesis or DynamoDB Streams."""
    from msgspec.structs import replace

    from tidewheel.functions.payloads import events_in

    try:
        events = events_in(read_json(payload))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"{payload} is not a batch as Lambda delivers it: {type(error).__name__}: {error}.") from None
    _send([replace(each, id=os.urandom(16).hex()) for each in events] if again else events, stack, home, as_json)


def _send(events: list[Event], stack: str | None, home: Path | None, as_json: bool) -> None:
    from msgspec.structs import replace

    from tidewheel.engine.core import Engine
    from tidewheel.model import lineage

    engine, depth = Engine(reach(stack, home).ports), lineage.depth_in(os.environ.get(lineage.TRACE))
    heard = [(event, engine.accept(replace(event, depth=depth))) for event in events]
    if as_json:
        print_json([{"type": event.kind, "subject": event.subject, "dags": dag_ids} for event, dag_ids in heard])
    else:
        for event, dag_ids in heard:
            fate = f"stored for {', '.join(dag_ids)}" if dag_ids else "no DAG listens"
            say(f"{event.kind} {event.subject}: {fate}")
    if not any(dag_ids for _, dag_ids in heard):
        raise typer.Exit(1)
