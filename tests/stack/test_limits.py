"""What a deployed task is told when it meets Lambda's time limit, or a call that its role does not allow."""

import pytest

from tidewheel.model.views import TriggerRequest

pytestmark = pytest.mark.stack


def failure(stack, unique, body):
    dag_id = f"limited_{unique}"
    source = f"""
        import time, boto3
        from tidewheel import DAG, task
        with DAG("{dag_id}", schedule=None):
            task(lambda: {body}, task_id="t")()
    """
    stack.upload({f"{dag_id}.py": source})
    stack.registered(dag_id)
    run = stack.service.runs.trigger(TriggerRequest(dag_id))
    assert stack.ended(dag_id).state == "failed"
    stack.remove(f"{dag_id}.py")
    return stack.service.runs.tasks(dag_id, run.run_id)[0].error


def test_a_refused_call_names_the_option(stack, unique):
    call = f"boto3.client('s3').put_object(Bucket={stack.outputs['DagsBucket']!r}, Key='x')"
    error = failure(stack, unique, call)
    assert "AccessDenied" in error
    assert "task_statements" in error


def test_a_task_is_stopped_before_lambda_would_kill_it(stack, unique):
    configure, name = stack.clients["lambda"].update_function_configuration, stack.function("Worker")
    before = stack.clients["lambda"].get_function_configuration(FunctionName=name)["Timeout"]
    configure(FunctionName=name, Timeout=12)
    try:
        error = failure(stack, unique, "time.sleep(600)")
    finally:
        configure(FunctionName=name, Timeout=before)
    assert 'queue="fargate"' in error
