"""Packages that requirements.txt names, on the deployed stack.

Installing and unpacking them takes minutes, so it runs only on demand:

    pytest tests/stack/requested.py
"""

import pytest
from tests.stack.test_providers import finished

from tidewheel.engine import catalog
from tidewheel.model.views import TriggerRequest

pytestmark = pytest.mark.stack

REQUIRING = """
    from airflow import DAG
    from airflow.decorators import task
    from airflow.operators.bash import BashOperator
    from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor

    with DAG("requiring_ID", schedule=None):
        @task
        def pandas():
            import pandas

            return int(pandas.DataFrame({"n": [1, 2, 3]})["n"].sum())

        @task.virtualenv(requirements=["six"], system_site_packages=False)
        def isolated():
            import six

            return six.PY3

        pandas(), isolated()
        BashOperator(task_id="aws", bash_command="aws s3 cp s3://{{ dag_run.conf.bucket }}/word_ID -")
        late = "s3://{{ dag_run.conf.bucket }}/late_ID"
        S3KeySensor(task_id="deferred", bucket_key=late, deferrable=True, poke_interval=1)
"""


@pytest.mark.timeout(600)
def test_pandas_and_the_aws_command_from_requirements(stack, upload, unique):
    bucket, dag_id = stack.outputs["InboxBucket"], f"requiring_{unique}"
    stack.drop(f"word_{unique}", b"tide")
    upload(requiring=REQUIRING)
    stack.registered(dag_id)
    stack.upload({"requirements.txt": "apache-airflow==2.10.5\npandas\nawscli\n"})
    try:
        stack.until(lambda: catalog.live(stack.service.world).code.environment, 240)
        run = stack.service.runs.trigger(TriggerRequest(dag_id, conf={"bucket": bucket}))
        stack.until(lambda: "Deferred to" in stack.log(run, "deferred"), 120)
        stack.drop(f"late_{unique}")
        assert finished(stack, run) == {"pandas": 6, "isolated": True, "aws": "tide"}
    finally:
        stack.remove("requirements.txt")
