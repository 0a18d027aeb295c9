"""What only AWS can say of a stack: whether its parts are switched on, within quota and heard by someone."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from tidewheel.errors import TidewheelError
from tidewheel.model.checks import Check
from tidewheel.state import burst
from tidewheel.state.clients import Clients
from tidewheel.state.deployment import Deployment

_BURST = 16
"""The workers that one run may take by default."""


def credentials(clients: Clients) -> Check:
    try:
        identity = clients.call("sts", "get_caller_identity")
    except TidewheelError as error:
        return Check("credentials", "fail", str(error), "Check AWS_PROFILE and AWS_REGION, or log in again.")
    return Check("credentials", "ok", f"{identity['Arn']} in {clients['sts'].meta.region_name}")


class Parts:
    def __init__(self, deployment: Deployment) -> None:
        self._resources, self._call, self._pages = (
            deployment.resources,
            deployment.clients.call,
            deployment.clients.pages,
        )

    def ids(self, kind: str, role: str = "") -> list[str]:
        ours = (each for each in self._listed if each["ResourceType"] == f"AWS::{kind}")
        return [each["PhysicalResourceId"] for each in ours if role in each["LogicalResourceId"]]

    @cached_property
    def _listed(self) -> list[Any]:
        """In someone's own CDK app the stack holds other things too. Ours share the table's construct path."""
        pages = self._pages("cloudformation", "list_stack_resources", StackName=self._resources.stack)
        found = [each for page in pages for each in page["StackResourceSummaries"]]
        table = next(each for each in found if each.get("PhysicalResourceId") == self._resources.table)
        prefix = table["LogicalResourceId"].rpartition("Table")[0]
        return [each for each in found if each["LogicalResourceId"].startswith(prefix)]

    @cached_property
    def mappings(self) -> list[Any]:
        return [
            self._call("lambda", "get_event_source_mapping", UUID=id) for id in self.ids("Lambda::EventSourceMapping")
        ]

    @cached_property
    def _worker(self) -> Any:
        name = self.ids("Lambda::Function", "Worker")[0]
        return self._call("lambda", "get_function_configuration", FunctionName=name)

    def worker_memory(self) -> int:
        return int(self._worker["MemorySize"])

    def table_bytes(self) -> int:
        return int(self._call("dynamodb", "describe_table", TableName=self._resources.table)["Table"]["TableSizeBytes"])

    def checks(self) -> list[Check]:
        def tried(name: str, check: Callable[[], Check]) -> Check:
            try:
                return check()
            except TidewheelError as error:
                return Check(name, "warn", f"Could not be checked. {error}")

        checks = {
            "quota": self._quota,
            "triggers": self._triggers,
            "dead letters": self._dead_letters,
            "alerts": self._alerts,
            "alarms": self._alarms,
        }
        with ThreadPoolExecutor() as pool:
            return list(pool.map(tried, checks.keys(), checks.values()))

    def _quota(self) -> Check:
        limits = self._call("lambda", "get_account_settings")["AccountLimit"]
        quota = limits.get("UnreservedConcurrentExecutions", limits["ConcurrentExecutions"])
        scheduler = 1
        needed = scheduler + sum(each.get("ScalingConfig", {}).get("MaximumConcurrency", 1) for each in self.mappings)
        detail = f"The stack may run {needed:,} functions at once, and the account allows {quota:,}."
        if needed > quota:
            remedy = "Ask for more Lambda concurrency in Service Quotas, or deploy with a lower `concurrency`."
            return Check("quota", "fail", f"{detail} Throttled messages end as dead letters.", remedy)
        if needed + _BURST > quota and burst.VARIABLE in self._worker["Environment"].get("Variables", ()):
            remedy = "Ask for more Lambda concurrency in Service Quotas, or deploy without `burst`."
            return Check("quota", "warn", f"{detail} That leaves no room for a burst.", remedy)
        return Check("quota", "ok", detail)

    def _triggers(self) -> Check:
        # The id of a rule on another bus than the default is "bus|name".
        rules = [self._call("events", "describe_rule", Name=id.rpartition("|")[2]) for id in self.ids("Events::Rule")]
        off = [f"the rule {rule['Name']}" for rule in rules if rule["State"] == "DISABLED"]
        off += [f"the mapping {each['UUID']}" for each in self.mappings if each["State"].startswith("Disabl")]
        if off:
            return Check(
                "triggers", "fail", f"Switched off: {', '.join(off)}.", "Enable them in EventBridge or Lambda."
            )
        return Check("triggers", "ok", "Every rule and queue mapping is switched on.")

    def _dead_letters(self) -> Check:
        found, count = self._resources, 0
        counters = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        for url in (found.events_dead_url, found.work_dead_url, found.polls_dead_url):
            reply = self._call("sqs", "get_queue_attributes", QueueUrl=url, AttributeNames=counters)
            count += sum(int(reply["Attributes"].get(name, 0)) for name in counters)
        return Check.of_dead_letters(count)

    def _alerts(self) -> Check:
        pages = self._pages("sns", "list_subscriptions_by_topic", TopicArn=self._resources.alerts_topic_arn)
        subscriptions = [each for page in pages for each in page["Subscriptions"]]
        # Only the protocol is told, since the address of a webhook can hold its secret.
        heard = sorted(each["Protocol"] for each in subscriptions if each["SubscriptionArn"].startswith("arn:"))
        if heard:
            return Check("alerts", "ok", f"Subscribed: {', '.join(heard)}.")
        if subscriptions:
            return Check("alerts", "warn", "No subscription is confirmed.", "Follow the link in the mail from AWS.")
        return Check("alerts", "warn", "Nobody receives alerts.", "Deploy with `alert_email` set.")

    def _alarms(self) -> Check:
        reply = self._call("cloudwatch", "describe_alarms", AlarmNames=self.ids("CloudWatch::Alarm"))
        if firing := [alarm for alarm in reply["MetricAlarms"] if alarm["StateValue"] == "ALARM"]:
            names = ", ".join(alarm["AlarmName"] for alarm in firing)
            return Check("alarms", "warn", f"Firing: {names}.", firing[0].get("AlarmDescription"))
        return Check("alarms", "ok", "None is firing.")
