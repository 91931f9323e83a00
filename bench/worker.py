"""A trial in a process of its own, so that tools share no threads, caches or library versions.

The child answers its start with one line of JSON, and each line of input with one round's time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bench.methods import BASELINE, METHODS
from bench.problems import GROUPS, QUICK_GROUPS, Problem
from bench.processes import ROOT, WorkerFailed, environment
from bench.trial import Trial

SECONDS_TO_SETTLE = 0.2


class Case(NamedTuple):
    """Where a child finds its problem."""

    group: str
    index: int
    quick: bool = False

    @property
    def problem(self) -> Problem:
        return (QUICK_GROUPS if self.quick else GROUPS)[self.group][self.index]


@contextmanager
def started(
    python: str, method: str, case: Case, directions: int, folder: Path
) -> Iterator[tuple[dict, Callable[[], float]]]:
    """Yield what a verified trial reports of itself, and a function that times one round.

    `folder` is the problem's own, inside one that lasts for the whole run.
    """
    request = json.dumps([method, case, directions, str(folder)])
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [python, "-m", "bench.worker", request],
            cwd=ROOT,
            env=environment(folder, METHODS[method].threads),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
        ) as child,
    ):

        def receive():
            if line := child.stdout.readline():
                return json.loads(line)
            status = child.wait()
            log.seek(0)
            raise WorkerFailed(log.read()[-2000:].strip() or f"it ended with status {status}")

        def time_round() -> float:
            # The previous method's idle threads spin for a while, and would take a core.
            time.sleep(SECONDS_TO_SETTLE)
            # If the child has died, `receive` says why.
            with suppress(BrokenPipeError):
                child.stdin.write(b"\n")
            return receive()

        yield receive(), time_round


def _fastad_facts(trial: Trial, method: str, group: str) -> dict:
    import fastad

    facts = {"threads": fastad.get_num_threads(), "compiles": fastad.cache_info().compiles}
    if method == BASELINE and group in ("uncached", "tenfold"):
        report = fastad.explain(fastad.value_and_grad(trial.problem.function), *trial.args)
        facts["temporary_bytes"] = report.temporary_bytes
    return facts


def serve(method: str, case: list, directions: int, folder: str) -> None:
    # Whatever a tool prints must not be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    case = Case(*case)
    trial = Trial(METHODS[method], case.problem, directions, Path(folder))
    report = {
        "version": sys.modules[trial.method.package].__version__,
        "error": trial.error,
        "first_result_seconds": trial.first_result_seconds if trial.method.starts_alone else None,
        "sampled_directions": len(trial.coordinates) if trial.is_sampled else None,
    }
    if trial.method.package == "fastad":
        report |= _fastad_facts(trial, method, case.group)
    print(json.dumps(report), file=answers, flush=True)
    for _ in sys.stdin:
        print(json.dumps(trial.time_round()), file=answers, flush=True)


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
