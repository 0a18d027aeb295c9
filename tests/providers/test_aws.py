"""The Amazon provider's real operators, against a server that plays AWS's part in virtual time."""

from datetime import timedelta

import pytest
from tests import servers

HOURS = 2 * 3600
OPERATORS = "airflow.providers.amazon.aws.operators"
ARN = "arn:aws:ecs:us-east-1:123456789012:task/c/job-1"
LINE = {"timestamp": 0, "message": "from the job"}
ATHENA = {
    "/query-executions": "StartQueryExecution",
    "/query-executions/job-1": "GetQueryExecution",
    "/query-executions/job-1/stop": "StopQueryExecution",
}


class Aws:
    """Every job runs until `ends_at`, and then succeeds or fails."""

    def __init__(self, bench):
        self.bench, self.calls, self.ends_at, self.fails = bench, [], HOURS, False

    def __call__(self, request):
        name = request.headers.get("X-Amz-Target", request.path).rpartition(".")[2]
        name = ATHENA.get(name, name)
        self.calls.append(name)

        def state(*states):
            return states[0 if self.bench.elapsed < self.ends_at else 2 if self.fails else 1]

        step = {"Id": "job-1", "Status": {"State": state("RUNNING", "COMPLETED", "FAILED")}}
        container = {"name": "c", "lastStatus": "STOPPED", "exitCode": int(self.fails)}
        task = {"taskArn": ARN, "lastStatus": state("RUNNING", "STOPPED", "STOPPED"), "containers": [container]}
        job = {"jobId": "job-1", "status": state("RUNNING", "SUCCEEDED", "FAILED"), "container": {}, "attempts": []}
        query = {"Status": {"State": "CANCELLED" if "StopQueryExecution" in self.calls else job["status"]}}
        return {
            "StartJobRun": {"JobRunId": "job-1"},
            "GetJobRun": {"JobRun": {"JobRunState": job["status"]}},
            "GetCrawler": {
                "Crawler": {"State": state("RUNNING", "READY", "READY"), "LastCrawl": {"Status": job["status"]}}
            },
            "StartQueryExecution": {"QueryExecutionId": "job-1"},
            "GetQueryExecution": {"QueryExecution": query},
            "AddJobFlowSteps": {"StepIds": ["job-1"]},
            "ListSteps": {"Steps": [step]},
            "DescribeStep": {"Step": step},
            "RunJobFlow": {"JobFlowId": "job-1"},
            "DescribeCluster": {
                "Cluster": {"Status": {"State": state("STARTING", "WAITING", "TERMINATED_WITH_ERRORS")}}
            },
            "RunTask": {"tasks": [task], "failures": []},
            "DescribeTasks": {"tasks": [task], "failures": []},
            "ExecuteStatement": {"Id": "job-1"},
            "DescribeStatement": {"Id": "job-1", "Status": state("STARTED", "FINISHED", "FAILED")},
            "/v1/submitjob": {"jobId": "job-1", "jobName": "j"},
            "/v1/describejobs": {"jobs": [job]},
            "/virtualclusters/v/jobruns": {"id": "job-1", "virtualClusterId": "v"},
            "/virtualclusters/v/jobruns/job-1": {"jobRun": {"state": step["Status"]["State"]}},
            "GetLogEvents": {"events": [] if b"nextToken" in request.body else [LINE], "nextForwardToken": "end"},
            "/applications/app": {"application": {"state": "STARTED"}},
            "/applications/app/jobruns": {"jobRunId": "job-1"},
            "/applications/app/jobruns/job-1": {"jobRun": {"state": state("RUNNING", "SUCCESS", "FAILED")}},
        }.get(name, {})


@pytest.fixture
def aws(bench, monkeypatch):
    made = Aws(bench)
    with servers.web(made) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        yield made


SLOWLY = {"waiter_delay": 3600}
WAITS = {
    "athena.AthenaOperator": ("StartQueryExecution", "job-1", {"query": "select 1", "sleep_time": 3600}),
    "batch.BatchOperator": (
        "/v1/submitjob",
        "job-1",
        {"job_name": "j", "job_definition": "d", "job_queue": "q", "poll_interval": 3600, "max_retries": 100},
    ),
    "ecs.EcsRunTaskOperator": ("RunTask", None, {"task_definition": "d", "cluster": "c", "overrides": {}, **SLOWLY}),
    "emr.EmrAddStepsOperator": (
        "AddJobFlowSteps",
        ["job-1"],
        {"job_flow_id": "j", "steps": [{"Name": "s", "HadoopJarStep": {"Jar": "j"}}], **SLOWLY},
    ),
    "emr.EmrContainerOperator": (
        "/virtualclusters/v/jobruns",
        "job-1",
        {
            "name": "n",
            "virtual_cluster_id": "v",
            "execution_role_arn": ARN,
            "release_label": "r",
            "job_driver": {},
            "poll_interval": 3600,
        },
    ),
    "emr.EmrCreateJobFlowOperator": (
        "RunJobFlow",
        "job-1",
        {"job_flow_overrides": {"Name": "n", "Instances": {}}, "emr_conn_id": None, **SLOWLY},
    ),
    "emr.EmrServerlessStartJobOperator": (
        "/applications/app/jobruns",
        "job-1",
        {"application_id": "app", "execution_role_arn": ARN, "job_driver": {"hive": {"query": "q"}}, **SLOWLY},
    ),
    "glue.GlueJobOperator": ("StartJobRun", "job-1", {"job_poll_interval": 3600, "waiter_max_attempts": 1}),
    "glue_crawler.GlueCrawlerOperator": ("StartCrawler", "c", {"config": {"Name": "c"}, "poll_interval": 3600}),
    "glue_crawler.GlueCrawlerRunOperator": ("StartCrawler", "c", {"crawler_name": "c", "poll_interval": 3600}),
    "redshift_data.RedshiftDataOperator": (
        "ExecuteStatement",
        ["job-1"],
        {"sql": "select 1", "database": "d", "cluster_identifier": "c", "poll_interval": 3600},
    ),
}


