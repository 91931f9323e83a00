import os

# Tests run in several processes, whose BLAS threads would otherwise spin against one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
