"""The examples of each integration give known answers, and their benchmarks run."""

import dask
import numpy as np
import pytest

from bench import dask_overhead, sparse_hessian
from examples import bratu, cluster_fit, sampler, spectrum


def test_spectrum_is_resolved_within_its_errors(capsys):
    spectrum.main()
    rows = [line.split()[-3:] for line in capsys.readouterr().out.splitlines()[1:]]
    true, fitted, errors = np.array(rows, float).T
    assert np.all(np.abs(fitted - true) < 3 * errors)
    assert np.all(errors < true / 100)


def test_cluster_fit_finds_the_weights():
    with dask.config.set(scheduler="synchronous"):
        result = cluster_fit.fit(80_000)
    assert result.success
    np.testing.assert_allclose(result.x, cluster_fit.TRUTH, atol=0.05)


def test_newton_converges_on_the_slab():
    u = bratu.solve(9)
    assert u.min() > 0
    np.testing.assert_allclose(bratu.residual(u, 6.0), 0, atol=1e-14)


@pytest.mark.slow
def test_sampler_draws_from_the_gamma_posterior():
    rates = sampler.sample(20_000)
    np.testing.assert_allclose(rates.mean(axis=0), sampler.COUNTS / sampler.HOURS, rtol=0.02)
    np.testing.assert_allclose(rates.var(axis=0), sampler.COUNTS / sampler.HOURS**2, rtol=0.1)


@pytest.mark.slow
def test_sparse_benchmark_gives_a_row():
    assert sparse_hessian.row(100, rounds=1).startswith("| 100 | 298 | ")


def test_overhead_benchmark_checks_its_result_and_gives_a_row():
    with dask.config.set(scheduler="synchronous"):
        name, *figures = dask_overhead.row("synchronous", 3, 1).strip("| ").split(" | ")
    assert (name, len(figures)) == ("synchronous", 3)
    assert np.all(np.isfinite(np.array(figures, float)))
