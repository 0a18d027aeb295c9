"""Running a function in another Python: a virtual environment that uv makes for it, or one that exists."""

import ast
import inspect
import os
import pickle
import shlex
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Container, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from tidewheel.authoring import scope
from tidewheel.authoring.arguments import listed
from tidewheel.authoring.calling import determine_kwargs
from tidewheel.authoring.context import HISTORY, Context
from tidewheel.authoring.decorators import DecoratedOperator
from tidewheel.authoring.exceptions import AirflowException, AirflowSkipException
from tidewheel.authoring.operators import virtualenv_vault
from tidewheel.authoring.operators.bash import run_command
from tidewheel.authoring.operators.python import BranchPythonOperator, PythonOperator

_SCRIPT = Path(__file__).with_name("virtualenv_script.txt")
_OURS = ("task", "setup", "teardown")
_AIRFLOW = ("apache-airflow", "apache-airflow-core", "apache-airflow-task-sdk", "apache-airflow-providers-standard")


def is_venv_installed() -> bool:
    return True


class _InOtherPython(PythonOperator):
    """Only the function's source goes along, so it must do its own imports."""

    def __init__(
        self,
        *,
        serializer: str | None = None,
        use_dill: bool = False,
        string_args: Iterable[str] | None = None,
        expect_airflow: bool = True,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: dict[str, str] | None = None,
        inherit_env: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        self.string_args, self.expect_airflow = list(string_args or ()), expect_airflow
        self.skip_on_exit_code = [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or ()
        self.env_vars, self.inherit_env = env_vars or {}, inherit_env
        if not inspect.isfunction(self.python_callable) or self.python_callable.__name__ == "<lambda>":
            scope.refuse(self.get_dag(), f"{self.operator_name} needs the function's source. Define it with def.")
        if self.serializer not in ("pickle", "cloudpickle", "dill"):
            scope.refuse(self.get_dag(), f"There is no serializer {serializer!r}. Use pickle, cloudpickle or dill.")

    def interpreter(self, folder: Path) -> str:
        raise NotImplementedError

    def has_pendulum(self) -> bool:
        raise NotImplementedError

    def determine_kwargs(self, context: Context) -> dict[str, Any]:
        """The parts of the context that mean something in another process."""
        plain = ("params", "run_id", "task_instance_key_str", "test_mode", "map_index_template")
        asked = inspect.signature(self.python_callable).parameters
        names = [name for name in context if name in plain or {"ds", "ts"} & {*name.split("_")}]
        if self.has_pendulum():
            dated = (name for name in context if name.endswith(("_date", "_start", "_end", "_success")))
            names += [name for name in dated if name in asked or name not in HISTORY]
        offered = {name: context[name] for name in names} | {"templates_dict": self.templates_dict}
        return determine_kwargs(self.python_callable, self.op_args, offered | dict(self.op_kwargs))

    def execute_callable(self) -> Any:
        # What cloudpickle and dill write of plain values, pickle reads; so only the other side has to have them.
        try:
            serializer = import_module(self.serializer)
        except ImportError:
            serializer = pickle
        function = inspect.unwrap(self.python_callable)
        with tempfile.TemporaryDirectory(prefix="") as scratch, virtualenv_vault.offer(scratch):
            folder = Path(scratch)
            call = (_source(function), function.__code__.co_filename, function.__name__, self.string_args)
            (folder / "call").write_bytes(pickle.dumps(call, 4))
            (folder / "arguments").write_bytes(serializer.dumps((list(self.op_args), self.op_kwargs), 4))
            command = shlex.join([self.interpreter(folder), "-u", "-c", _SCRIPT.read_text(), scratch, self.serializer])
            inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
            status, last_line = run_command(
                command, (inherited if self.inherit_env else {}) | self.env_vars, None, "utf-8"
            )
            if status in self.skip_on_exit_code:
                raise AirflowSkipException(f"The function exited with status {status}.")
            if status:
                raise AirflowException(f"The function exited with status {status}: {last_line}")
            try:
                return serializer.loads((folder / "result").read_bytes()) if (folder / "result").exists() else None
            except ImportError as error:
                raise AirflowException(
                    f"The result needs {error.name}, which only the other Python has. Return plain values."
                ) from None


def _source(function: Any) -> str:
    """The definition without our decorators, on the lines that it has in its file."""
    lines, first = inspect.getsourcelines(function)
    # Dedenting would change the strings in it, so an indented definition gets a block to stand in.
    nested = lines[0] != textwrap.dedent(lines[0])
    opening = "\n" * max(first - 1 - nested, 0) + "if 1:\n" * nested
    text = (opening + "".join(lines)).split("\n")
    definition = next(
        n for n in ast.walk(ast.parse("\n".join(text))) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    for decorator in definition.decorator_list:
        if set(_OURS) & set(ast.unparse(decorator).partition("(")[0].split(".")):
            for number in range(decorator.lineno - 1, decorator.end_lineno or 0):
                text[number] = ""
    return "\n".join(text)


class PythonVirtualenvOperator(_InOtherPython):
    template_fields: Sequence[str] = (*PythonOperator.template_fields, "requirements", "index_urls", "env_vars")
    template_ext: Sequence[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: Iterable[str] | str | None = None,
        python_version: str | None = None,
        system_site_packages: bool = True,
        pip_install_options: list[str] | None = None,
        index_urls: Iterable[str] | str | None = None,
        venv_cache_path: object = None,
        **kwargs: Any,
    ) -> None:
        """`venv_cache_path` is not needed: uv links an environment together from its own cache."""
        super().__init__(**kwargs)
        self.requirements, self.python_version = listed(requirements), python_version
        self.system_site_packages, self.pip_install_options = system_site_packages, pip_install_options or []
        self.index_urls = None if index_urls is None else listed(index_urls)

    @property
    def _borrows(self) -> bool:
        ours = f"{sys.version_info.major}.{sys.version_info.minor}."
        wanted = f"{self.python_version}." if self.python_version else ours
        return self.system_site_packages and (ours.startswith(wanted) or wanted.startswith(ours))

    def has_pendulum(self) -> bool:
        return self._borrows or any("pendulum" in line for line in self.requirements)

    def interpreter(self, folder: Path) -> str:
        venv, lines = folder / "venv", list(self.requirements)
        run_uv("venv", "--quiet", "--no-project", "--python", str(self.python_version or sys.executable), str(venv))
        python = str(venv / "bin" / "python")
        if self.serializer != "pickle":
            lines.append(self.serializer)
        if lines:
            (folder / "requirements.txt").write_text("\n".join(lines), encoding="utf-8")
            options = [part for option in self.pip_install_options for part in shlex.split(option)]
            if self.index_urls is not None:
                flags = ["--index-url", *["--extra-index-url"] * len(self.index_urls)]
                options += [f"{flag}={url}" for flag, url in zip(flags, self.index_urls, strict=False)] or [
                    "--no-index"
                ]
            if self._borrows:
                (folder / "excluded.txt").write_text(
                    "".join(f"{name} ; sys_platform == 'never'\n" for name in _AIRFLOW)
                )
                options += ["--override", str(folder / "excluded.txt")]
            run_uv("pip", "install", "--python", python, "--requirements", str(folder / "requirements.txt"), *options)
        if self._borrows:
            (packages,) = venv.glob("lib/*/site-packages")
            path = [entry for entry in sys.path if entry]
            (packages / "_tidewheel.pth").write_text(f"import sys; sys.path += {path!a}\n")
        return python


def run_uv(*arguments: str) -> None:
    import uv

    env = os.environ | {"NO_COLOR": "1", "UV_NO_WRAP": "1"}
    if "AWS_LAMBDA_FUNCTION_NAME" in env:
        # Lambda has no home folder. These outlast the task, for the next one on the same worker.
        env = {"UV_CACHE_DIR": "/tmp/tidewheel-uv/cache", "UV_PYTHON_INSTALL_DIR": "/tmp/tidewheel-uv/python"} | env
    status, last_line = run_command(shlex.join([uv.find_uv_bin(), *arguments]), env, None, "utf-8")
    if status:
        raise AirflowException(f"uv could not prepare the environment; the log has its reasons. {last_line.strip()}")


class ExternalPythonOperator(_InOtherPython):
    template_fields: Sequence[str] = (*PythonOperator.template_fields, "python", "env_vars")

    def __init__(self, *, python: str, expect_pendulum: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.python, self.expect_pendulum = python, expect_pendulum

    def has_pendulum(self) -> bool:
        return self.expect_pendulum or self.python == sys.executable

    def interpreter(self, folder: Path) -> str:
        if (python := shutil.which(self.python)) is None:
            raise AirflowException(f"There is no Python at {self.python}. Correct the path, or use @task.virtualenv.")
        return python


class BranchPythonVirtualenvOperator(PythonVirtualenvOperator, BranchPythonOperator): ...


class BranchExternalPythonOperator(ExternalPythonOperator, BranchPythonOperator): ...


class _VirtualenvDecorated(PythonVirtualenvOperator, DecoratedOperator):
    custom_operator_name = "@task.virtualenv"


class _ExternalDecorated(ExternalPythonOperator, DecoratedOperator):
    custom_operator_name = "@task.external_python"


class _BranchVirtualenvDecorated(BranchPythonVirtualenvOperator, DecoratedOperator):
    custom_operator_name = "@task.branch_virtualenv"


class _BranchExternalDecorated(BranchExternalPythonOperator, DecoratedOperator):
    custom_operator_name = "@task.branch_external_python"
