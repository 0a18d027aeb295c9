"""The exceptions that DAG files raise and catch, under Airflow's names."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from tidewheel.model.jobs import Suspension


class AirflowException(Exception):
    """Fails the try; the task is retried if it has retries left."""


class AirflowFailException(AirflowException):
    """Fails the task without a retry."""


class AirflowSkipException(AirflowException):
    """Ends the task as skipped."""


class AirflowSensorTimeout(AirflowException):
    """A sensor's `timeout` has passed. The task is not retried."""


class AirflowRescheduleException(AirflowException):
    """Runs the same try again at a later time."""

    def __init__(self, reschedule_date: datetime) -> None:
        super().__init__()
        self.reschedule_date = reschedule_date


class AirflowTaskTimeout(BaseException):
    """`execution_timeout` has passed. Not an Exception, so that `except Exception` cannot swallow it."""


class AirflowTaskTerminated(BaseException):
    """The task was told to stop."""


class Suspend(BaseException):
    """Ends the job but not the try, which goes on in a later job."""

    def __init__(self, suspension: Suspension) -> None:
        self.suspension = suspension


class TaskDeferred(BaseException):
    """Hands the task's wait to a trigger. `method_name` is called with the trigger's event."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        self.trigger, self.method_name, self.kwargs, self.timeout = trigger, method_name, kwargs, timeout


class TaskDeferralError(AirflowException): ...


class TaskDeferralTimeout(AirflowException): ...


class AirflowBadRequest(AirflowException): ...


class AirflowNotFoundException(AirflowException): ...


class AirflowConfigException(AirflowException): ...


class AirflowOptionalProviderFeatureException(AirflowException): ...


class AirflowClusterPolicyViolation(AirflowException): ...


class AirflowClusterPolicySkipDag(AirflowException): ...


class AirflowClusterPolicyError(AirflowException): ...


class AirflowRuntimeError(AirflowException): ...


class PoolNotFound(AirflowNotFoundException): ...


class TaskInstanceNotFound(AirflowNotFoundException): ...


class DagNotFound(AirflowNotFoundException): ...


class DagRunNotFound(AirflowNotFoundException): ...


class DagRunAlreadyExists(AirflowBadRequest): ...


class TaskNotFound(AirflowNotFoundException): ...


class XComNotFound(AirflowException): ...


class ParamValidationError(AirflowException, ValueError): ...


class VariableNotFound(AirflowNotFoundException, KeyError):
    def __str__(self) -> str:
        # KeyError would put the sentence in quotes.
        return str(self.args[0])


class DefinitionError(AirflowException, ValueError, TypeError):
    """A DAG cannot be built as it is written. The message ends with the remedy."""


class DuplicateTaskIdFound(DefinitionError): ...


class AirflowDagCycleException(DefinitionError):
    def __init__(self, message: str, path: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.path = path


class AirflowTimetableInvalid(DefinitionError): ...


class AirflowProviderDeprecationWarning(DeprecationWarning): ...


class RemovedInAirflow3Warning(DeprecationWarning): ...


class RemovedInAirflow4Warning(DeprecationWarning): ...
