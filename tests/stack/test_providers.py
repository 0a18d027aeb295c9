"""The real providers, on the deployed stack."""

import io
import json
import zipfile

import pytest
from tests import servers

from tidewheel.model.views import TriggerRequest

pytestmark = pytest.mark.stack

OPERATORS = """
    from airflow import DAG
    from airflow.models.baseoperator import chain
    from airflow.providers.amazon.aws.operators import glue, lambda_function, s3, sns, sqs
    from airflow.providers.amazon.aws.sensors.sqs import SqsSensor
    from airflow.providers.http.operators.http import SimpleHttpOperator
    from airflow.providers.http.sensors.http import HttpSensor
    from airflow.providers.postgres.operators.postgres import PostgresOperator

    with DAG("operators_ID", schedule=None):
        queue, bucket = "{{ dag_run.conf.queue }}", "{{ dag_run.conf.bucket }}"
        chain(
            s3.S3CreateObjectOperator(task_id="put", s3_bucket=bucket, s3_key="in/a.txt", data="{{ ds }}"),
            s3.S3ListOperator(task_id="s3", bucket=bucket, prefix="in/"),
            sqs.SqsPublishOperator(task_id="send", sqs_queue=queue, message_content="hello"),
            SqsSensor(task_id="sqs", sqs_queue=queue, poke_interval=1),
            sns.SnsPublishOperator(task_id="sns", target_arn="{{ dag_run.conf.topic }}", message="hello"),
            lambda_function.LambdaInvokeFunctionOperator(task_id="lambda", function_name="double_ID", payload="21"),
            glue.GlueJobOperator(task_id="glue", job_name="job_ID", job_poll_interval=1),
            HttpSensor(task_id="up", http_conn_id="web_ID", endpoint="health", poke_interval=1, deferrable=True),
            SimpleHttpOperator(task_id="http", http_conn_id="web_ID", endpoint="rates"),
            PostgresOperator(task_id="postgres", postgres_conn_id="db_ID", sql="SELECT 6 * 7"),
        )
"""


@pytest.fixture
def role(stack, unique):
    """The worker's, allowed to use the test's services as its owner would allow it."""
    arn = stack.clients["lambda"].get_function_configuration(FunctionName=stack.function("Worker"))["Role"]
    policy = {"RoleName": arn.rpartition("/")[2], "PolicyName": unique}
    actions = ["s3:*", "sqs:*", "sns:*", "lambda:InvokeFunction", "glue:*"]
    statement = {"Effect": "Allow", "Action": actions, "Resource": f"*{unique}*"}
    stack.clients["iam"].put_role_policy(**policy, PolicyDocument=json.dumps({"Statement": [statement]}))
    yield arn
    stack.clients["iam"].delete_role_policy(**policy)


def finished(stack, run):
    ended = stack.ended(run.dag_id, 180)
    assert ended.state == "success", [task.error for task in stack.service.runs.tasks(run.dag_id, run.run_id)]
    return stack.results(run)


def test_the_default_providers_operators(stack, upload, unique, role):
    aws, bucket, code, looks = stack.clients, f"data-{unique}", io.BytesIO(), []
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("f.py", "def handle(event, context): return event * 2")
    function = {"Runtime": "python3.12", "Role": role, "Handler": "f.handle", "Code": {"ZipFile": code.getvalue()}}
    aws["lambda"].create_function(FunctionName=f"double_{unique}", **function)
    aws["s3"].create_bucket(Bucket=bucket)
    aws["s3"].put_object(Bucket=bucket, Key="job.py", Body=b"import time; time.sleep(2)")
    command = {"Name": "pythonshell", "ScriptLocation": f"s3://{bucket}/job.py"}
    aws["glue"].create_job(Name=f"job_{unique}", Role=role, Command=command)
    conf = {
        "bucket": bucket,
        "queue": aws["sqs"].create_queue(QueueName=unique)["QueueUrl"],
        "topic": aws["sns"].create_topic(Name=unique)["TopicArn"],
    }

    def answer(request):
        looks.append(request.path)
        return (404, {}) if len(looks) < 3 else {"path": request.path}

    with servers.postgresql() as uri, servers.web(answer) as port:
        stack.deployment.vault.set("connection", f"db_{unique}", uri)
        stack.deployment.vault.set("connection", f"web_{unique}", f"http://127.0.0.1:{port}")
        upload(operators=OPERATORS)
        stack.registered(f"operators_{unique}")
        run = stack.service.runs.trigger(TriggerRequest(f"operators_{unique}", conf=conf))
        results = finished(stack, run)

    (job,) = aws["glue"].get_job_runs(JobName=f"job_{unique}")["JobRuns"]
    (received,) = stack.service.runs.xcoms(run.dag_id, run.run_id, key="messages")
    assert (results["s3"], results["lambda"], results["glue"]) == (["in/a.txt"], "42", job["Id"])
    assert results["http"] == '{"path": "/rates"}' and "42" in str(results["postgres"])
    assert json.loads(received.value)[0]["Body"] == "hello" and results["sns"]["MessageId"]
    assert "Deferred to" in stack.log(run, "glue") and "Deferred to" in stack.log(run, "up")
