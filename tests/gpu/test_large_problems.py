"""The benchmark's large problems, with their gradients."""

import numpy as np
import pytest

import fastad
from bench import roofline
from bench.gpu_problems import TOLERANCES, hundredfold
from bench.problems import GROUPS, Repeated
from fastad.compiler.gpu import compile_for_gpu
from gpu.assembler import ARCHITECTURES, assemble
from gpu.traced import program_of

SIZES = dict(zip(GROUPS["large"], hundredfold(), strict=True))


class Blank:
    """Stands in for a random generator, and gives arrays that take no memory."""

    def normal(self, loc=0, scale=1, size=()):
        return np.broadcast_to(0.0, size)

    def integers(self, low, high, size):
        return np.broadcast_to(0, size)


def outline(problem, dtype):
    """Arguments of a problem's shapes, whose pages are never touched."""
    x, *data = problem.draw(Blank())
    copies = problem.copies if isinstance(problem, Repeated) else 1
    shapes = [x.shape, *((copies * len(a), *a.shape[1:]) for a in data)]
    dtypes = [dtype if a.dtype.kind == "f" else a.dtype for a in (x, *data)]
    return list(map(np.zeros, shapes, dtypes))


@pytest.mark.parametrize("problem", SIZES, ids=lambda problem: problem.name)
def test_the_benchmark_has_100_times_the_work(problem):
    count = lambda x: roofline.work(x.name, outline(x, "float32"))["operations"]
    assert count(SIZES[problem]) / count(problem) == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "is_hundredfold",
    [pytest.param(False, marks=pytest.mark.slow), True],
    ids=["ordinary", "hundredfold"],
)
@pytest.mark.parametrize("problem", SIZES, ids=lambda problem: problem.name)
def test_ptxas_spills_nothing(problem, is_hundredfold, dtype):
    args = outline(SIZES[problem] if is_hundredfold else problem, dtype)
    planned = compile_for_gpu(program_of(fastad.value_and_grad(problem.function), *args))
    for capability in ARCHITECTURES:
        assert assemble(planned.text, capability) == dict.fromkeys(planned.names, 0)
