"""Runs the CDK's command line on our app, from any folder. A cdk.json in that folder supplies context."""

import importlib.util
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tidewheel.errors import BadInput
from tidewheel.infra import tools
from tidewheel.infra.options import Options, stack_name

_QUIET = {"CDK_DISABLE_CLI_TELEMETRY": "true", "CDK_DISABLE_VERSION_CHECK": "1"}


def require() -> None:
    """Say what is missing before anything slow begins."""
    tools.require_node()
    if importlib.util.find_spec("aws_cdk") is None:
        raise BadInput("Deploying needs aws-cdk-lib. Install Tidewheel with its `deploy` extra, as in `.[deploy]`.")


def resolve(stack: str | None, context: Mapping[str, str]) -> str:
    """The name of the stack that is meant. Refuses at once what the app would only after the CDK has started."""
    project = Path("cdk.json")
    try:
        saved = json.loads(project.read_bytes()).get("context", {}) if project.exists() else {}
    except ValueError as error:
        raise BadInput(f"{project.absolute()} is not valid JSON: {error}.") from error
    Options.from_context({**saved, **context})
    return stack_name(stack or saved.get("stack"))


@dataclass(frozen=True)
class Cdk:
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    attended: bool = False
    """Whether the CDK shows its progress and may ask. Otherwise its output is shown only if it fails."""

    def bootstrap(self, account: str, region: str) -> None:
        # Run where there is no cdk.json, or the CDK would synthesise that app only to ignore it.
        with tempfile.TemporaryDirectory() as nowhere:
            self.run("bootstrap", f"aws://{account}/{region}", folder=Path(nowhere))

    def deploy(self, stack: str, context: Mapping[str, str], *, ask: bool = False) -> dict[str, str]:
        """Create or update the stack, and return its outputs."""
        with tempfile.TemporaryDirectory() as scratch:
            outputs = Path(scratch, "outputs.json")
            approval = "broadening" if ask else "never"
            app = _app(stack, context, scratch)
            self.run("deploy", *app, "--require-approval", approval, "--outputs-file", str(outputs))
            return dict(json.loads(outputs.read_text())[stack])

    def run(self, *arguments: str, folder: Path | None = None) -> None:
        require()
        done = subprocess.run(
            [tools.cdk(), *arguments, "--no-notices"],
            cwd=folder,
            env={**self.environment, **_QUIET},
            text=True,
            stdin=None if self.attended else subprocess.DEVNULL,
            # Standard output is kept for our own results.
            stdout=sys.__stderr__ if self.attended else subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if done.returncode:
            ending = "\n".join((done.stdout or "").splitlines()[-30:])
            raise tools.ToolFailed(f"`cdk {arguments[0]}` failed.\n{ending}".strip())


def _app(stack: str, context: Mapping[str, str], scratch: str) -> list[str]:
    command = shlex.join([sys.executable, "-P", "-m", "tidewheel.infra.app"])
    settings = [f"--context={name}={value}" for name, value in {**context, "stack": stack}.items()]
    return ["--app", command, "--output", str(Path(scratch, "cdk.out")), *settings]
