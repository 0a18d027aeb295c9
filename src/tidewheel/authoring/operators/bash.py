"""Running a shell command."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from tidewheel.authoring.context import Context, context_to_airflow_vars
from tidewheel.authoring.exceptions import AirflowException, AirflowSkipException
from tidewheel.authoring.operator import BaseOperator

_LONGEST_ARGUMENT = 100_000
"""Linux refuses an argument of 128 KB, so a longer command goes through a file."""
_LONGEST_LINE = 16 * 1024 * 1024


def run_command(command: str, env: dict[str, str], cwd: str | None, encoding: str) -> tuple[int, str]:
    """Copy the command's output to ours, and return its exit status and last line."""
    with ExitStack() as stack:
        # The working folder of a task is fresh already, unless the task itself has written there.
        if cwd is None and os.listdir():
            cwd = stack.enter_context(tempfile.TemporaryDirectory())
        arguments = ["-c", command]
        if len(command.encode()) > _LONGEST_ARGUMENT:
            script = stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".sh", encoding="utf-8"))
            script.write(command + "\n")
            script.flush()
            arguments = [script.name]
        process = stack.enter_context(
            subprocess.Popen(
                [shutil.which("bash") or "bash", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env=env,
            )
        )
        assert process.stdout is not None
        last = ""
        try:
            for lines in _whole_lines(process.stdout.fileno()):
                last = lines.decode(encoding, errors="backslashreplace").removesuffix("\n")
                sys.stdout.write(last + "\n")
                sys.stdout.flush()
            return process.wait(), last.rpartition("\n")[2].rstrip()
        except BaseException:
            _stop(process)
            raise


def _whole_lines(pipe: int) -> Iterator[bytearray]:
    """As many at a time as have come, since copying a long log line by line takes longer than writing it."""
    pending = bytearray()
    while chunk := os.read(pipe, 65536):
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline or len(pending) > _LONGEST_LINE:
            yield pending + lines + newline
            pending.clear()
        pending += rest
    if pending:
        yield pending


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Give the shell a moment for its traps. The runner ends whatever else is left in the task's process group."""
    process.send_signal(signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.5)
    process.kill()


class BashOperator(BaseOperator):
    """The command's last line of output is the task's result."""

    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    template_ext: Sequence[str] = (".sh", ".bash")

    def __init__(
        self,
        *,
        bash_command: Any,
        env: dict[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        skip_exit_code: int | None = None,
        cwd: str | None = None,
        output_processor: Callable[[str], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        codes = skip_on_exit_code if skip_exit_code is None else skip_exit_code
        self.skip_on_exit_code = codes if isinstance(codes, Container) else [] if codes is None else [codes]
        self.cwd = cwd
        self.output_processor = output_processor

    def get_env(self, context: Context) -> dict[str, str]:
        inherited = os.environ if self.env is None or self.append_env else {}
        own = {name: value if isinstance(value, str) else str(value) for name, value in (self.env or {}).items()}
        return {**inherited, **own, **context_to_airflow_vars(context, in_env_var_format=True)}

    def execute(self, context: Context) -> Any:
        if not isinstance(self.bash_command, str):
            raise AirflowException(f"bash_command is {self.bash_command!r:.60}. Make it text.")
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise AirflowException(f"The cwd {self.cwd} is not a folder. Create it first, or leave cwd out.")
        self.log.info("Running: %s", self.bash_command)
        status, last_line = run_command(self.bash_command, self.get_env(context), self.cwd, self.output_encoding)
        if status in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command exited with status {status}.")
        if status:
            ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            raise AirflowException(f"The command {ending}" + (f": {last_line}" if last_line else "."))
        return self.output_processor(last_line) if self.output_processor else last_line
