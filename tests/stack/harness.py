"""Drives a deployed stack from outside, as its users do."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from tidewheel.service.core import Service
from tidewheel.state.deployment import connect


class Stack:
    def __init__(self, emulator, name):
        self.emulator, self.name = emulator, name
        self.clients = emulator.clients()
        self.deployment = connect(name, self.clients)
        self.outputs, self.ports = self.deployment.outputs, self.deployment.ports
        self.service = Service(self.ports)

    def upload(self, files):
        """Put files, given as {path: text}, into the DAG bucket. The text is dedented."""
        for path, text in files.items():
            body = textwrap.dedent(text).lstrip("\n").encode()
            self.clients["s3"].put_object(Bucket=self.outputs["DagsBucket"], Key=path, Body=body)

    def remove(self, *paths):
        for path in paths:
            self.clients["s3"].delete_object(Bucket=self.outputs["DagsBucket"], Key=path)

    def drop(self, key, body=b""):
        self.clients["s3"].put_object(Bucket=self.outputs["InboxBucket"], Key=key, Body=body)

    def send(self, body):
        self.clients["sqs"].send_message(QueueUrl=self.outputs["EventsQueueUrl"], MessageBody=body)

    def cli(self, *arguments, status=0, stack=None):
        """The JSON that `tidewheel ARGUMENTS --stack NAME --json` prints."""
        command = [Path(sys.executable).with_name("tidewheel"), *arguments, "--stack", stack or self.name, "--json"]
        done = subprocess.run(command, env=self.emulator.environment(), capture_output=True, text=True)
        assert done.returncode == status, done.stderr or done.stdout
        return json.loads(done.stdout)

    def registered(self, *dag_ids):
        """Wait until these DAGs are live."""
        self.until(lambda: {*dag_ids} <= {dag.dag_id for dag in self.service.dags.all()})

    def ended(self, dag_id, seconds=60):
        """Wait until a run of the DAG has ended, and return the one with the latest date."""
        return self.until(lambda: [run for run in self.service.runs.of(dag_id) if run.state.ended], seconds)[0]

    def results(self, run):
        """The return value of each task that has one."""
        rows = self.service.runs.xcoms(run.dag_id, run.run_id, key="return_value")
        return {row.task_id: json.loads(row.value) for row in rows}

    def log(self, run, task_id, **which):
        return "".join(piece.text for piece in self.service.runs.log(run.dag_id, run.run_id, task_id, **which))

    def tick(self):
        """Call the scheduler now, rather than waiting up to a minute for its rule."""
        reply = self.clients["lambda"].invoke(FunctionName=self.function("Scheduler"))
        assert "FunctionError" not in reply, reply["Payload"].read()

    def function(self, role):
        """The name of the Scheduler, Router or Worker."""
        (name,) = [name for id, name in self._resources("Lambda::Function").items() if role in id]
        return name

    def dead_letters(self):
        sqs = self.clients["sqs"]
        urls = [url for id, url in self._resources("SQS::Queue").items() if "Dead" in id]
        replies = [sqs.receive_message(QueueUrl=url, VisibilityTimeout=0) for url in urls]
        return [message["Body"] for reply in replies for message in reply.get("Messages", ())]

    def logs(self):
        """What the functions have logged, oldest first."""
        groups = self._resources("Logs::LogGroup").values()
        pages = [page for name in groups for page in self.clients.pages("logs", "filter_log_events", logGroupName=name)]
        events = sorted((event for page in pages for event in page["events"]), key=lambda event: event["timestamp"])
        return [event["message"] for event in events]

    def until(self, look, seconds=60):
        """Call `look` until it returns something true, and return that."""
        deadline = time.monotonic() + seconds
        while not (found := look()):
            if time.monotonic() > deadline:
                lines = [line for line in self.logs() if not line.startswith(("START", "END", "REPORT"))]
                pytest.fail(f"Still {found!r} after {seconds} s. The functions' logs end:\n" + "\n".join(lines[-20:]))
            time.sleep(0.1)
        return found

    def _resources(self, kind):
        found = self.clients["cloudformation"].describe_stack_resources(StackName=self.name)["StackResources"]
        return {r["LogicalResourceId"]: r["PhysicalResourceId"] for r in found if r["ResourceType"] == f"AWS::{kind}"}
