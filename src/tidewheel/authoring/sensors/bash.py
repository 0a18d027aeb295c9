"""A sensor that asks a shell command."""

import os
from collections.abc import Sequence
from typing import Any

from tidewheel.authoring.context import Context
from tidewheel.authoring.exceptions import AirflowFailException
from tidewheel.authoring.operators.bash import run_command
from tidewheel.authoring.sensors.base import BaseSensorOperator


class BashSensor(BaseSensorOperator):
    """Waits for exit status 0. With `retry_exit_code`, any status but that one fails the task."""

    template_fields: Sequence[str] = ("bash_command", "env")

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command, self.env = bash_command, env
        self.output_encoding, self.retry_exit_code = output_encoding, retry_exit_code

    def poke(self, context: Context) -> bool:
        self.log.info("Running: %s", self.bash_command)
        env = {name: str(value) for name, value in (os.environ if self.env is None else self.env).items()}
        status, _ = run_command(self.bash_command, env, None, self.output_encoding)
        if status and self.retry_exit_code not in (None, status):
            raise AirflowFailException(f"The command exited with status {status}.")
        return status == 0
