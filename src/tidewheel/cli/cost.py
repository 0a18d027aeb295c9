"""`tidewheel cost`: what a month will cost."""

from typing import Annotated

import typer

from tidewheel.cli.common import AsJson, console, counted, print_json, say, table
from tidewheel.cli.target import HomePath, Stack, reach


def cost(
    count: Annotated[int, typer.Option("-n", min=0, help="How many of the dearest DAGs to list.")] = 10,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Estimate a month's AWS bill. Under `tidewheel dev`, it is what these DAGs would cost on the default stack."""
    from tidewheel.engine.world import World
    from tidewheel.service.cost import Shape, estimate
    from tidewheel.state.deployment import Deployment
    from tidewheel.state.health import Parts

    target, shape = reach(stack, home), Shape()
    if isinstance(target, Deployment):
        parts = Parts(target)
        queues = sum(":sqs:" in mapping.get("EventSourceArn", "") for mapping in parts.mappings)
        shape = Shape(parts.worker_memory(), queues, len(parts.ids("CloudWatch::Alarm")), parts.table_bytes())
    found = estimate(World(target.ports), shape)
    if as_json:
        return print_json(found)

    listing = table("", "Runs a month", "A month", "")
    listing.columns[1].justify = listing.columns[2].justify = "right"
    listing.add_row("The idle stack", "", _dollars(found.idle))
    for dag in found.dags[:count]:
        remark = "no runs yet, so a second a task is assumed" if dag.basis == "assumed" else ""
        listing.add_row(dag.dag_id, f"{dag.runs:,.0f}", _dollars(dag.dollars), remark)
    if rest := found.dags[count:]:
        runs, dollars = sum(dag.runs for dag in rest), sum(dag.dollars for dag in rest)
        listing.add_row(counted(len(rest), "other DAG"), f"{runs:,.0f}", _dollars(dollars))
    console().print(listing)
    say(f"\nAbout {_dollars(found.total)} a month, or {_dollars(found.with_free_tier)} within the free tier.", "bold")
    say(", ".join(f"{name} {_dollars(amount)}" for name, amount in found.services.items() if amount))
    return say("From us-east-1 list prices. It leaves out S3, containers, NAT and whatever your tasks call.", "dim")


def _dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"
