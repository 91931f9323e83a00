"""The fitting examples find the parameters that made their data, and the Dask benchmark runs."""

import dask
import numpy as np

from bench import dask_overhead
from examples import cluster_fit, spectrum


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


def test_overhead_benchmark_checks_its_result_and_gives_a_row():
    with dask.config.set(scheduler="synchronous"):
        name, *figures = dask_overhead.row("synchronous", 3, 1).strip("| ").split(" | ")
    assert (name, len(figures)) == ("synchronous", 3)
    assert np.all(np.isfinite(np.array(figures, float)))
