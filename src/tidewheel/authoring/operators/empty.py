"""A task that only holds a place in the graph."""

from tidewheel.authoring.context import Context
from tidewheel.authoring.operator import BaseOperator


class EmptyOperator(BaseOperator):
    def execute(self, context: Context) -> None:
        """Nothing."""


def does_nothing(task: BaseOperator) -> bool:
    """Whether the task can succeed without a process."""
    cls = getattr(task, "operator_class", type(task))
    inherited = all(
        getattr(cls, name) is getattr(EmptyOperator, name) for name in ("execute", "pre_execute", "post_execute")
    )
    return inherited and not (
        task.pre_execute_hooks or task.post_execute_hooks or task.outlets or task.callbacks_on("execute")
    )
