"""Methods side by side on one problem, and their ratios over a group of problems."""

import statistics
from collections import defaultdict
from contextlib import ExitStack

from bench import worker
from bench.methods import BASELINE
from bench.problems import GROUPS


def compare(group: str, index: int, pythons: dict[str, str], directions: int, rounds: int) -> dict:
    """Run each method in `pythons` under its interpreter. One that fails is given no time."""
    results, failures, timers = {}, {}, {}
    with ExitStack() as workers:
        for method, python in pythons.items():
            if not GROUPS[group][index].suits(method):
                continue
            try:
                starting = worker.started(python, method, group, index, directions)
                report, timers[method] = workers.enter_context(starting)
                results[method] = {**report, "rounds": []}
            except worker.WorkerFailed as failure:
                failures[method] = str(failure)
        # The methods take turns, so that a slow spell of the machine falls on all of them.
        for _ in range(rounds):
            for method in list(results):
                try:
                    results[method]["rounds"].append(timers[method]())
                except worker.WorkerFailed as failure:
                    failures[method] = str(failure)
                    del results[method]

    baseline = min(results[BASELINE]["rounds"]) if BASELINE in results else None
    for result in results.values():
        result["seconds"] = min(result["rounds"])
        result["ratio"] = result["seconds"] / baseline if baseline else None
    problem = GROUPS[group][index]
    return {
        "group": group,
        "problem": problem.name,
        "parameters": problem.arguments()[0].size,
        "methods": results,
        "failures": failures,
    }


def summarise(rows: list[dict]) -> dict:
    """Return each method's time over the baseline's, across the rows in which both ran."""
    ratios = defaultdict(list)
    for row in rows:
        for method, result in row["methods"].items():
            if method != BASELINE and result["ratio"] is not None:
                ratios[method].append(result["ratio"])
    return {
        method: {
            "geometric_mean": statistics.geometric_mean(found),
            "lowest": min(found),
            "highest": max(found),
            "problems": len(found),
        }
        for method, found in ratios.items()
    }


def growth(rows: list[dict]) -> dict:
    """Return the baseline's times in the `longer` group over those in the `loops` group."""
    found = {(row["group"], row["problem"]): row["methods"].get(BASELINE) for row in rows}
    return {
        name: {key: long[key] / short[key] for key in ("seconds", "first_call_seconds")}
        for (group, name), long in found.items()
        if group == "longer" and long and (short := found.get(("loops", name)))
    }
