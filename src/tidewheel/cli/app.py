"""Puts the commands together, and turns errors into a sentence and an exit status."""

import os
import sys

import typer

from tidewheel.cli import backfill, check, cron, dags, dev, logs, plan, pools, stacks
from tidewheel.cli import run as run_once
from tidewheel.cli.common import complain
from tidewheel.errors import BadInput, TidewheelError

app = typer.Typer(
    name="tidewheel",
    help="Runs Airflow DAG files on AWS Lambda, and on your laptop.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run_once.run,
    check.check,
    dev.dev,
    plan.plan,
    cron.cron,
    backfill.backfill,
    logs.logs,
    stacks.emulate,
    stacks.deploy,
    stacks.destroy,
):
    app.command()(command)
app.add_typer(dags.app, name="dags")
app.add_typer(pools.app, name="pools")
app.add_typer(backfill.app, name="backfills")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tidewheel"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    pass


def run() -> None:
    try:
        app(prog_name="tidewheel")
    except TidewheelError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, BadInput) else 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
