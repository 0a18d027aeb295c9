"""What people may do, as three managed policies to attach to their roles. Each includes the one before."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aws_cdk import CfnOutput, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from tidewheel.infra import rights, storage
from tidewheel.infra.findings import accept_wildcards
from tidewheel.infra.rights import Statements, allow

if TYPE_CHECKING:
    from tidewheel.infra.construct import Tidewheel

_READABLE = ("dag*", "backfills*", "importErrors*", "monitor/*", "version")
"""Every path of the API but that of Variables."""


class Policies(Construct):
    def __init__(self, service: Tidewheel, webhooks_prefix: str) -> None:
        super().__init__(service, "Policies")
        viewing = _viewing(service) + _diagnosing(service)
        operating = viewing + _operating(service)
        deploying = operating + _deploying(service, webhooks_prefix)
        reading = allow("execute-api", "Invoke", *(service.api.arn_for("GET", path) for path in _READABLE))
        self.viewer = self._policy("Viewer", "see DAGs, runs, logs and code", [*viewing, reading])
        self.operator = self._policy("Operator", "also trigger, clear, mark, pause and set Variables", operating)
        self.deployer = self._policy("Deployer", "also upload DAGs and set Connections", deploying)

    def _policy(self, name: str, purpose: str, statements: Statements) -> iam.ManagedPolicy:
        statements = _compact(Stack.of(self), statements)
        policy = iam.ManagedPolicy(self, name, description=f"Tidewheel: {purpose}.", statements=statements)
        for statement in statements:
            accept_wildcards(policy, statement)
        CfnOutput(self, f"{name}Output", key=f"{name}PolicyArn", value=policy.managed_policy_arn)
        return policy


def _compact(stack: Stack, statements: Statements) -> Statements:
    """The same grants with each resource named once, since IAM refuses a managed policy of over 6,144 characters."""
    granted: dict[str, tuple[str, set[str]]] = {}
    for statement in statements:
        assert statement.effect == iam.Effect.ALLOW and not statement.conditions
        for resource in statement.resources:
            # Two tokens for one ARN differ until they are resolved.
            granted.setdefault(repr(stack.resolve(resource)), (resource, set()))[1].update(statement.actions)
    alike: dict[tuple[str, ...], list[str]] = {}
    for resource, actions in granted.values():
        alike.setdefault(tuple(sorted(actions)), []).append(resource)
    return [iam.PolicyStatement(actions=[*actions], resources=resources) for actions, resources in alike.items()]


def managing(stack: Stack, *prefixes: str) -> Statements:
    """To list, read and write what the vault keeps under these prefixes."""
    below = [rights.parameters(stack, prefix) for prefix in prefixes]
    folders = [stack.format_arn(service="ssm", resource="parameter", resource_name=prefix) for prefix in prefixes]
    return [
        *rights.vault(stack, *prefixes),
        allow("ssm", "PutParameter DeleteParameter", *below),
        allow("ssm", "GetParametersByPath", *folders, *below),
        allow("secretsmanager", "ListSecrets", "*"),
    ]


def _viewing(service: Tidewheel) -> Statements:
    data = service.data_bucket
    return [
        allow("cloudformation", "DescribeStacks", _stack_arn(service)),
        allow("dynamodb", "GetItem BatchGetItem Query", service.table.table_arn),
        *rights.due_index(service.table),
        allow("s3", "GetObject", data.arn_for_objects("*")),
        *rights.listing(data),
        # SQS shows a message only by hiding it. The wildcards are for MiniStack, as in `rights.ports`.
        allow("sqs", "ReceiveMessage ChangeMessageVisibility*", *_dead_ends(service)),
    ]


def _diagnosing(service: Tidewheel) -> Statements:
    """For `doctor` and `cost`."""
    queues = service.work_queue, service.polls_queue, service.events_queue
    return [
        allow("cloudformation", "ListStackResources", _stack_arn(service)),
        allow("dynamodb", "DescribeTable", service.table.table_arn),
        allow("sqs", "GetQueueAttributes", *(queue.queue_arn for queue in queues), *_dead_ends(service)),
        allow("sns", "ListSubscriptionsByTopic", service.alerts.topic_arn),
        allow("lambda", "GetFunctionConfiguration", service.worker.function_arn),
        # MiniStack takes the reading of one mapping for a listing.
        allow("lambda", "GetAccountSettings GetEventSourceMapping ListEventSourceMappings", "*"),
        allow("events", "DescribeRule", "*"),
        allow("cloudwatch", "DescribeAlarms", "*"),
    ]


def _operating(service: Tidewheel) -> Statements:
    queues = service.work_queue, service.polls_queue, service.events_queue
    return [
        allow("dynamodb", "UpdateItem DeleteItem", service.table.table_arn),
        # For large confs and events. Code lies elsewhere in the bucket.
        allow("s3", "PutObject", *(service.data_bucket.arn_for_objects(f"{each}/*") for each in ("runs", "values"))),
        allow("s3", "PutObject", service.inbox_bucket.arn_for_objects("*")),
        allow("sqs", "SendMessage*", *(queue.queue_arn for queue in queues)),
        allow("sqs", "DeleteMessage*", *_dead_ends(service)),
        allow("sns", "Publish", service.alerts.topic_arn),
        *managing(Stack.of(service), service.options.variables_prefix),
        allow("execute-api", "Invoke", service.api.arn_for("*", "*")),
    ]


def _deploying(service: Tidewheel, webhooks_prefix: str) -> Statements:
    dags, options = service.dags_bucket, service.options
    return [
        allow("s3", "ListBucket ListBucketVersions", dags.bucket_arn),
        allow(
            "s3", "GetObject GetObjectVersion PutObject DeleteObject", dags.arn_for_objects(f"{options.dags_folder}*")
        ),
        allow("s3", "PutObject", service.data_bucket.arn_for_objects("*")),
        # The smoke test clears up after itself.
        allow("s3", "DeleteObject", service.inbox_bucket.arn_for_objects("tidewheel_smoke_*")),
        *rights.sweeping(service.data_bucket),
        *managing(Stack.of(service), options.connections_prefix, webhooks_prefix),
    ]


def _stack_arn(service: Tidewheel) -> str:
    stack = Stack.of(service)
    return stack.format_arn(service="cloudformation", resource="stack", resource_name=f"{stack.stack_name}/*")


def _dead_ends(service: Tidewheel) -> list[str]:
    queues = service.work_queue, service.polls_queue, service.events_queue
    return [storage.dead_end(queue).queue_arn for queue in queues]
