"""The examples with loops run, and find the parameters that made their data."""

import re

import numpy as np

from examples import heat_inverse, volatility


def test_volatility_fit_is_the_likelihood_maximum(capsys):
    volatility.main()
    rows = [line.split()[1:] for line in capsys.readouterr().out.splitlines()[1:]]
    true, fitted, errors = np.array(rows, float).T
    assert np.all(np.abs(fitted - true) < 3 * errors)

    returns = volatility.simulate(20_000).tolist()

    def loss(step):
        return volatility.negative_log_likelihood((fitted + step).tolist(), returns)

    steps = np.diag(errors / 100)
    slopes = np.array([loss(a) - loss(-a) for a in steps]) / 2
    curvature = [
        [(loss(a + b) - loss(a - b) - loss(b - a) + loss(-a - b)) / 4 for a in steps] for b in steps
    ]
    # The table is printed to five decimals.
    np.testing.assert_allclose(steps @ np.linalg.solve(curvature, slopes), 0, atol=1e-5)
    covariance = steps @ np.linalg.inv(curvature) @ steps
    np.testing.assert_allclose(errors, np.sqrt(np.diag(covariance)), rtol=0, atol=1e-5)


def test_heat_fit_finds_the_conductivity_in_little_memory(capsys):
    heat_inverse.main()
    text = capsys.readouterr().out
    plain, checkpointed = (int(x.replace(",", "")) for x in re.findall(r"([\d,]+) bytes", text))
    assert checkpointed < plain / 10
    _, true, fitted = np.loadtxt(text.splitlines()[4:]).T
    assert np.ptp(true) > 0.15
    np.testing.assert_allclose(fitted, true, rtol=0, atol=0.005)
