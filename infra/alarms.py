"""The failures that the engine cannot report itself. Each alarm costs $0.10 a month."""

from aws_cdk import Aws, Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_cloudwatch_actions import SnsAction
from constructs import Construct

from tidewheel.infra.storage import dead_end


class Alarms(Construct):
    def __init__(self, scope: Construct, topic: sns.Topic) -> None:
        super().__init__(scope, "Alarms")
        self._action = SnsAction(topic)
        # A topic with a policy of its own has lost the default one, which is what lets alarms publish.
        topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
            )
        )

    def on_dead_letters(self, queue: sqs.Queue, reader: lambda_.Function) -> None:
        dead = dead_end(queue)
        self._add(
            f"{queue.node.id}DeadLetters",
            dead.metric_approximate_number_of_messages_visible(period=Duration.minutes(5)),
            f"Messages kept failing. See why: tidewheel dlq list --stack {Aws.STACK_NAME}. {_see_log(reader)}",
            threshold=0,
        )

    def on_silence(self, scheduler: lambda_.Function) -> None:
        # Two alarms cost what one on the difference would, and say which of the two it is.
        period = Duration.minutes(5)
        self._add(
            "SchedulerSilent",
            scheduler.metric_invocations(period=period),
            "The scheduler has not been called for 10 minutes, so scheduled runs are not starting. "
            "Check that its rule is enabled and that the account has Lambda concurrency to spare.",
            threshold=1,
            silence=True,
        )
        self._add(
            "SchedulerFailing",
            scheduler.metric_errors(period=period),
            f"Most ticks are failing, so scheduled runs are late. {_see_log(scheduler)}",
            threshold=2,
        )

    def on_stall(self, ingest: lambda_.Function) -> None:
        self._add(
            "IngestFailing",
            ingest.metric_errors(period=Duration.minutes(5)),
            f"Batches from your queues or streams are failing, and wait at their source. {_see_log(ingest)}",
            threshold=2,
        )

    def on_runaway(self, function: lambda_.Function, hourly: int) -> None:
        """Stands in for Lambda's loop detection, which the function has to switch off."""
        self._add(
            f"{function.node.id}Runaway",
            function.metric_invocations(period=Duration.hours(1)),
            f"Over {hourly:,} invocations in an hour. Pause the DAG that is looping, or raise invocations_alarm. "
            + _see_log(function),
            threshold=hourly,
        )

    def _add(
        self, name: str, metric: cloudwatch.IMetric, description: str, *, threshold: int, silence: bool = False
    ) -> None:
        operators, missing = cloudwatch.ComparisonOperator, cloudwatch.TreatMissingData
        alarm = cloudwatch.Alarm(
            self,
            name,
            metric=metric,
            alarm_description=description,
            threshold=threshold,
            comparison_operator=operators.LESS_THAN_THRESHOLD if silence else operators.GREATER_THAN_THRESHOLD,
            evaluation_periods=2 if silence else 1,
            treat_missing_data=missing.BREACHING if silence else missing.NOT_BREACHING,
        )
        alarm.add_alarm_action(self._action)


def _see_log(function: lambda_.Function) -> str:
    return f"Read the log: aws logs tail {function.log_group.log_group_name} --since 1h"
