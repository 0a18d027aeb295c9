"""Callbacks and notifiers. They run as a job of their own, so they also run for a task whose worker died."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from types import SimpleNamespace
from typing import Any, Self

from tidewheel.authoring.arguments import listed
from tidewheel.authoring.calling import finish
from tidewheel.authoring.context import Context, build_context, current
from tidewheel.authoring.dates import utcnow
from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.instances import RunningInstance, TaskInstance
from tidewheel.authoring.logs import LoggingMixin, log, print_error, summary
from tidewheel.authoring.masking import redact
from tidewheel.authoring.runs import DagRun
from tidewheel.authoring.templates import Renderer
from tidewheel.model.jobs import Callback, Job, Outcome
from tidewheel.model.states import TaskState
from tidewheel.model.views import TaskView

_STATES = {
    "success": TaskState.SUCCESS,
    "failure": TaskState.FAILED,
    "retry": TaskState.UP_FOR_RETRY,
    "skipped": TaskState.SKIPPED,
}
_MESSAGE_LENGTH = 8000


class BaseNotifier(LoggingMixin):
    """A callback with templates. Name them in `template_fields`, and define `notify`."""

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    is_as_written: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        made.is_as_written = not current
        return made

    def notify(self, context: Context) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define notify(self, context).")

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        Renderer(self, context["dag"], context, jinja_env).render_fields(self, self.template_fields)

    def get_template_env(self, dag: Any = None) -> Any:
        return dag and dag.get_template_env()

    def _do_render_template_fields(self, parent: Any, fields: Any, context: Context, env: Any, _: object) -> None:
        Renderer(self, context["dag"], context, env).render_fields(parent, fields)

    def __call__(self, *args: Any) -> None:
        names = ("dag", "task_list", "blocking_task_list", "slas", "blocking_tis")
        context = args[0].copy() if len(args) == 1 else Context(dict(zip(names, args, strict=True)))
        context.update({name: getattr(self, name) for name in self.template_fields})
        # One notifier may serve many tasks, and rendering replaces its templates.
        notifier = copy(self)
        notifier.render_template_fields(context)
        notifier.notify(context)


def pack_exception(error: BaseException) -> bytes:
    try:
        message = redact(str(error))[:_MESSAGE_LENGTH]
    except Exception:
        message = ""
    classes = [[cls.__module__, cls.__name__] for cls in type(error).__mro__]
    return json.dumps({"classes": classes, "message": message}).encode()


def unpack_exception(callback: Callback) -> BaseException:
    """A stand-in with the original's name, class and message. No constructor is called, and nothing is imported."""
    if not callback.exception:
        return AirflowException(callback.error or "The task ended without reporting why.")
    found = json.loads(callback.exception)
    classes = (getattr(sys.modules.get(module), name, None) for module, name in found["classes"])
    base = next((cls for cls in classes if isinstance(cls, type) and issubclass(cls, BaseException)), Exception)
    members = {"__str__": lambda _: found["message"], "__module__": found["classes"][0][0]}
    try:
        stand_in: type[BaseException] = type(found["classes"][0][1], (base,), members)
        error = stand_in.__new__(stand_in)
    except TypeError:
        error = Exception()
    error.args = (found["message"],)
    return error


def run_callback(job: Job, callback: Callback, run: DagRun) -> Outcome:
    if callback.name == "sla_miss":
        return call_each(listed(run.dag.sla_miss_callback), *_sla_arguments(run, callback.late_tasks))
    if job.task_id is None:
        functions = listed(getattr(run.dag, f"on_{callback.name}_callback"))
        context = _dag_context(run, callback)
    else:
        functions = run.dag.get_task(job.task_id).callbacks_on(callback.name)
        context = _task_context(job, run, callback)
    current.append(context)
    try:
        outcome = call_each(functions, context)
    finally:
        current.pop()
    if job.task_id is not None and context["ti"].pushed != job.xcoms:
        # Refused only now, so that the rest of the callback, which often sends an alert, has still run.
        error = "An XCom that a callback pushes is not kept, as its task has ended. Push it from the task."
        log.error(error)
        return Outcome("failed", outcome.error or error)
    return outcome


def call_each(functions: Sequence[Callable[..., Any]], *args: Any) -> Outcome:
    """One that fails does not stop the rest."""
    failure = None
    for function in functions:
        try:
            finish(function(*args), args[0])
        except Exception as error:
            name = getattr(function, "__name__", type(function).__name__)
            log.error("The callback %s failed.", name)
            print_error(error)
            failure = failure or f"{name}: {summary(error)}"
    return Outcome("failed" if failure else "success", failure)


def _task_context(job: Job, run: DagRun, callback: Callback) -> Context:
    task_id, state = job.task_id or "", _STATES[callback.name]
    stored = run.get_task_instance(task_id, map_index=job.map_index)
    times = (stored.start_date, stored.end_date or job.now) if stored else (None, None)
    ti = RunningInstance(job, run, TaskView(task_id, job.map_index, state, job.try_number, job.max_tries, *times))
    context = ti.context = build_context(run, ti)
    if callback.name in ("failure", "retry"):
        context["exception"] = unpack_exception(callback)
    # If rendering is what failed the task, it fails again here, and the callback must run all the same.
    with suppress(Exception):
        ti.task.prepare_to_run(context)
    return context


def _dag_context(run: DagRun, callback: Callback) -> Context:
    instances = run.get_task_instances()
    telling = [ti for ti in instances if ti.state is TaskState.FAILED] or instances
    context = build_context(run, telling[-1] if telling else None)
    timed_out = "tim" in (run.view.reason or "") and "out" in (run.view.reason or "")
    context["reason"] = "success" if callback.name == "success" else "timed_out" if timed_out else "task_failure"
    return context


def _sla_arguments(run: DagRun, late: Sequence[str]) -> tuple[Any, ...]:
    date = run.logical_date
    slas = [SimpleNamespace(dag_id=run.dag_id, task_id=name, execution_date=date, timestamp=utcnow()) for name in late]
    needed = run.dag.get_task(late[0]).reachable_from(late, upstream=True) if late else set()
    blocking = [ti for ti in run.get_task_instances() if ti.task_id in needed and ti.state is not TaskState.SUCCESS]

    def lines(things: Sequence[TaskInstance | SimpleNamespace]) -> str:
        return "\n".join(f"{each.task_id} on {date.isoformat() if date else run.run_id}" for each in things)

    return run.dag, lines(slas), lines(blocking), slas, blocking
