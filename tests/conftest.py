import os
import tempfile

import pytest

# Tests run in several processes, whose BLAS threads would otherwise spin against one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_configure(config):
    """Keep compiled code out of the user's cache. The workers of one run share a fresh one."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["FASTAD_CACHE_DIR"] = folder.name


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
