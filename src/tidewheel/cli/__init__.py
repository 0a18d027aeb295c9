"""The command line. Commands import what they need when they run, so that `--help` stays quick."""

import atexit
import gc
import io
import sys

_LOAD_DAGS = ("run", "check", "plan")


def main() -> None:
    # Imports leave little garbage, and looking for it takes a tenth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # Python would look once more on its way out.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a locale that lacks a character of a task's output.
    if sys.argv[1:2] and sys.argv[1] in _LOAD_DAGS:
        from tidewheel.runner.seeds import sow

        sow()
    from tidewheel.cli.app import run

    run()
