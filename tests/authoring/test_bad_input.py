"""A mistake in a DAG file gives its line and a remedy, and harms no other DAG."""

import pytest

from tidewheel import limits

OPEN = 'with DAG("bad", schedule=None):\n'
MISTAKES = {
    "syntax": ("x = 1\ndef broken(:\n", 3, "Correct this line"),
    "exit": ("import sys\nsys.exit(3)", 3, "sys.exit(3)"),
    "raises": ("1 / 0", 2, "ZeroDivisionError"),
    "unknown name": ("with DAG('bad'):\n    Bash(task_id='a')", 3, "'Bash' is not defined"),
    "missing package": ("import no_such_package", 2, "requirements.txt"),
    "missing provider": ("import airflow.providers.apache.kylin", 2, "apache-airflow-providers-apache-kylin"),
    "misspelt import": ("from airflow.operators.bash import BashOperater", 2, "Did you mean 'BashOperator'?"),
    "uncalled task": (OPEN + "    EmptyOperator(task_id='a') >> task(print)", 3, "Call it"),
    "missing argument": (OPEN + "    BashOperator(task_id='a', bash_comand='x')", 3, "Did you mean 'bash_command'?"),
    "looping over a result": (OPEN + "    a, b = task(lambda: 1, task_id='a')()", 3, "expand()"),
    "mapping over text": (OPEN + "    BashOperator.partial(task_id='a').expand(bash_command='x')", 3, "Pass a list"),
}
REFUSALS = {
    "cycle": (
        OPEN + "    a, b = EmptyOperator(task_id='a'), EmptyOperator(task_id='b')\n    a >> b\n    b >> a",
        5,
        "a >> b >> a",
    ),
    "own upstream": (OPEN + "    a = EmptyOperator(task_id='a')\n    a >> a", 4, "a >> a"),
    "task id twice": (OPEN + "    EmptyOperator(task_id='a')\n    EmptyOperator(task_id='a')", 4, "first on line 3"),
    "DAG id twice": ("a = DAG('bad', schedule=None)\nb = DAG('bad', schedule=None)", 3, "first on line 2"),
    "bad cron": ("d = DAG('bad', schedule='61 * * * *', catchup=False)", 2, "61"),
    "cron that never fires": ("d = DAG('bad', schedule='0 0 30 2 *', catchup=False)", 2, "never"),
    "DAG argument": ("d = DAG('bad', shedule=None)", 2, "Did you mean 'schedule'?"),
    "task argument": (OPEN + "    EmptyOperator(task_id='a', retrys=1)", 3, "Did you mean 'retries'?"),
    "trigger rule": (OPEN + "    EmptyOperator(task_id='a', trigger_rule='all_dne')", 3, "Did you mean 'all_done'?"),
    "id": (OPEN + "    EmptyOperator(task_id='a b')", 3, "letters, digits"),
    "long id": (OPEN + "    EmptyOperator(task_id='a' * 251)", 3, "Shorten it"),
    "date": ("d = DAG('bad', start_date=date(2024, 1, 1))", 2, "not a datetime"),
    "delay": (OPEN + "    EmptyOperator(task_id='a', retry_delay='5m')", 3, "Pass a timedelta"),
    "called callable": (OPEN + "    PythonOperator(task_id='a', python_callable=1)", 3, "without calling it"),
    "param": ("d = DAG('bad', schedule=None, params={'n': Param('x', type='integer')})", 2, "valid default"),
    **{
        listener: (f"import tidewheel; d = DAG('bad', schedule=tidewheel.{listener})", 2, remedy)
        for listener, remedy in {
            "OnFile('./in/*')": "key within the bucket",
            "OnFile('in/')": "End it with *",
            "OnFile('in/*.{csv,json}')": "one listener for each",
            "OnFile('*', bucket='s3://lake')": "name alone",
            "OnMessage('arn:aws:sqs:us-east-1:123456789012:orders')": "name alone",
            "OnWebhook('/hooks/refresh')": "letters, digits",
        }.items()
    },
    "too wide": (
        OPEN + f"    BashOperator.partial(task_id='a').expand(bash_command=['x'] * {limits.TASKS_PER_EXPANSION + 1})",
        3,
        "Batch them",
    ),
}


@pytest.mark.parametrize(("source", "line", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_file_that_cannot_finish_loading(parse, source, line, words):
    parsed = parse(source)
    [error] = parsed.errors
    assert (error.file, error.line, parsed.graphs) == ("pipeline.py", line, ())
    assert words in error.message


@pytest.mark.parametrize(("source", "line", "words"), REFUSALS.values(), ids=REFUSALS)
def test_a_refused_dag_leaves_the_others_in_its_file(parse, source, line, words):
    parsed = parse(source + "\ngood = DAG('good', schedule=None)")
    [error] = parsed.errors
    assert error.line == line
    assert words in error.message
    assert [graph.profile.dag_id for graph in parsed.graphs] == ["good"]


@pytest.mark.parametrize("name", ["catchup", "is_paused_upon_creation", "fail_fast"])
def test_false_as_text_gets_a_warning(parse, name):
    parsed = parse(f"d = DAG('d', schedule=None, {name}='False')")
    assert [(each.line, each.message.split(",")[0]) for each in parsed.warnings] == [(2, f"{name} is the text 'False'")]
    assert parsed.graphs[0].profile.paused_at_creation in (None, True)


def test_spaces_around_an_id_are_trimmed_with_a_warning(parse):
    parsed = parse("with DAG(' spaced ', schedule=None):\n    EmptyOperator(task_id='a ')")
    assert (parsed.graphs[0].profile.dag_id, parsed.graphs[0].nodes[0].task_id) == ("spaced", "a")
    assert [warning.line for warning in parsed.warnings] == [2, 3]


@pytest.mark.parametrize(
    "body",
    [
        "chain(*[EmptyOperator(task_id=f't{n}') for n in range(10_000)])",
        "reduce(lambda value, _: step(value), range(10_000), 0)",
        "with TaskGroup('g') as g: chain(*[EmptyOperator(task_id=f't{n}') for n in range(9_999)])\n"
        "    g >> EmptyOperator(task_id='last')",
    ],
    ids=["operators", "taskflow", "group"],
)
def test_a_chain_of_ten_thousand_tasks_loads(parse, body):
    parsed = parse(f"from functools import reduce\n@task\ndef step(value): ...\n{OPEN}    {body}")
    assert parsed.errors == ()
    nodes = parsed.graphs[0].nodes
    assert [node.upstream for node in nodes] == [(), *((n,) for n in range(9_999))]
    assert nodes[0].priority == 10_000


def test_a_cycle_through_ten_thousand_tasks_is_reported_briefly(parse):
    [error] = parse(
        OPEN + "    t = [EmptyOperator(task_id=f't{n}') for n in range(10_000)]\n    chain(*t, t[0])"
    ).errors
    assert "cycle" in error.message
    assert len(error.message) < 300


def test_an_endless_loop_of_tasks_is_stopped_at_the_limit(parse):
    [error] = parse(
        "from itertools import count\n" + OPEN + "    for n in count(): EmptyOperator(task_id=f't{n}')"
    ).errors
    assert (error.line, f"{limits.TASKS_PER_DAG:,}" in error.message) == (4, True)


def test_a_callback_that_cannot_be_called_gets_a_warning(parse):
    [warning] = parse(OPEN + "    EmptyOperator(task_id='a', on_failure_callback='alert')").warnings
    assert (warning.line, "on_failure_callback" in warning.message) == (3, True)
