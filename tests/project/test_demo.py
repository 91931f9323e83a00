"""The demo's fit, against statsmodels' own zero-inflated Poisson model."""

import numpy as np
import pytest
import scipy.special
from statsmodels.discrete.count_model import ZeroInflatedPoisson

from examples import doctor_visits


def test_demo_prints_the_maximum_likelihood_fit(capsys):
    doctor_visits.main()
    lines = capsys.readouterr().out.splitlines()

    def numbers_after(label):
        (line,) = (line for line in lines if line.startswith(label))
        return [word.strip("()") for word in line.removeprefix(label).split()]

    labels = ["intercept", *doctor_visits.COVARIATES.values()]
    rate, rate_error, odds, odds_error = np.array([*map(numbers_after, labels)], float).T
    X, visits = doctor_visits.load()
    model = ZeroInflatedPoisson(visits, X, exog_infl=X)
    best = model.fit(np.zeros(20), method="bfgs", maxiter=500, gtol=1e-8, disp=False).params

    # The table is printed to four decimals.
    np.testing.assert_allclose([*odds, *rate], best, rtol=0, atol=1e-4)
    loss = -model.loglike(best) - scipy.special.gammaln(visits + 1).sum()
    assert float(numbers_after("fastad")[-1]) == pytest.approx(loss, abs=1e-5)

    steps = 1e-6 * np.eye(len(best))
    information = [(model.score(best - h) - model.score(best + h)) / 2e-6 for h in steps]
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    np.testing.assert_allclose([*odds_error, *rate_error], errors, rtol=0, atol=1e-4)
