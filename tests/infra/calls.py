"""AWS calls as they are made, what IAM asks of each, and what botocore's models say of its parameters."""

import ast
import re
from pathlib import Path
from typing import Any, NamedTuple

import botocore.session
from botocore import xform_name
from botocore.validate import ParamValidator
from tests.infra.account import ACCOUNT, REGION

import tidewheel

_S3_ACTIONS = {"ListObjectsV2": "ListBucket", "ListObjectVersions": "ListBucketVersions"}
_NOT_AT_RUN_TIME = ("compat", "infra", "testing")
"""Airflow's providers, whose calls are the user's; what deploys the stack; and fixtures."""


class Call(NamedTuple):
    who: str
    operation: Any
    parameters: dict

    @property
    def service(self):
        return self.operation.service_model.service_name

    def needs(self):
        """Each action, resource and condition context, after AWS's Service Authorization Reference."""
        name, given = self.operation.name, self.parameters

        def arn(resource):
            return f"arn:aws:{self.service}:{REGION}:{ACCOUNT}:{resource}"

        match self.service, given:
            case "sts", _ if name == "GetCallerIdentity":
                return []
            case "dynamodb", {"RequestItems": tables}:
                resources = [arn(f"table/{table}") for table in tables]
            case "dynamodb", {"TableName": table, "IndexName": index}:
                resources = [arn(f"table/{table}/index/{index}")]
            case "dynamodb", {"TableName": table}:
                resources = [arn(f"table/{table}")]
            case "s3", {"Bucket": bucket, "Key": key}:
                name += "Version" * ("VersionId" in given)
                resources = [f"arn:aws:s3:::{bucket}/{key}"]
            case "s3", {"Bucket": bucket}:
                name, resources = _S3_ACTIONS[name], [f"arn:aws:s3:::{bucket}"]
            case "sqs", {"QueueUrl": url}:
                name, resources = name.removesuffix("Batch"), [arn(url.rpartition("/")[2])]
            case "sns", {"TopicArn": topic}:
                resources = [topic]
            case "ssm", {"Name": path} | {"Path": path}:
                resources = [arn(f"parameter{path}")]
            case "secretsmanager", {"SecretId": secret}:
                resources = [arn(f"secret:{secret}-AbCdEf")]
            case "cloudformation", {"StackName": stack}:
                resources = [arn(f"stack/{stack}/0123abcd")]
            case "lambda", {"FunctionName": function}:
                name, resources = {"Invoke": "InvokeFunction"}.get(name, name), [arn(f"function:{function}")]
            case "ecs", {"cluster": cluster, "taskDefinition": family}:
                where = {"ecs:cluster": arn(f"cluster/{cluster}")}
                return [(f"ecs:{name}", arn(f"task-definition/{family}:1"), where)]
            case _:
                resources = ["*"]  # The most that a call can need.
        needs = [(f"{self.service}:{name}", resource, {}) for resource in resources]
        if name == "GetObject" and "IfMatch" not in given:  # Or a missing key would be "forbidden".
            needs.append(("s3:ListBucket", f"arn:aws:s3:::{given['Bucket']}", {}))
        return needs

    def faults(self):
        """botocore's own check leaves upper limits, patterns and choices to the service."""
        report = ParamValidator().validate(self.parameters, self.operation.input_shape)
        if report.has_errors():
            return [report.generate_report()]
        return list(_excesses(self.parameters, self.operation.input_shape))


def _excesses(value, shape):
    limits = shape.metadata
    if "max" in limits and (len(value) if hasattr(value, "__len__") else value) > limits["max"]:
        yield f"{shape.name} is over {limits['max']}"
    if "enum" in limits and value not in limits["enum"]:
        yield f"{shape.name} cannot be {value}"
    if "pattern" in limits and not re.search(limits["pattern"], value):
        yield f"{shape.name} cannot be {value}"
    match shape.type_name:
        case "structure":
            inner = [(each, shape.members[name]) for name, each in value.items()]
        case "list":
            inner = [(each, shape.member) for each in value]
        case "map":
            inner = [pair for key, each in value.items() for pair in ((key, shape.key), (each, shape.value))]
        case _:
            inner = []
    for pair in inner:
        yield from _excesses(*pair)


def operations_in_the_source():
    """In each file that has a client: every string and method name that is an operation of a service it names."""
    session, found = botocore.session.get_session(), set()
    services = {*session.get_available_services()}
    parts = [part for part in Path(tidewheel.__file__).parent.iterdir() if part.name not in _NOT_AT_RUN_TIME]
    for text in (path.read_text() for part in parts for path in part.rglob("*.py")):
        if re.search(r"\bclients\.(call|pages)|clients\[|\bClients\b|import boto", text):
            nodes = list(ast.walk(ast.parse(text)))
            words = {node.value for node in nodes if isinstance(node, ast.Constant)}
            methods = {getattr(node.func, "attr", None) for node in nodes if isinstance(node, ast.Call)}
            for service in words & services:
                names = session.get_service_model(service).operation_names
                found |= {(service, name) for name in names if xform_name(name) in words | methods}
    return found
