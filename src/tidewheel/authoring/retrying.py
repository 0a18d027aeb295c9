"""`retry_policy`: choosing by the exception whether a failed try is retried, and when. `retries` is still the cap."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from pydoc import locate
from typing import Any, Self

from tidewheel.authoring.arguments import listed


class RetryAction(Enum):
    RETRY = "retry"
    FAIL = "fail"
    DEFAULT = "default"


@dataclass(frozen=True)
class RetryDecision:
    action: RetryAction = RetryAction.DEFAULT
    retry_delay: timedelta | None = None
    reason: str | None = None

    @classmethod
    def fail(cls, reason: str | None = None) -> Self:
        return cls(RetryAction.FAIL, None, reason)

    @classmethod
    def retry(cls, delay: timedelta | None = None, reason: str | None = None) -> Self:
        return cls(RetryAction.RETRY, delay, reason)

    @classmethod
    def default(cls) -> Self:
        return cls()


class RetryPolicy:
    def evaluate(self, exception: BaseException, try_number: int, max_tries: int, context: Any = None) -> RetryDecision:
        raise NotImplementedError(f"{type(self).__name__} must define evaluate.")


@dataclass
class RetryRule:
    exception: Any
    """One class or several, each of which may be given by its dotted path."""
    action: RetryAction = RetryAction.RETRY
    retry_delay: timedelta | None = None
    reason: str | None = None
    match_subclasses: bool = True

    def matches(self, error: BaseException) -> bool:
        classes = [locate(each) if isinstance(each, str) else each for each in listed(self.exception)]
        return any(cls in classes for cls in (type(error).__mro__ if self.match_subclasses else [type(error)]))


@dataclass
class ExceptionRetryPolicy(RetryPolicy):
    rules: Sequence[RetryRule]
    default: RetryAction = RetryAction.DEFAULT

    def evaluate(self, exception: BaseException, try_number: int, max_tries: int, context: Any = None) -> RetryDecision:
        rule = next((rule for rule in self.rules if rule.matches(exception)), None)
        return RetryDecision(rule.action, rule.retry_delay, rule.reason) if rule else RetryDecision(self.default)
