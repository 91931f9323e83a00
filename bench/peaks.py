"""The machine's streaming bandwidth and arithmetic peak, measured without fastad.

The arguments are a number of threads, and the sizes in bytes at which to measure the bandwidth.
The environment must hold BLAS to the same number of threads.
"""

import json
import sys
import timeit
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

ROUNDS = 7
BYTES_PER_ROUND = 10**9
MATRIX_SIDE = 1920


@numba.njit(nogil=True)
def stream(words, passes):
    # Integer sums vectorise as they stand, and mixing in `turn` keeps the passes from merging.
    total = 0
    for turn in range(passes):
        for i in range(len(words)):
            total += words[i] ^ turn
    return total


def bandwidth(size: int, threads: int) -> float:
    """Return the bytes read in a second, when each thread goes over its part of `size` bytes."""
    words = np.ones(size // 8 + 8 * (threads + 1), np.int64)
    # Each part starts a cache line, so that no load is split.
    first, length = -words.ctypes.data % 64 // 8, -(-size // (64 * threads)) * 8
    parts = [words[first + k * length :][:length] for k in range(threads)]
    passes = max(1, BYTES_PER_ROUND // size)
    with ThreadPoolExecutor(threads) as pool:
        timer = timeit.Timer(lambda: list(pool.map(stream, parts, [passes] * threads)))
        return passes * sum(part.nbytes for part in parts) / min(timer.repeat(ROUNDS, 1))


def arithmetic_peak() -> float:
    """Return the float64 operations in a second of a product of large matrices."""
    a, b, product = np.random.default_rng(0).random((3, MATRIX_SIDE, MATRIX_SIDE))
    seconds = min(timeit.repeat(lambda: np.matmul(a, b, out=product), repeat=ROUNDS, number=1))
    return 2 * MATRIX_SIDE**3 / seconds


if __name__ == "__main__":
    threads, *sizes = map(int, sys.argv[1:])
    # BLAS goes last, since its idle threads spin for a while.
    rates = [bandwidth(size, threads) for size in sizes]
    print(json.dumps({"bandwidths": rates, "peak": arithmetic_peak()}))
