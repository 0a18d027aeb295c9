"""Arguments that providers have renamed or removed, turned into what their classes take now."""

import functools
import inspect
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from tidewheel.authoring.connections import WithPassword

Arguments = dict[str, Any]
Change = str | Callable[[Any, Arguments], Arguments] | None
"""A new name; or the new arguments, from the old one's value and the rest; or None if it has no more use."""


def _attempts(countdown: int | None, rest: Arguments) -> Arguments:
    delay = rest.get("waiter_delay", 60)
    return {"waiter_max_attempts": countdown // delay} if countdown else {}


def _token_of(field: str) -> Change:
    return lambda token, rest: {field: WithPassword(rest.get(field), token)} if token else {}


def _sftp_hook(ssh: Any, _: Arguments) -> Arguments:
    if ssh is None:
        return {}
    fields = {
        name: getattr(ssh, name) for name in ("ssh_conn_id", "remote_host", "username", "password", "key_file", "port")
    }
    return {"sftp_hook": resolve_name("airflow.providers.sftp.hooks.sftp.SFTPHook")(**fields)}


_EMR_WAITS: dict[str, Change] = {"waiter_check_interval_seconds": "waiter_delay", "waiter_countdown": _attempts}
_ECS_WAITS: dict[str, Change] = dict.fromkeys(("wait_for_completion", "waiter_delay", "waiter_max_attempts"))
_WEBHOOK: dict[str, Change] = {
    "http_conn_id": "slack_webhook_conn_id",
    "webhook_token": _token_of("slack_webhook_conn_id"),
    "link_names": None,
}
_CHANGES: dict[str, dict[str, dict[str, Change]]] = {
    "amazon.aws.hooks.athena": {"AthenaHook": {"sleep_time": None}},
    "amazon.aws.operators.athena": {"AthenaOperator": {"max_tries": "max_polling_attempts"}},
    "amazon.aws.operators.batch": {"BatchOperator": {"overrides": "container_overrides"}},
    "amazon.aws.operators.ecs": {
        "EcsRunTaskOperator": {"region": "region_name"},
        "EcsRegisterTaskDefinitionOperator": _ECS_WAITS,
        "EcsDeregisterTaskDefinitionOperator": _ECS_WAITS,
    },
    "amazon.aws.operators.emr": {
        "EmrContainerOperator": {"max_tries": "max_polling_attempts"},
        "EmrCreateJobFlowOperator": _EMR_WAITS,
        "EmrServerlessCreateApplicationOperator": _EMR_WAITS,
        "EmrServerlessDeleteApplicationOperator": _EMR_WAITS,
        "EmrServerlessStartJobOperator": _EMR_WAITS,
        "EmrServerlessStopApplicationOperator": _EMR_WAITS,
        "EmrStartNotebookExecutionOperator": _EMR_WAITS,
        "EmrStopNotebookExecutionOperator": _EMR_WAITS,
    },
    "amazon.aws.operators.redshift_data": {
        "RedshiftDataOperator": {"await_result": "wait_for_completion", "region": "region_name"}
    },
    "amazon.aws.transfers.dynamodb_to_s3": {"DynamoDBToS3Operator": {"aws_conn_id": "source_aws_conn_id"}},
    "amazon.aws.transfers.s3_to_sftp": {"S3ToSFTPOperator": {"s3_conn_id": "aws_conn_id"}},
    "postgres.hooks.postgres": {"PostgresHook": {"schema": "database"}},
    "slack.hooks.slack": {"SlackHook": {"token": _token_of("slack_conn_id")}},
    "slack.hooks.slack_webhook": {"SlackWebhookHook": _WEBHOOK},
    "slack.operators.slack": {
        "SlackAPIOperator": {"token": _token_of("slack_conn_id")},
        "SlackAPIFileOperator": {"channel": "channels"},
    },
    "slack.operators.slack_webhook": {"SlackWebhookOperator": _WEBHOOK},
    "sftp.hooks.sftp": {"SFTPHook": {"ftp_conn_id": "ssh_conn_id"}},
    "sftp.operators.sftp": {"SFTPOperator": {"ssh_hook": _sftp_hook}},
    "snowflake.transfers.copy_into_snowflake": {"CopyFromExternalStageToSnowflakeOperator": {"s3_keys": "files"}},
    "ssh.hooks.ssh": {"SSHHook": {"timeout": "conn_timeout"}},
    "ssh.operators.ssh": {"SSHOperator": {"timeout": "conn_timeout"}},
}
"""By module within `airflow.providers`, and class. They apply in order."""
_MYSQL = "mysql.hooks.mysql"
ADAPTED = {*_CHANGES, _MYSQL}


def adapt(module: ModuleType) -> None:
    path = module.__name__.removeprefix("airflow.providers.")
    if path == _MYSQL and "MySQLdb" not in sys.modules and not find_spec("MySQLdb") and find_spec("pymysql"):
        resolve_name("pymysql.install_as_MySQLdb")()
    for name, changes in _CHANGES.get(path, {}).items():
        if cls := vars(module).get(name):
            cls.__init__ = _changing(cls.__init__, changes)
    if path == "slack.hooks.slack_webhook" and not hasattr(module.SlackWebhookHook, "execute"):
        _keep_message(module.SlackWebhookHook)


def _changing(init: Callable[..., None], changes: dict[str, Change]) -> Callable[..., None]:
    # A release that is pinned in requirements.txt may still have the old name.
    kept = inspect.signature(init).parameters
    gone = {name: change for name, change in changes.items() if name not in kept}

    @functools.wraps(init)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        for name, change in gone.items():
            if name in kwargs:
                value = kwargs.pop(name)
                kwargs |= change(value, kwargs) if callable(change) else {change: value} if change else {}
        init(self, *args, **kwargs)

    return wrapper


def _keep_message(hook: Any) -> None:
    """The hook used to be made with its message, and `execute` sent it."""
    init, parts = hook.__init__, ("message", "attachments", "blocks", "channel", "username", "icon_emoji", "icon_url")

    @functools.wraps(init)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        self._message = {"text" if name == "message" else name: kwargs.pop(name) for name in parts if name in kwargs}
        init(self, *args, **kwargs)

    hook.__init__, hook.execute = wrapper, lambda self: self.send_dict(self._message)
