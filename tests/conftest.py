import gc
import os
import tempfile
import zlib
from collections import Counter

import pytest

# Tests run in several processes, whose BLAS threads would otherwise spin against one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_configure(config):
    """Keep compiled code out of the user's cache. The workers of one run share a fresh one."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["FASTAD_CACHE_DIR"] = folder.name


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test marked `sampled(n)`, all but every nth case are slow."""
    seen = Counter()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            if seen[item.function] % marker.args[0]:
                item.add_marker("slow")
            seen[item.function] += 1


def pytest_collection_finish():
    # Tracing makes many objects, and each full collection would walk all that was imported.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _sample_compiles(request, monkeypatch):
    """Without the slow tests, `oracle.check` compiles in one test of four."""
    if (
        "not slow" in request.config.option.markexpr
        and zlib.crc32(request.node.nodeid.encode()) % 4
    ):
        monkeypatch.setattr("oracle.COMPILES", False)


@pytest.fixture
def threads():
    """`threads(n)` sets the number of threads until the test ends."""
    import fastad

    before = fastad.get_num_threads()
    yield fastad.set_num_threads
    fastad.set_num_threads(before)


@pytest.fixture
def tiny_chunks(monkeypatch, threads):
    """Cut even the smallest loops, and share them among three threads."""
    from fastad_kernels.cpu import chunks

    monkeypatch.setattr(chunks, "GRAIN", 2)
    monkeypatch.setattr(chunks, "WORK_PER_TOTAL", 0.01)
    threads(3)
