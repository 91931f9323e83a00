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

from bench.methods import METHODS
from bench.problems import GROUPS
from bench.trial import Trial

ROOT = Path(__file__).parents[1]
SECONDS_TO_SETTLE = 0.05


class WorkerFailed(Exception):
    """The child ended early. The message is the end of its error output."""


def is_installed(python: str, package: str) -> bool:
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({package!r}))"
    return subprocess.run([python, "-c", probe], check=False).returncode == 0


def _with_empty_caches(folder: str) -> dict[str, str]:
    flags = filter(None, [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={folder}"])
    names = ("NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
    return {**os.environ, **dict.fromkeys(names, folder), "PYTENSOR_FLAGS": ",".join(flags)}


@contextmanager
def started(
    python: str, method: str, group: str, index: int, directions: int
) -> Iterator[tuple[dict, Callable[[], float]]]:
    """Yield what a verified trial reports of itself, and a function that times one round."""
    with (
        tempfile.TemporaryDirectory() as caches,
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [python, "-m", "bench.worker", method, group, str(index), str(directions)],
            cwd=ROOT,
            env=_with_empty_caches(caches),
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


def serve(method: str, group: str, index: str, directions: str) -> None:
    # Whatever a tool prints must not be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    trial = Trial(METHODS[method], GROUPS[group][int(index)], int(directions))
    report = {
        "version": sys.modules[trial.method.package].__version__,
        "error": trial.error,
        "import_seconds": trial.import_seconds,
        "first_call_seconds": trial.first_call_seconds,
        "sampled_directions": len(trial.coordinates) if trial.is_sampled else None,
    }
    print(json.dumps(report), file=answers, flush=True)
    for _ in sys.stdin:
        print(json.dumps(trial.time_round()), file=answers, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
