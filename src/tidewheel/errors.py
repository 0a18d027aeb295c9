"""Errors whose message is written for the user. The command line prints them without a traceback."""


class TidewheelError(Exception):
    """The root of every error that Tidewheel raises on purpose."""


class BadInput(TidewheelError):
    """The request cannot be carried out as it stands; the message says what to change."""


class NotFound(BadInput):
    """The request names a DAG, run or task that does not exist."""


class Conflict(BadInput):
    """The request would create something that exists already."""


class Unavailable(TidewheelError):
    """A port gave no answer. What was asked of it may or may not have happened."""


class NewerFormat(TidewheelError):
    """Stored data was written by a later release."""
