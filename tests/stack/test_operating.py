"""The commands that take another path on a stack than under `tidewheel dev`."""

import json

import pytest

from tidewheel.engine import catalog
from tidewheel.service import cost
from tidewheel.service.releases import Releases, files_in
from tidewheel.service.smoke import Smoke
from tidewheel.state import health
from tidewheel.state.buckets import BucketSource
from tidewheel.state.deployment import connect

DAG = """
from airflow.sdk import DAG, BaseHook, Variable, task

with DAG("pushed_ID", description=Variable.get("note_ID")):
    @task
    def work():
        return [VERSION, BaseHook.get_connection("db_ID").password == "p@ss"]
    work()
"""


@pytest.fixture
def folder(stack, tmp_path):
    """A DAG folder to push. Whatever other tests left in the bucket is put back afterwards."""
    world, source = stack.service.world, stack.deployment.source
    releases, before = Releases(world, source), files_in(world, source)
    yield tmp_path
    releases.upload(before)
    releases.await_live(before)


def test_push_checks_with_the_stacks_variables_and_rollback_undoes_it(stack, folder, unique):
    def write(version):
        (folder / "pushed.py").write_text(DAG.replace("_ID", f"_{unique}").replace("VERSION", str(version)))

    write(1)
    refused = stack.cli("push", folder, status=1)
    assert not refused["pushed"] and f"note_{unique}" in refused["errors"][0]["message"]
    stack.deployment.vault.set("variable", f"note_{unique}", "{{ kept }}")
    added = stack.cli("connections", "add", f"db_{unique}", "--conn-uri", "postgres://ana:p%40ss@db")
    assert added["password"] == "***"

    first = stack.cli("push", folder)
    assert [dag["dag_id"] for dag in first["dags"] if dag["change"] == "new"] == [f"pushed_{unique}"]
    write(2)
    second = stack.cli("push", folder)
    assert (second["files"]["changed"], second["previous"]) == (["pushed.py"], first["release"])
    assert stack.cli("rollback")["release"] == first["release"]
    assert stack.cli("trigger", f"pushed_{unique}", "--wait")["state"] == "success"
    (row,) = stack.service.runs.xcoms(f"pushed_{unique}", stack.ended(f"pushed_{unique}").run_id)
    assert json.loads(row.value) == [1, True]


def test_the_smoke_test_passes_and_leaves_the_catalog_as_it_was(stack):
    world, checks = stack.service.world, []
    stack.tick()
    stack.until(lambda: catalog.live(world).code)
    before = catalog.live(world)
    inbox = BucketSource(stack.clients, stack.outputs["InboxBucket"])
    Smoke(world, stack.deployment.source, inbox, 200).run(checks.append)
    names = ("upload", "cron", "file", "sensor", "chain", "clean-up")
    assert {check.name: check.status for check in checks} == dict.fromkeys(names, "ok"), checks
    assert catalog.live(world).entries.keys() == before.entries.keys()
    assert not [path for folder in (inbox, stack.deployment.source) for path in folder.list() if "smoke" in path]


def test_doctor_notices_a_rule_switched_off_and_who_hears_alerts(stack):
    def found():
        return {check.name: check for check in health.Parts(stack.deployment).checks()}

    (rule,) = health.Parts(stack.deployment).ids("Events::Rule", "Tick")
    queue = f"arn:aws:sqs:us-east-1:000000000000:{rule[:40]}"
    sns, events = stack.clients["sns"], stack.clients["events"]
    subscription = sns.subscribe(TopicArn=stack.outputs["AlertsTopicArn"], Protocol="sqs", Endpoint=queue)
    events.disable_rule(Name=rule)
    try:
        during = found()
    finally:
        events.enable_rule(Name=rule)
        sns.unsubscribe(SubscriptionArn=subscription["SubscriptionArn"])
    assert during["triggers"].status == "fail" and rule in during["triggers"].detail
    assert during["alerts"].status == found()["triggers"].status == during["quota"].status == "ok"
    assert not [check for check in during.values() if "Could not" in check.detail]


@pytest.mark.parametrize(("quota", "status"), [(5, "fail"), (20, "warn"), (1000, "ok")])
def test_doctor_wants_room_for_the_queues_and_a_burst(stack, quota, status):
    def answer(parsed, **_):
        parsed["AccountLimit"]["UnreservedConcurrentExecutions"] = quota

    deployment = connect(stack.name, stack.emulator.clients())
    deployment.clients["lambda"].meta.events.register("after-call.lambda.GetAccountSettings", answer)
    assert {check.name: check.status for check in health.Parts(deployment).checks()}["quota"] == status


def test_cost_reads_the_stacks_shape(stack):
    assert stack.cli("cost")["idle"] >= cost.idle(cost.Shape()).dollars()
