"""The REST API's front door: an HTTP API that takes only requests signed by an IAM identity."""

from aws_cdk import CfnOutput, Stack
from aws_cdk import aws_apigatewayv2 as gateway
from aws_cdk import aws_lambda as lambda_
from aws_cdk.aws_apigatewayv2_authorizers import HttpIamAuthorizer
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from tidewheel.infra.findings import accept

_RATE = 20
"""Requests a second, so that a script in a tight loop cannot take the concurrency that workers need."""


class Api(Construct):
    """A function URL would be cheaper, but IAM can tell reading from writing only here."""

    def __init__(self, scope: Construct, function: lambda_.Function) -> None:
        super().__init__(scope, "Rest")
        self.function = function
        self._api = api = gateway.HttpApi(
            self, "Api", api_name=f"{Stack.of(self).stack_name}-api", create_default_stage=False
        )
        throttle = gateway.ThrottleSettings(rate_limit=_RATE, burst_limit=2 * _RATE)
        api.add_stage("Stage", stage_name="$default", auto_deploy=True, throttle=throttle)
        integration = HttpLambdaIntegration("Function", function)
        api.add_routes(path="/api/v2/{proxy+}", integration=integration, authorizer=HttpIamAuthorizer())
        accept(api, "APIG1", "The function logs each call, with its caller and its answer.")
        CfnOutput(self, "UrlOutput", key="ApiUrl", value=api.api_endpoint)

    def arn_for(self, method: str, path: str) -> str:
        # The stage is spelled out, since a wildcard there could also match the method and part of the path.
        name = f"$default/{method}/api/v2/{path}"
        return Stack.of(self).format_arn(service="execute-api", resource=self._api.api_id, resource_name=name)
