"""Explaining why a file did not load: the user's file and line, and what to do."""

import re
import sys
import traceback
from pathlib import Path

from tidewheel.authoring import scope
from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.logs import summary
from tidewheel.authoring.masking import redact
from tidewheel.compat import hook
from tidewheel.errors import TidewheelError
from tidewheel.model.graph import Problem

_REMOVE = "Remove the import, or do without it."
_OTHER_RELEASE = "Use its successor, or pin a release of the provider that has it in requirements.txt."
_INSTEAD = {
    "hitl": "Wait with a sensor, or start the rest from a webhook.",
    "watcher": "Schedule the DAG with OnMessage or OnFile.",
    "deadline": "Give a task an sla, or use dagrun_timeout.",
}
"""By a word in the name of what Airflow has and we do not."""


def explain(error: BaseException, root: Path, file: str) -> Problem:
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 1))
    ours = [(str(Path(name).relative_to(root)), line) for name, line in places if is_users(name, root)]
    where, line = ours[-1] if ours else (file, None)
    message = redact(_message(error))
    if isinstance(error, ModuleNotFoundError) and error.name == root.name:
        message = f"There is no module {root.name!r} within {root.name}/. Name or upload the folder above it."
    if where != file:
        entry = next((f", line {at}" for name, at in reversed(ours) if name == file), "")
        message = f"While loading {file}{entry}: {message}"
    return Problem(where, line, message)


def is_users(filename: str, root: Path) -> bool:
    return filename.startswith(f"{root}/") and "/site-packages/" not in filename.removeprefix(str(root))


def _message(error: BaseException) -> str:
    match error:
        case SyntaxError():
            return f"{type(error).__name__}: {error.msg}. Correct this line."
        case SystemExit():
            return f"The file calls sys.exit({error.code!r}) while it loads. Remove the call, or move it into a task."
        case ModuleNotFoundError(name=str(module)):
            # Python names the first part that is missing, and a provider's name may have two.
            source = traceback.extract_tb(error.__traceback__)[-1:]
            whole = re.search(rf"{re.escape(module)}\.\w+", "".join(frame.line or "" for frame in source))
            return _missing_module(whole[0] if whole and module.startswith("airflow.providers.") else module)
        case ImportError(name=str(module)) if module in hook.table() and (name := re.search(r"'(\w+)'", str(error))):
            return _missing_name(module, name[1])
        case ImportError(name=str(module)) if module in sys.modules and (
            name := re.match(r"cannot import name '(\w+)'", str(error))
        ):
            remedy = _OTHER_RELEASE if module.startswith("airflow.providers.") else "Check the name, and the release."
            return f"{module} has no {name[1]}. {scope.suggestion(name[1], dir(sys.modules[module]), remedy, 0.85)}"
        case AirflowException() | TidewheelError() if str(error).endswith((".", "?")):
            return str(error)
        case NameError(name=str(name)):
            return f"The name {name!r} is not defined. Import it, or correct its spelling."
    text = summary(error)
    return (
        text
        if text.endswith((".", "?"))
        else f"{text}. This line runs whenever the file loads; correct it, or move it into a task."
    )


def _missing_module(module: str) -> str:
    parts = module.split(".")
    if parts[0] != "airflow":
        return f"There is no module {module!r}. Add its package to requirements.txt, or its file to the DAG folder."
    if len(parts) > 2 and parts[1] == "providers" and parts[2] != "standard":
        package = provider_package(module)
        # Old names are served under a provider that is not installed too, by modules that have no file.
        if getattr(sys.modules.get(package.removeprefix("apache-").replace("-", ".")), "__file__", None):
            return f"The installed {package} has no module {module!r}. {_OTHER_RELEASE}"
        return f"There is no module {module!r}. Add {package} to requirements.txt."
    return f"Tidewheel has no {module}. {_instead(module) or scope.suggestion(module, hook.table(), _REMOVE, 0.92)}"


def _instead(name: str) -> str | None:
    return next((text for word, text in _INSTEAD.items() if word in name.lower()), None)


def provider_package(module: str) -> str:
    parts = module.split(".")[2:]
    nested = parts[0] in ("apache", "atlassian", "cncf", "common", "dbt", "ibm", "microsoft")
    return "-".join(["apache-airflow-providers", *parts[: 1 + nested]])


def _missing_name(module: str, name: str) -> str:
    homes = [path for path, names in hook.table().items() if name in names]
    remedy = f"Import it from {homes[0]}." if homes else _instead(name) or _REMOVE
    return f"Tidewheel has no {name} in {module}. {scope.suggestion(name, hook.table()[module], remedy, cutoff=0.85)}"
