"""Keeps the default run short."""

import pytest


def sampled(names, step):
    """Every few names, and the rest as slow tests."""
    return [pytest.param(x, marks=[pytest.mark.slow] * bool(k % step)) for k, x in enumerate(names)]
