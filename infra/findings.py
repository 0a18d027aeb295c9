"""Records why a cdk-nag rule does not apply, so that the construct also passes in apps that run cdk-nag."""

from typing import Any

from aws_cdk import Acknowledgment, Stack, Validations
from aws_cdk import aws_iam as iam
from constructs import Construct


def accept(construct: Construct, rule: str, reason: str) -> None:
    Validations.of(construct).acknowledge(Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))


def accept_wildcards(role: iam.Role | iam.Policy | iam.ManagedPolicy, statement: iam.PolicyStatement) -> None:
    """For our own statements only: a wildcard in one that a user adds is still reported."""
    if statement.effect == iam.Effect.DENY:
        return
    for action in ("SendMessage", "DeleteMessage", "ChangeMessageVisibility"):
        if f"sqs:{action}*" in statement.actions:
            accept(role, f"IAM5[Action::sqs:{action}*]", f"On AWS it matches {action} alone.")
    for resource in statement.resources:
        if resource.endswith("*"):
            reason = (
                "These actions take no resource, or Lambda asks for all."
                if resource == "*"
                else "The names below it are made at run time."
            )
            accept(role, f"IAM5[Resource::{_as_reported(Stack.of(role).resolve(resource))}]", reason)


def _as_reported(value: Any) -> str:
    """Spell a template's value as cdk-nag does in a finding."""
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(_as_reported, parts))
        case {"Fn::GetAtt": [name, attribute]}:
            return f"<{name}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
    return str(value)
