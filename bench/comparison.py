"""Methods side by side on one problem."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench import worker
from bench.methods import BASELINE, METHODS, PEERS
from bench.processes import WorkerFailed

_LARGE = (BASELINE, "two_threads", "one_thread", *PEERS, "numpy")
_PER_PARAMETER = [name for name, method in METHODS.items() if method.per_parameter]

# What each group runs unless methods are named.
USUAL_METHODS = {
    "large": _LARGE,
    "likelihoods": _LARGE,
    "small": (BASELINE, *PEERS, "numpy"),
    "float32": (BASELINE, *PEERS),
    "jacobian": (BASELINE, *PEERS),
    "hessian": (BASELINE, *PEERS),
    "scaling": (BASELINE, *_PER_PARAMETER, "numpy"),
    "loops": (BASELINE, "njit"),
    "longer": (BASELINE,),
    "uncached": (BASELINE,),
    "tenfold": (BASELINE,),
}


def compare(
    case: worker.Case, pythons: dict[str, str], directions: int, rounds: int, scratch: Path
) -> dict:
    """Run each method in `pythons` under its interpreter. One that fails is given no time."""
    problem, reports, failures, timers = case.problem, {}, {}, {}
    names = [name for name in pythons if problem.suits(name)]
    with tempfile.TemporaryDirectory(dir=scratch) as folder, ExitStack() as workers:

        def start(name: str) -> None:
            starting = worker.started(pythons[name], name, case, directions, Path(folder))
            try:
                reports[name], timers[name] = workers.enter_context(starting)
            except WorkerFailed as failure:
                failures[name] = str(failure)

        for name in names:
            if METHODS[name].starts_alone:
                start(name)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(start, [name for name in names if not METHODS[name].starts_alone]))

        results = {name: {**reports[name], "rounds": []} for name in names if name in reports}
        # The methods take turns, so that a slow spell of the machine falls on all of them.
        for _ in range(rounds):
            for name in list(results):
                try:
                    results[name]["rounds"].append(timers[name]())
                except WorkerFailed as failure:
                    failures[name] = str(failure)
                    del results[name]

    baseline = min(results[BASELINE]["rounds"]) if BASELINE in results else None
    for result in results.values():
        result["seconds"] = min(result["rounds"])
        result["ratio"] = result["seconds"] / baseline if baseline else None
    return {
        "group": case.group,
        "problem": f"{problem.transform}({problem.name})" if problem.transform else problem.name,
        "parameters": problem.arguments()[0].size,
        "methods": results,
        "failures": failures,
    }
