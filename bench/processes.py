"""Child processes, and the caches and threads that they are given."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
THREAD_LIMITS = ("FASTAD_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
SECONDS_ALLOWED = 180


class WorkerFailed(Exception):
    """The child ended early. The message is the end of its error output."""


def is_installed(python: str, package: str) -> bool:
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({package!r}))"
    return subprocess.run([python, "-c", probe], check=False).returncode == 0


def environment(folder: Path, threads: int | None = None) -> dict[str, str]:
    """Put the caches of fastad, JAX and Numba in `folder`, and the slower compilers' beside it.

    Those spend most of a cold start on what all problems share, and their start is not timed.
    """
    shared = folder.parent
    flags = [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={shared / 'pytensor'}"]
    return {
        **os.environ,
        **dict.fromkeys(THREAD_LIMITS if threads else (), str(threads)),
        "FASTAD_CACHE_DIR": str(folder / "fastad"),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
        "NUMBA_CACHE_DIR": str(folder / "numba"),
        "TORCHINDUCTOR_CACHE_DIR": str(shared / "torch"),
        "PYTENSOR_FLAGS": ",".join(filter(None, flags)),
    }


def ask(module: str, *arguments: int, threads: int | None = None) -> dict:
    """Run a module with empty caches, and return the JSON that it prints last."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                command,
                cwd=ROOT,
                env=environment(Path(scratch, "caches"), threads),
                capture_output=True,
                text=True,
                timeout=SECONDS_ALLOWED,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise WorkerFailed(f"{' '.join(command[2:])} took over {SECONDS_ALLOWED} s") from None
    if done.returncode:
        raise WorkerFailed(done.stderr[-2000:].strip() or f"it ended with status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])
