"""Random DAGs as plain data, and building one with whichever `airflow` can be imported."""

import random
from datetime import datetime

RULES = [
    *("all_success", "all_failed", "all_done", "all_skipped", "one_success", "one_failed", "one_done", "always"),
    *("none_failed", "none_failed_min_one_success", "none_skipped"),
]
KINDS = {"plain": 14, "branch": 2, "short_circuit": 1, "mapped": 2, "mapped_over": 2, "setup": 1, "teardown": 1}
OUTCOMES = {"success": 5, "failed": 2, "skipped": 2}


def draw(seed, version):
    """Each task's upstream tasks come before it."""
    chance = random.Random(f"{version}/{seed}")
    rules = [*RULES, "all_done_min_one_success"] if version == 3 else RULES

    def pick(weights, count=1):
        return chance.choices(list(weights), list(weights.values()), k=count)

    tasks = []
    for index in range(chance.randint(4, 10)):
        [kind] = pick(KINDS)
        up = sorted(chance.sample(range(index), min(index, chance.choice((0, 1, 1, 2, 2, 3)))))
        sources = [other for other in up if tasks[other]["kind"] == "plain"]
        if kind == "mapped_over" and not sources:
            kind = "mapped"
        if kind == "teardown":
            up = sorted({*up, *(other for other in range(index) if tasks[other]["kind"] == "setup")})
        task = {"kind": kind, "up": up, "does": pick(OUTCOMES, 3 if "mapped" in kind else 1)}
        follows_setup = any(tasks[other]["kind"] == "setup" for other in up)
        if kind != "teardown" and not follows_setup and chance.random() < 0.75:
            task["rule"] = chance.choice(rules)
        if kind == "mapped_over":
            task["over"] = chance.choice(sources)
        if kind in ("plain", "mapped"):
            task["length"] = chance.choice((0, 1, 2, 2, 3))
        if kind in ("short_circuit", "teardown"):
            task["flag"] = chance.random() < 0.5
        tasks.append(task)
    for index, task in enumerate(tasks):
        if task["kind"] == "branch":
            task["follow"] = [n for n, other in enumerate(tasks) if index in other["up"] and chance.random() < 0.5]
    return tasks


def build(dag_id, version, tasks):
    from airflow.exceptions import AirflowSkipException

    if version == 2:
        from airflow import DAG
        from airflow.decorators import task as decorator
    else:
        from airflow.sdk import DAG
        from airflow.sdk import task as decorator

    def body(task, result):
        def act(item=0):
            if task["does"][item] == "failed":
                raise RuntimeError("on purpose")
            if task["does"][item] == "skipped":
                raise AirflowSkipException("on purpose")
            return result

        return act

    made = []
    with DAG(dag_id, schedule=None, start_date=datetime(2024, 1, 1), max_active_tasks=1) as dag:
        for index, task in enumerate(tasks):
            kind, items = task["kind"], list(range(task.get("length", 0)))
            options = {"task_id": f"t{index}", "priority_weight": -index, "weight_rule": "absolute"}
            options |= {"trigger_rule": task["rule"]} if "rule" in task else {}
            if kind == "branch":
                one = decorator.branch(**options)(body(task, [f"t{n}" for n in task["follow"]]))()
            elif kind == "short_circuit":
                one = decorator.short_circuit(**options, ignore_downstream_trigger_rules=task["flag"])(body(task, 0))()
            elif "mapped" in kind:
                one = decorator(**options)(body(task, 1)).expand(item=made[task["over"]] if "over" in task else items)
            else:
                one = decorator(**options)(body(task, items))()
            if kind == "setup":
                one.as_setup()
            if kind == "teardown":
                one.as_teardown(on_failure_fail_dagrun=task["flag"])
            for other in task["up"]:
                made[other] >> one
            made.append(one)
    return dag
