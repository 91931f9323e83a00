import os
import tempfile

# Tests run in several processes, whose BLAS threads would otherwise spin against one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_configure(config):
    """Keep compiled code out of the user's cache. The workers of one run share a fresh one."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["FASTAD_CACHE_DIR"] = folder.name
