"""The files that Airflow's `export` commands write and its `import` commands read: JSON, YAML and .env."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidewheel.cli.common import complain, counted, print_json, say
from tidewheel.errors import BadInput

if TYPE_CHECKING:
    from tidewheel.service.secrets import Imported

InFile = Annotated[Path, typer.Argument(metavar="FILE", help=".json, .yaml or .env; or - for JSON on standard input.")]
OutFile = Annotated[Path, typer.Argument(metavar="FILE", help=".json or .yaml; or - for JSON on standard output.")]
Reveal = Annotated[bool, typer.Option("--reveal", help="Show secrets too.")]

_YAML = (".yaml", ".yml")
_ENV_VALUE = re.compile(r"""(?:(['"])(?P<quoted>.*?)\1|(?P<json>[{\[].*[}\]])|(?P<bare>.*?))(?:\s+#.*)?""")


def read_text(file: Path) -> str:
    try:
        data = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
        # PowerShell's `>` writes UTF-16.
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise BadInput(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def or_input(text: str | None) -> str | None:
    """A lone dash stands for standard input, which keeps a secret out of the shell's history."""
    return read_text(Path("-")).removesuffix("\n").removesuffix("\r") if text == "-" else text


def read_entries(file: Path) -> dict[str, Any]:
    """No message quotes the file, since it holds secrets."""
    text, name = read_text(file), file.name.lower()
    parse = _from_yaml if name.endswith(_YAML) else _from_env if name.endswith(".env") else _from_json
    try:
        entries = parse(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"Cannot import {file}: {error}.") from None
    if not isinstance(entries, dict):
        raise BadInput(f"{file} must map names to values, as a file from Airflow's `export` commands does.")
    return entries


def _once_each(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"{name!r} is given {count} times")
    return dict(pairs)


def _from_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_once_each)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON at line {error.lineno} ({error.msg.lower()})") from None


def _from_yaml(text: str) -> Any:
    import yaml

    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            return None
        # Names are taken as they are written, or `on` would become True.
        return _once_each([(str(name.value), loader.construct_document(value)) for name, value in root.value])
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"it is not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None


def _from_env(text: str) -> dict[str, str]:
    pairs = []
    for number, line in enumerate(map(str.strip, io.StringIO(text, newline=None)), 1):
        if line and not line.startswith("#"):
            name, equals, value = map(str.strip, line.removeprefix("export ").partition("="))
            if not (name and equals):
                raise ValueError(f"line {number} is not NAME=VALUE")
            parts = _ENV_VALUE.fullmatch(value)
            assert parts
            pairs.append((name, parts["quoted"] or parts["json"] or parts["bare"] or ""))
    return _once_each(pairs)


def report_import(report: Imported, noun: str, as_json: bool) -> None:
    if as_json:
        print_json(report)
    else:
        say(f"Imported {counted(len(report.stored), noun)}.")
        if report.skipped:
            say(f"Left as they were, since they exist already: {', '.join(report.skipped)}.", "yellow")
        for reason in report.refused.values():
            complain(reason)
    raise typer.Exit(2 if report.refused else 0)


def write_entries(file: Path, entries: Mapping[str, Any], noun: str, reveal: bool, as_json: bool) -> None:
    if str(file) == "-":
        if not reveal:
            raise BadInput("An export holds secrets. Name a file, or pass --reveal to print them.")
        return print_json(entries)
    if file.suffix.lower() in _YAML:
        import yaml

        text = yaml.safe_dump(entries)
    elif file.suffix.lower() == ".json":
        text = json.dumps(entries, indent=2) + "\n"
    else:
        raise BadInput(f"Name a file that ends in .json or .yaml, not {file}.")
    try:
        with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
            os.fchmod(out.fileno(), 0o600)
            out.write(text)
    except OSError as error:
        raise BadInput(f"Cannot write {file}: {error.strerror}.") from None
    if as_json:
        return print_json({"file": str(file), "exported": list(entries)})
    return say(f"Wrote {counted(len(entries), noun)} to {file}, which only you can read.")
