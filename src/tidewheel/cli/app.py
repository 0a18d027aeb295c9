"""Puts the commands together, and turns errors into a sentence and an exit status."""

from __future__ import annotations

import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from tidewheel.errors import BadInput, TidewheelError

# Each command is "module:name" in this package, where the name is a function or a Typer of subcommands.
_SECTIONS = {
    "Write DAGs": {
        "init": ("init:init", "Start a project"),
        "run": ("run:run", "Run a DAG once on this machine"),
        "check": ("check:check", "Load DAG files and say what is wrong"),
        "dev": ("dev:dev", "Schedule and run a folder on this machine"),
        "plan": ("plan:plan", "List the runs that an upload would find due"),
        "cron": ("cron:cron", "Explain a cron expression"),
    },
    "Ship them": {
        "deploy": ("stacks:deploy", "Create or update a stack in your AWS account"),
        "push": ("releases:push", "Check a DAG folder and make it live"),
        "rollback": ("releases:rollback", "Undo the last upload"),
        "emulate": ("stacks:emulate", "Run the stack on an AWS emulator"),
        "destroy": ("stacks:destroy", "Delete a stack"),
    },
    "Operate": {
        "ui": ("ui:ui", "Open the web console"),
        "trigger": ("runs:trigger", "Start a run"),
        "watch": ("runs:watch", "Show a run until it ends"),
        "why": ("runs:why", "Say what a DAG, run or task is waiting for"),
        "logs": ("logs:logs", "Print or follow a task's log"),
        "clear": ("controls:clear", "Run tasks again"),
        "mark": ("controls:mark", "Settle tasks as success, failed or skipped"),
        "cancel": ("controls:cancel", "Stop a run"),
        "doctor": ("doctor:doctor", "Check a deployment's health"),
        "cost": ("cost:cost", "Estimate the month's bill"),
        "backfill": ("backfill:backfill", "Run a DAG for past dates"),
    },
    "Manage": {
        "dags": ("dags:app", "List, show, pause and unpause DAGs"),
        "tasks": ("tasks:app", "Test, render, list and clear tasks"),
        "backfills": ("backfill:app", "List, follow and cancel backfills"),
        "variables": ("variables:app", "Set, import and export Variables"),
        "connections": ("connections:app", "Add, import and export Connections"),
        "events": ("events:app", "Send DAGs the events that they listen for"),
        "webhooks": ("webhooks:app", "Switch webhooks on and off"),
        "dlq": ("dlq:app", "See and redrive messages that kept failing"),
        "pools": ("pools:app", "Limit how many tasks use something at once"),
    },
}


class _Commands(UserDict[str, Any]):
    """Imports and builds a command only when it is asked for, since building them all takes longer than most run."""

    def __getitem__(self, name: str) -> Any:
        module, _, attribute = self.data[name].partition(":")
        found = getattr(import_module(f"tidewheel.cli.{module}"), attribute)
        holder = typer.Typer(rich_markup_mode=None)
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=name)
        else:
            holder.command(name)(found)
        return typer.main.get_group(holder).commands[name]


class _Menu(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands({name: at for rows in _SECTIONS.values() for name, (at, _) in rows.items()})

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, rows in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in rows.items()])


app = typer.Typer(
    name="tidewheel",
    cls=_Menu,
    help="Runs Airflow DAG files on AWS Lambda, and on your laptop.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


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
        from tidewheel.cli.common import complain

        complain(str(error))
        sys.exit(2 if isinstance(error, BadInput) else 1)
    except UnicodeEncodeError as error:
        from tidewheel.cli.common import complain

        complain(f"The input holds {error.object[error.start]!a}, which is not valid text. Give it as UTF-8.")
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
