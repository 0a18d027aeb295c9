"""Runs in Prefect's environment: reads a workload from each line, and prints the seconds that it took."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner


@task(cache_policy=NO_CACHE)
def nothing():
    pass


def graph(tasks, edges):
    futures = {}
    for name in sorted(tasks, key=lambda name: name == "join"):
        futures[name] = nothing.submit(wait_for=[futures[before] for before, after in edges if after == name])
    for future in futures.values():
        future.result()


for line in sys.stdin:
    tasks, edges, runs = json.loads(line)
    flows = [flow(graph, task_runner=ThreadPoolTaskRunner(max_workers=8)) for _ in range(runs)]
    began = time.perf_counter()
    with ThreadPoolExecutor(runs) as pool:
        for started in [pool.submit(each, tasks, edges) for each in flows]:
            started.result()
    print(time.perf_counter() - began, flush=True)
