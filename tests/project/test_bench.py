"""The benchmark runs, its references are right, and it refuses to time a wrong answer."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

from bench import (
    comparison,
    compile_time,
    differences,
    peaks,
    plots,
    problems,
    references,
    roofline,
    summary,
    tables,
    trial,
)
from bench.methods import METHODS, Method
from bench.worker import Case

ROOT = Path(__file__).parents[2]
TINY = [
    problems.mixture(7),
    problems.damped_wave(7),
    problems.rosenbrock(7),
    problems.total_variation(4),
    problems.logistic(7, 3),
    problems.pair_potential(5),
    problems.random_effects(7, 3),
    problems.cluster_mixture(7, 2),
    problems.perceptron(5, 2),
]
LIKELIHOODS = [
    problems.censored_regression(9, 3),
    problems.negative_binomial(9, 3),
    problems.gaussian_process(9, 3),
]
LOOPS = [
    problems.garch(21),
    problems.heat(11, 11),
    problems.kepler(11),
    problems.cutoff_pairs(11, 4),
    problems.tridiagonal(11),
]
MATRICES = [
    problems.tall_jacobian(7),
    problems.square_jacobian(5, "jacfwd"),
    problems.square_jacobian(5, "jacrev"),
    problems.wide_jacobian(2, 7),
    problems.hessian_of(problems.damped_wave(7)),
    problems.hessian_of(problems.logistic(7, 3)),
    problems.rosenbrock_hvp(7),
]


def run_bench(*options):
    command = [sys.executable, "-m", "bench", *map(str, options)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_command_writes_a_table_json_and_a_plot(tmp_path):
    methods = [name for name, method in METHODS.items() if not method.is_peer]
    methods = [name for name in methods if name not in ("njit", "one_thread")]
    done = run_bench(
        *("--groups", "small", "--only", "rosenbrock", "--rounds", 1, "--directions", 4),
        *("--output", tmp_path, "--methods", *methods),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(METHODS[name].label in done.stdout for name in methods)

    results = json.loads((tmp_path / "results.json").read_text())
    (row,) = results["problems"]
    assert (list(row["methods"]), row["failures"], row["parameters"]) == (methods, {}, 11)
    errors = {name: result["error"] for name, result in row["methods"].items()}
    assert max(errors["fastad"], errors["fastad_forward"], errors["complex_step"]) < 1e-14
    assert 1e-14 < errors["central_differences"] < errors["forward_differences"] < 1e-6
    assert row["methods"]["fastad_forward"]["sampled_directions"] == 4
    assert row["methods"]["fastad"]["sampled_directions"] is None

    # The first process starts with an empty cache, and the second finds its code there.
    assert row["methods"]["fastad"]["compiles"] > 0
    assert [row["methods"]["two_threads"][key] for key in ("compiles", "threads")] == [0, 2]

    # Rounding spoils a small step, and truncation a large one.
    by_step = results["step_sweep"]["errors"]["forward_differences"]
    assert min(by_step[0], by_step[-1]) > 1e3 * min(by_step)
    assert matplotlib.image.imread(tmp_path / "gradients.png").std() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--groups", "small", "--only", "perceptron"], "no problem fits"),
        (["--rounds", "0"], "must be at least 1"),
        (["--peer-python", "no/such/python"], "is not a program"),
    ],
)
def test_bad_options_are_explained(options, message):
    done = run_bench(*options)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize("problem", TINY, ids=lambda problem: problem.name)
def test_gradient_on_paper_matches_the_complex_step(problem):
    assert trial.Trial(METHODS["complex_step"], problem, directions=1000).error < 1e-13


@pytest.mark.parametrize("problem", LIKELIHOODS, ids=lambda problem: problem.name)
def test_likelihood_matches_its_gradient_on_paper(problem):
    assert trial.Trial(METHODS["central_differences"], problem, directions=1000).error < 1e-8
    assert trial.Trial(METHODS["fastad"], problem, directions=1000).error < 1e-13


@pytest.mark.parametrize("problem", LOOPS, ids=lambda problem: problem.name)
def test_loops_match_their_gradient_on_paper(problem):
    assert trial.Trial(METHODS["central_differences"], problem, directions=1000).error < 1e-8
    assert trial.Trial(METHODS["fastad"], problem, directions=1000).error < 1e-10


def test_numba_is_timed_on_loops_alone():
    assert trial.Trial(METHODS["njit"], problems.garch(21), directions=1).time_round() > 0
    assert [problem for problem in TINY + LIKELIHOODS + LOOPS if problem.suits("njit")] == LOOPS


@pytest.mark.parametrize("problem", MATRICES, ids=lambda problem: problem.name)
def test_matrix_on_paper_matches_the_complex_step(problem):
    x, *data = args = problem.arguments()
    _, matrix = problem.reference(*args)
    # A Hessian is the Jacobian of the gradient on paper, which has its own test.
    is_jacobian = isinstance(problem, problems.Jacobian)
    f = problem.function if is_jacobian else getattr(references, problem.name)
    if problem.transform == "hvp":
        expected = f(x + 1e-20j * data[0]).imag / 1e-20
    else:
        expected = differences.complex_step(lambda point: f(point, *data), x, range(x.size)).T
    assert matrix.shape == expected.shape
    assert np.max(np.abs(matrix - expected)) < 1e-13 * np.max(np.abs(expected))
    assert trial.Trial(METHODS["fastad"], problem, directions=1).error < 1e-13


def test_transposed_jacobian_is_not_timed():
    problem = problems.square_jacobian(5, "jacfwd")

    def build(f, args, transform):
        return lambda x: (None, problem.reference(x, *args[1:])[1].astype(float).T)

    with pytest.raises(trial.WrongResult, match="off by"):
        trial.Trial(Method("wrong", "numpy", None, build), problem, directions=1)


def test_float32_is_held_to_its_own_tolerance_and_type():
    problem = problems.in_float32(problems.total_variation(4))
    assert 1e-9 < trial.Trial(METHODS["fastad"], problem, directions=1).error < 1e-6

    def scaled_by(factor):
        def build(f, args, coordinates):
            return lambda x: (None, references.total_variation(x, args[1]) * factor)

        return Method("wrong", "numpy", build)

    with pytest.raises(trial.WrongResult, match="off by"):
        trial.Trial(scaled_by(np.float32(1.001)), problem, directions=1)
    with pytest.raises(trial.WrongResult, match="in float64"):
        trial.Trial(scaled_by(np.float64(1)), problem, directions=1)


@pytest.mark.parametrize("name", [problem.name for problem in problems.GROUPS["tenfold"]])
def test_reference_from_one_block_is_that_of_all_the_data(name):
    (block,) = [problem for problem in TINY if problem.name == name]
    repeated = problems.Repeated(name, block.draw, copies=3)
    args = repeated.arguments()
    assert len(args[1]) == 3 * len(block.arguments()[1])
    for short, whole in zip(repeated.reference(*args), block.reference(*args), strict=True):
        np.testing.assert_allclose(short, whole, rtol=1e-13)


def timed(group, problem, **seconds):
    methods = {
        name: {"seconds": time, "first_result_seconds": time + 1, "threads": 2}
        for name, time in seconds.items()
    }
    return {"group": group, "problem": problem, "methods": methods}


def test_targets_take_the_best_peer_on_each_problem():
    rows = [
        timed("large", "mixture", fastad=1, two_threads=0.5, one_thread=0.9, jax=8, torch=9),
        timed("large", "logistic", fastad=3, jax=7, torch=6, numpy=1),
        timed("large", "perceptron", jax=1),
        timed("likelihoods", "gaussian_process", fastad=2, jax=1),
        timed("loops", "garch", fastad=2, njit=1),
        timed("longer", "garch", fastad=21),
        timed("longer", "heat", fastad=1),
        timed("uncached", "mixture", fastad=1),
        timed("tenfold", "mixture", fastad=11),
    ]
    rows[-2]["methods"]["fastad"]["temporary_bytes"] = 0
    rows[-1]["methods"]["fastad"]["temporary_bytes"] = 0
    compiling = [{"operations": 100, "seconds": 1}, {"operations": 1000, "seconds": 20}]
    results = {"problems": rows, "roofline": [], "compile": compiling, "failures": {}}
    results |= summary.summarise(results)

    found = {row["measure"]: (row["mean"], row["worst"]) for row in results["targets"]}
    assert found == {
        "large: best peer / fastad": pytest.approx((4, 2)),
        "likelihoods: JAX / fastad": pytest.approx((0.5, 0.5)),
        "loops: njit value / fastad": pytest.approx((0.5, 0.5)),
        "first result: JAX / fastad": pytest.approx((3, 2)),
        "first result: JAX / warm fastad": pytest.approx((6, 6)),
        "1 thread / 2: mixture, pair_potential": pytest.approx((1.8, 1.8)),
        "1 thread / 2: large, likelihoods": pytest.approx((1.8, 1.8)),
        "10 times the data: time": pytest.approx((11, 11)),
        "10 times the data: temporaries": pytest.approx((1, 1)),
        "10 times the operations: compile each": pytest.approx((2, 2)),
    }
    _, longer, *_, targets = tables.closing_tables(results)
    assert [line.split() for line in longer.splitlines()[2:]] == [["garch", "10.5", "7.33"]]
    assert targets.splitlines()[1].split()[5:8] == ["4.00", "2.00", "logistic"]


def test_plot_of_ratios_draws_the_problems_that_have_a_rival(tmp_path):
    rows = [timed("large", "mixture", fastad=1, jax=3), timed("large", "logistic", fastad=1)]
    rows[0]["methods"]["jax"]["ratio"] = 3
    assert plots.comparable(rows) == rows[:1]
    plots.save_ratios(rows[:1], tmp_path / "ratios.png")
    assert matplotlib.image.imread(tmp_path / "ratios.png").std() > 0


def test_share_is_the_greater_of_bandwidth_and_peak(monkeypatch):
    # 1,001 points and 5 parameters in, 5 partials out; 31 points in and out.
    sizes = (8 * 1011, 8 * 186)

    def machine(module, *arguments, threads):
        assert (arguments, threads) == ((2, *sizes), 2)
        return {"bandwidths": [sizes[0], 1e9], "peak": 25 * 31**2 * 10}

    monkeypatch.setattr(roofline, "ask", machine)
    cases = [Case("large", index, quick=True) for index in range(2)]
    rows = [timed("large", case.problem.name, fastad=2) for case in cases]
    shares = list(roofline.shares(cases, rows))
    assert [found["share"] for found in shares] == pytest.approx([0.5, 0.05])
    assert tables.roofline_table(shares).splitlines()[2].split()[-1] == "50.0%"


def test_every_large_problem_has_a_count_of_its_work():
    for problem in TINY + LIKELIHOODS:
        args = problem.arguments()
        assert roofline.work(problem.name, args)["operations"] > sum(a.size for a in args)


def test_stream_reads_every_word_on_every_pass():
    words = np.arange(1001)
    assert peaks.stream(words, 3) == sum(np.sum(words ^ turn) for turn in range(3))


def test_chain_has_the_operations_that_it_claims(tmp_path):
    problem = compile_time.chain(30, tmp_path)
    nodes = list(ast.walk(ast.parse(problem.path.read_text())))
    # The closing sum is the one more.
    assert sum(isinstance(node, ast.BinOp | ast.Call) for node in nodes) == 31
    assert trial.Trial(METHODS["fastad"], problem, directions=1).error < 1e-13


def test_every_timed_objective_has_a_tiny_case():
    def kinds(listed):
        return {(problem.name, problem.transform) for problem in listed}

    everything = [problem for group in problems.GROUPS.values() for problem in group]
    assert kinds(everything) == kinds(TINY + LIKELIHOODS + LOOPS + MATRICES)
    assert list(problems.GROUPS) == list(problems.QUICK_GROUPS) == list(comparison.USUAL_METHODS)


def exact(f, x):
    return f(x), differences.complex_step(f, x, range(x.size))


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lambda f, x, first: (f(x) + 1e-3, exact(f, x)[1]), id="value"),
        pytest.param(lambda f, x, first: (f(x), exact(f, x)[1] * (1 + 1e-8)), id="gradient"),
        pytest.param(lambda f, x, first: (f(x), np.full(x.size, np.nan)), id="nan"),
        pytest.param(lambda f, x, first: (f(x), exact(f, x)[1][:1]), id="size"),
        pytest.param(lambda f, x, first: exact(f, first), id="remembered"),
    ],
)
def test_wrong_answer_is_not_timed(answer):
    def build(f, args, coordinates):
        first = args[0].copy()
        return lambda x: answer(f, x, first)

    with pytest.raises(trial.WrongResult):
        trial.Trial(Method("wrong", "numpy", build), problems.rosenbrock(7), directions=7)


def test_failed_method_is_reported_and_the_others_are_timed(tmp_path, monkeypatch):
    (tmp_path / "jax.py").write_text("raise ImportError('a broken installation')\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    pythons = dict.fromkeys(["jax", "numpy"], sys.executable)
    row = comparison.compare(Case("small", 0), pythons, directions=1, rounds=1, scratch=tmp_path)
    assert list(row["methods"]) == ["numpy"]
    assert "FAILED: ImportError: a broken installation" in tables.problem_table(row)
