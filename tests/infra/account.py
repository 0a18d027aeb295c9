"""A template as CloudFormation would fill it in, and IAM's verdict on a call under the policies in it."""

import json
import re
from uuid import NAMESPACE_OID, uuid5

REGION, ACCOUNT = "ap-southeast-2", "123456789012"
"""The region has one of the longest names."""
_HERE = f"{REGION}:{ACCOUNT}"

_KINDS = {
    # The longest name, and the ARN.
    "DynamoDB::Table": (255, f"dynamodb:{_HERE}:table/"),
    "ECS::Cluster": (255, f"ecs:{_HERE}:cluster/"),
    "ECS::TaskDefinition": (255, f"ecs:{_HERE}:task-definition/"),
    "Events::Rule": (64, f"events:{_HERE}:rule/"),
    "IAM::Role": (64, f"iam::{ACCOUNT}:role/"),
    "IAM::ManagedPolicy": (128, f"iam::{ACCOUNT}:policy/"),
    "Lambda::Function": (64, f"lambda:{_HERE}:function:"),
    "Logs::LogGroup": (512, f"logs:{_HERE}:log-group:"),
    "S3::Bucket": (63, "s3:::"),
    "SNS::Topic": (256, f"sns:{_HERE}:"),
    "SQS::Queue": (80, f"sqs:{_HERE}:"),
}
_KNOWN_BY_ARN = ("SNS::Topic", "IAM::ManagedPolicy", "ECS::TaskDefinition")


class Account:
    def __init__(self, template, stack):
        self.stack, self._template = stack, template
        self.outputs = {name: self._resolve(output["Value"]) for name, output in template["Outputs"].items()}

    def all(self, kind):
        found = self._template["Resources"].items()
        return {id: self._resolve(each.get("Properties", {})) for id, each in found if each["Type"] == f"AWS::{kind}"}

    def function(self, name):
        (found,) = [each for id, each in self.all("Lambda::Function").items() if id[:-8] == f"Tw{name}"]
        return found

    def name(self, function):
        return next(self._name(id) for id in self.all("Lambda::Function") if id[:-8] == f"Tw{function}")

    def of_role(self, arn):
        """Its statements."""
        policies = self.all("IAM::Policy") | self.all("IAM::ManagedPolicy")
        ours = [each for each in policies.values() if arn.rpartition("/")[2] in each.get("Roles", ())]
        return [statement for each in ours for statement in each["PolicyDocument"]["Statement"]]

    def of_person(self, name):
        (found,) = [each for id, each in self.all("IAM::ManagedPolicy").items() if id[:-8] == f"TwPolicies{name}"]
        return found["PolicyDocument"]["Statement"]

    def summaries(self):
        """As ListStackResources gives them."""
        return [
            {"LogicalResourceId": id, "ResourceType": each["Type"], "PhysicalResourceId": self._ref(id)}
            for id, each in self._template["Resources"].items()
        ]

    def _resolve(self, value):
        match value:
            case {"Ref": id}:
                return self._ref(id)
            case {"Fn::GetAtt": [id, attribute]}:
                return self.arn(id) if attribute.endswith("Arn") else self._name(id)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._resolve(parts))
            case {"Fn::Split": [separator, text]}:
                return self._resolve(text).split(separator)
            case {"Fn::Sub": str(text)}:
                return re.sub(r"\$\{(AWS::\w+)\}", lambda found: self._ref(found[1]), text)
            case dict():
                return {name: self._resolve(inner) for name, inner in value.items()}
            case list():
                return [self._resolve(inner) for inner in value]
        return value

    def _ref(self, id):
        given = {"Partition": "aws", "Region": REGION, "AccountId": ACCOUNT, "StackName": self.stack}
        if id.startswith("AWS::"):
            return (given | {"URLSuffix": "amazonaws.com"})[id[5:]]
        if self._kind(id) == "SQS::Queue":
            return f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/{self._name(id)}"
        return self.arn(id) if self._kind(id) in _KNOWN_BY_ARN else self._name(id)

    def _kind(self, id):
        return self._template["Resources"][id]["Type"].removeprefix("AWS::")

    def _name(self, id):
        if (kind := self._kind(id)) not in _KINDS:
            return str(uuid5(NAMESPACE_OID, id))
        ending = f"-{id}-1A2B3C4D5E6F7"[-50:]
        name = self.stack[: _KINDS[kind][0] - len(ending)] + ending
        return name.lower() if kind == "S3::Bucket" else name

    def arn(self, id):
        return f"arn:aws:{_KINDS[self._kind(id)][1]}{self._name(id)}"


def size(document):
    """As IAM counts it."""
    return len(re.sub(r"\s", "", json.dumps(document)))


def allows(statements, action, resource, context=None):
    """A denial wins, and silence denies. `context` holds the request's condition keys."""
    effects = {
        statement["Effect"]
        for statement in statements
        if _like(action, statement["Action"])
        and _like(resource, statement["Resource"])
        and all(
            key in (context or {}) and _OPERATORS[operator](context[key], wanted)
            for operator, conditions in statement.get("Condition", {}).items()
            for key, wanted in conditions.items()
        )
    }
    return effects == {"Allow"}


def listed(value):
    return value if isinstance(value, list) else [value]


def _like(text, patterns):
    expressions = (re.escape(each).replace(r"\*", ".*").replace(r"\?", ".") for each in listed(patterns))
    return any(re.fullmatch(each, text) for each in expressions)


_OPERATORS = {
    "StringEquals": lambda text, wanted: text in listed(wanted),
    "StringLike": _like,
    "ArnEquals": _like,
    "ArnLike": _like,
}