def run(bench, name, subclass=lambda operator: operator, **options):
    from pkgutil import resolve_name

    waits = {} if name.startswith("athena") else {"wait_for_completion": True}
    operator = subclass(resolve_name(f"{OPERATORS}.{name}"))
    return bench.alone(lambda: operator(task_id="t", **waits | WAITS[name][2] | options))


def test_every_operator_that_is_deferred_unasked_is_tested():
    from tidewheel.authoring.deferral.unasked import RULES

    assert RULES.keys() == WAITS.keys()


@pytest.mark.parametrize("name", WAITS)
def test_a_two_hour_job_starts_once_and_holds_no_worker(bench, aws, name):
    start, result, _ = WAITS[name]
    done = run(bench, name)
    assert (done.errors["t"], done.results["t"], bench.took, aws.calls.count(start)) == (None, result, HOURS, 1)
    assert done.log("t").count("Deferred to") == 2


@pytest.mark.parametrize("name", [name for name in WAITS if "crawler" not in name])
def test_a_job_that_fails_fails_its_task(bench, aws, name):
    aws.fails, aws.ends_at = True, 3600
    done = run(bench, name)
    assert (done.state, bench.took) == ("failed", 3600) and "KeyError" not in done.errors["t"]


def test_a_jobs_own_log_is_copied_once(bench, aws):
    done = run(bench, "ecs.EcsRunTaskOperator", awslogs_group="g", awslogs_stream_prefix="p", container_name="c")
    assert (done.results["t"], done.log("t").count("] from the job")) == ("from the job", 1)


@pytest.mark.parametrize("name", ["emr.EmrAddStepsOperator", "glue.GlueJobOperator", "ecs.EcsRunTaskOperator"])
def test_a_task_that_would_not_wait_does_not(bench, aws, name):
    done = run(bench, name, wait_for_completion=False)
    assert (done.state, bench.took, aws.calls.count(WAITS[name][0])) == ("success", 0, 1)


@pytest.mark.parametrize(
    ("name", "clean_up"),
    [("emr.EmrCreateJobFlowOperator", "TerminateJobFlows"), ("ecs.EcsRunTaskOperator", "StopTask")],
)
def test_a_limit_on_attempts_holds_and_so_does_the_clean_up(bench, aws, name, clean_up):
    done = run(bench, name, waiter_delay=600, waiter_max_attempts=3)
    assert (done.state, aws.calls[-1]) == ("failed", clean_up)
    assert 1200 <= bench.took <= 1800


def test_asking_to_defer_keeps_the_triggers_own_limit(bench, aws):
    done = run(bench, "glue.GlueJobOperator", deferrable=True, waiter_delay=60, waiter_max_attempts=3)
    assert "max attempts" in done.errors["t"] and bench.took == 120


def test_execution_timeout_stops_the_query(bench, aws):
    done = run(bench, "athena.AthenaOperator", execution_timeout=timedelta(minutes=90))
    assert (done.state, bench.took, aws.calls.count("StopQueryExecution")) == ("failed", 5400, 1)


def test_a_subclass_with_more_to_do_after_the_wait_is_not_deferred(bench, aws):
    def subclass(operator):
        class Louder(operator):
            def execute(self, context):
                return super().execute(context).upper()

        return Louder

    aws.ends_at = 0
    assert run(bench, "glue.GlueJobOperator", subclass).results["t"] == "JOB-1"


def test_a_wildcard_is_more_than_a_prefix(bench, monkeypatch):
    import boto3
    from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor, S3PrefixSensor
    from moto import mock_aws

    def make():
        options = {"bucket_name": "lake", "timeout": 0, "soft_fail": True}
        S3KeySensor(task_id="zip", bucket_key="in/*.zip", wildcard_match=True, **options)
        S3KeySensor(task_id="txt", bucket_key="in/*.txt", wildcard_match=True, **options)
        S3PrefixSensor(task_id="in", prefix="in", **options)
        S3PrefixSensor(task_id="out", prefix="out", **options)

    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with mock_aws():
        s3 = boto3.client("s3")
        s3.create_bucket(Bucket="lake")
        s3.put_object(Bucket="lake", Key="in/a.txt")
        assert bench.alone(make).states == {"zip": "skipped", "txt": "success", "in": "success", "out": "skipped"}


@pytest.mark.parametrize("options", [{"mode": "poke"}, {"mode": "reschedule"}, {"deferrable": True}])
@pytest.mark.parametrize(("status", "state"), [(403, "failed"), (404, "skipped")])
def test_soft_fail_does_not_hide_a_refusal_in_any_mode(bench, monkeypatch, options, status, state):
    from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor

    with servers.web(lambda _: (status if bench.elapsed else 404, {})) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        options |= {"bucket_key": "s3://lake/a", "soft_fail": True, "timeout": 60}
        assert bench.alone(lambda: S3KeySensor(task_id="s", **options)).states["s"] == state
