"""Running a Python function."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tidewheel.authoring import scope
from tidewheel.authoring.calling import determine_kwargs, finish
from tidewheel.authoring.context import Context
from tidewheel.authoring.masking import display
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.operators.branch import BranchMixIn, SkipMixin, result_after_skipping


class CallsPython(BaseOperator):
    """What the Python operators, sensor and decorators share: a function, and its arguments."""

    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        templates_exts: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(python_callable):
            scope.refuse(
                self.get_dag(),
                f"python_callable is {python_callable!r:.60}. Pass the function itself, without calling it.",
            )
        self.python_callable = python_callable
        self.op_args: Any = op_args or ()
        self.op_kwargs: Any = op_kwargs or {}
        self.templates_dict = templates_dict
        if templates_exts:
            self.template_ext = templates_exts

    def determine_kwargs(self, context: Context) -> Mapping[str, Any]:
        offered = context.copy()
        offered["templates_dict"] = self.templates_dict
        offered.update(self.op_kwargs)
        return determine_kwargs(self.python_callable, self.op_args, offered)

    def call(self, context: Context) -> Any:
        context["templates_dict"] = self.templates_dict
        return finish(self.python_callable(*self.op_args, **self.determine_kwargs(context)), context)


class PythonOperator(CallsPython):
    def __init__(self, *, show_return_value_in_logs: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.show_return_value_in_logs = show_return_value_in_logs

    def execute(self, context: Context) -> Any:
        context["templates_dict"] = self.templates_dict
        self.op_kwargs = self.determine_kwargs(context)
        result = finish(self.execute_callable(), context)
        if self.show_return_value_in_logs and result is not None:
            self.log.info("Returned: %s", display(result))
        return result

    def execute_callable(self) -> Any:
        return self.python_callable(*self.op_args, **self.op_kwargs)


class BranchPythonOperator(PythonOperator, BranchMixIn):
    """The function returns the ids of the tasks or groups to follow."""

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, super().execute(context))


class ShortCircuitOperator(PythonOperator, SkipMixin):
    """If the function's result is false, everything after it is skipped, except teardowns."""

    def __init__(self, *, ignore_downstream_trigger_rules: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def execute(self, context: Context) -> Any:
        condition = super().execute(context)
        if not condition:
            after = self.get_flat_relatives() if self.ignore_downstream_trigger_rules else self.downstream_list
            self.skip(tasks=[task for task in after if not task.is_teardown])
        return result_after_skipping(context, condition)
