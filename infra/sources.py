"""Connects users' own queues, topics and streams, and the HTTP API for webhooks."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from aws_cdk import Fn, Stack
from aws_cdk import aws_apigatewayv2 as gateway
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from tidewheel.engine.keys import digest
from tidewheel.errors import BadInput
from tidewheel.infra.findings import accept
from tidewheel.infra.options import Kafka, Options, RabbitMq
from tidewheel.infra.rights import Statements, allow

_Mapping = lambda_.CfnEventSourceMapping
_STARTS = {"latest": "LATEST", "oldest": "TRIM_HORIZON"}
_LOGINS = {
    "scram-512": "SASL_SCRAM_512_AUTH",
    "scram-256": "SASL_SCRAM_256_AUTH",
    "plain": "BASIC_AUTH",
    "mtls": "CLIENT_CERTIFICATE_TLS_AUTH",
}


class Source(NamedTuple):
    kind: str
    identity: object
    """What makes it this source and no other. Its mapping keeps its place in the stream while this stays the same."""
    mapping: dict[str, Any]
    rights: Statements


def of(options: Options) -> Iterator[Source]:
    start = {"starting_position": _STARTS[options.streams_start]}
    for arn in options.queue_arns:
        cap = _Mapping.ScalingConfigProperty(maximum_concurrency=options.router_concurrency)
        reading = allow("sqs", "ReceiveMessage DeleteMessage GetQueueAttributes", arn)
        yield Source("Queue", arn, {"event_source_arn": arn, "batch_size": 10, "scaling_config": cap}, [reading])
    for arn in options.dynamodb_stream_arns:
        reading = allow("dynamodb", "DescribeStream GetRecords GetShardIterator", arn)
        yield Source("Table", arn, {"event_source_arn": arn, **start}, [reading, allow("dynamodb", "ListStreams", "*")])
    for arn in options.kinesis_stream_arns:
        reading = allow("kinesis", "DescribeStream DescribeStreamSummary GetRecords GetShardIterator ListShards", arn)
        yield Source("Stream", arn, {"event_source_arn": arn, **start}, [reading])
    for kafka in options.kafka:
        yield _kafka(kafka, start)
    yield from map(_rabbitmq, options.rabbitmq)


def stable_id(scope: Construct, kind: str, identity: object) -> str:
    """An id that does not change when the list that it comes from is reordered."""
    return kind + digest(json.dumps(Stack.of(scope).resolve(identity)))[:8]


def connect(function: lambda_.Function, source: Source) -> None:
    """Retries stay unlimited: the function fails only in an outage, after which nothing should have been skipped."""
    name = stable_id(function, source.kind, source.identity)
    if function.node.try_find_child(name):
        raise BadInput(f"The event source {source.identity} is given twice.")
    mapping = _Mapping(function, name, function_name=function.function_name, **source.mapping)
    assert function.role
    mapping.node.add_dependency(function.role)  # Lambda tries the role's rights as it creates a mapping.


def _kafka(kafka: Kafka, start: dict[str, str]) -> Source:
    secrets = {_LOGINS[kafka.login]: kafka.secret_arn, "SERVER_ROOT_CA_CERTIFICATE": kafka.ca_secret_arn}
    access = [(kind, arn) for kind, arn in secrets.items() if arn]
    rights = [_secret(arn) for _, arn in access]
    access += [("VPC_SUBNET", f"subnet:{each}") for each in kafka.subnet_ids]
    access += [("VPC_SECURITY_GROUP", f"security_group:{each}") for each in kafka.security_group_ids]
    mapping: dict[str, Any] = {"topics": [kafka.topic], **start, **_access(access)}
    group = kafka.consumer_group
    if cluster := kafka.cluster_arn:
        managed = _Mapping.AmazonManagedKafkaEventSourceConfigProperty(consumer_group_id=group) if group else None
        mapping |= {"event_source_arn": cluster, "amazon_managed_kafka_event_source_config": managed}
        rights.append(allow("kafka", "DescribeCluster DescribeClusterV2 GetBootstrapBrokers ListScramSecrets", cluster))
        if not kafka.secret_arn:
            topics, groups = (Fn.join(f":{kind}/", Fn.split(":cluster/", cluster)) for kind in ("topic", "group"))
            rights += [
                allow("kafka-cluster", "Connect DescribeClusterDynamicConfiguration", cluster),
                allow("kafka-cluster", "DescribeTopic ReadData", f"{topics}/{kafka.topic}"),
                allow("kafka-cluster", "DescribeGroup AlterGroup", f"{groups}/{group or '*'}"),
            ]
    else:
        config = _Mapping.SelfManagedKafkaEventSourceConfigProperty(consumer_group_id=group) if group else None
        brokers = _Mapping.EndpointsProperty(kafka_bootstrap_servers=[*kafka.brokers])
        mapping |= {
            "self_managed_event_source": _Mapping.SelfManagedEventSourceProperty(endpoints=brokers),
            "self_managed_kafka_event_source_config": config,
        }
    if cluster or kafka.subnet_ids:
        rights += _network()
    return Source("Kafka", [cluster or [*kafka.brokers], kafka.topic], mapping, rights)


def _rabbitmq(rabbit: RabbitMq) -> Source:
    access = [("BASIC_AUTH", rabbit.secret_arn), ("VIRTUAL_HOST", rabbit.virtual_host)]
    rights = [
        allow("mq", "DescribeBroker", rabbit.broker_arn),
        _secret(rabbit.secret_arn),
        *_network(),
    ]
    mapping = {"event_source_arn": rabbit.broker_arn, "queues": [rabbit.queue], **_access(access)}
    return Source("RabbitMq", [rabbit.broker_arn, rabbit.virtual_host, rabbit.queue], mapping, rights)


def _secret(arn: str) -> iam.PolicyStatement:
    """IAM knows a secret by its whole ARN, whose six random characters the CDK's `from_secret_name_v2` leaves out."""
    return allow("secretsmanager", "GetSecretValue", arn, f"{arn}-??????")


def _access(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    settings = [_Mapping.SourceAccessConfigurationProperty(type=kind, uri=uri) for kind, uri in pairs]
    return {"source_access_configurations": settings or None}


def _network() -> Statements:
    """Lambda's poller enters the broker's VPC under the function's role. The function itself stays outside."""
    looking = "DescribeNetworkInterfaces DescribeSecurityGroups DescribeSubnets DescribeVpcs"
    return [allow("ec2", f"CreateNetworkInterface DeleteNetworkInterface {looking}", "*")]


def webhook_api(scope: Construct, function: lambda_.Function, rate: int) -> str:
    """Returns the address that a hook's name is added to."""
    name = f"{Stack.of(scope).stack_name}-webhooks"
    api = gateway.HttpApi(scope, "WebhookApi", api_name=name, create_default_stage=False)
    throttle = gateway.ThrottleSettings(rate_limit=rate, burst_limit=2 * rate)
    api.add_stage("Stage", stage_name="$default", auto_deploy=True, throttle=throttle)
    integration = HttpLambdaIntegration("Function", function)
    api.add_routes(path="/hooks/{name}", methods=[gateway.HttpMethod.POST], integration=integration)
    accept(api, "APIG1", "The function logs each call, with its hook, its caller and its answer.")
    accept(api, "APIG4", "The function checks the hook's secret, since an authorizer cannot see the signed body.")
    return f"{api.api_endpoint}/hooks/"
