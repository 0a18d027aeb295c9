import pytest

from tidewheel.model.graph import Container


def containers(parse, options="", **settings):
    source = f"""
    with DAG("etl_daily", schedule=None):
        BashOperator(task_id="train", bash_command="true", {options})
        BashOperator.partial(task_id="each", {options}).expand(bash_command=["true"])
    """
    parsed = parse(source, **settings)
    return [node.container for graph in parsed.graphs for node in graph.nodes], parsed.errors


@pytest.mark.parametrize(
    ("options", "settings", "expected"),
    [
        ("", {}, None),
        ("queue='celery', executor_config={'cpu': 512}", {}, None),
        ("queue='fargate'", {}, Container(1024, 2048)),
        ("queue='fargate'", {"fargate_cpu": 2048, "fargate_memory": 8192}, Container(2048, 8192)),
        ("queue='fargate', executor_config={'cpu': 4096}", {"fargate_memory": 2048}, Container(4096, 8192)),
        ("queue='fargate', executor_config={'memory': 30720}", {}, Container(4096, 30720)),
        ("", {"fargate_tasks": "etl_*"}, Container(1024, 2048)),
        ("", {"fargate_tasks": "other, etl_*:* cpu=256"}, Container(256, 512)),
        ("executor_config={'cpu': 512}", {"fargate_tasks": "* cpu=256"}, Container(512, 1024)),
    ],
)
def test_which_tasks_get_which_container(parse, options, settings, expected):
    assert containers(parse, options, **settings) == ([expected, expected], ())


def test_the_first_pattern_that_matches_gives_the_size(parse):
    rules = "\n  etl_*:tr* cpu=4096 memory=16384\n  etl_*:train cpu=256\n  other:each"
    assert containers(parse, fargate_tasks=rules) == ([Container(4096, 16384), None], ())


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("* cpu=4", "Use 256, 512"),
        ("* cpu=256 memory=4096", "Use 512, 1024, 2048"),
        ("* memory=16", "in MB"),
        ("* memory=16GB", "Write DAG:TASK"),
    ],
)
def test_a_size_that_fargate_lacks_is_refused_at_load(parse, rule, words):
    found, errors = containers(parse, fargate_tasks=rule)
    assert found == []
    assert words in errors[0].message
