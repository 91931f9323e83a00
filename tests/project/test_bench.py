"""The benchmark runs, its references are right, and it refuses to time a wrong answer."""

import json
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

from bench import comparison, differences, problems, tables, trial
from bench.methods import METHODS, Method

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


def run_bench(*options):
    command = [sys.executable, "-m", "bench", *map(str, options)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_command_writes_a_table_json_and_a_plot(tmp_path):
    methods = [name for name, method in METHODS.items() if not method.is_peer and name != "njit"]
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
    assert max(errors["fastad_reverse"], errors["fastad_forward"], errors["complex_step"]) < 1e-14
    assert 1e-14 < errors["central_differences"] < errors["forward_differences"] < 1e-6
    assert row["methods"]["fastad_forward"]["sampled_directions"] == 4
    assert row["methods"]["fastad_reverse"]["sampled_directions"] is None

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
    assert trial.Trial(METHODS["fastad_reverse"], problem, directions=1000).error < 1e-13


@pytest.mark.parametrize("problem", LOOPS, ids=lambda problem: problem.name)
def test_loops_match_their_gradient_on_paper(problem):
    assert trial.Trial(METHODS["central_differences"], problem, directions=1000).error < 1e-8
    assert trial.Trial(METHODS["fastad_reverse"], problem, directions=1000).error < 1e-10


def test_numba_is_timed_on_loops_alone():
    assert trial.Trial(METHODS["njit"], problems.garch(21), directions=1).time_round() > 0
    assert [problem for problem in TINY + LIKELIHOODS + LOOPS if problem.suits("njit")] == LOOPS


def test_growth_pairs_each_longer_problem_with_its_own():
    def row(group, problem, seconds):
        result = {"seconds": seconds, "first_call_seconds": 0.5}
        return {"group": group, "problem": problem, "methods": {"fastad_reverse": result}}

    rows = [row("loops", "garch", 2.0), row("longer", "garch", 21.0), row("longer", "heat", 1.0)]
    table = tables.growth_table(comparison.growth(rows))
    assert [line.split() for line in table.splitlines()[2:]] == [["garch", "10.5", "1.00"]]


def test_every_timed_objective_has_a_tiny_case():
    timed = {problem.name for group in problems.GROUPS.values() for problem in group}
    assert timed == {problem.name for problem in TINY + LIKELIHOODS + LOOPS}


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
    row = comparison.compare("small", 0, pythons, directions=1, rounds=1)
    assert list(row["methods"]) == ["numpy"]
    assert "FAILED: ImportError: a broken installation" in tables.problem_table(row)
