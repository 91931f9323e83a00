"""Quadrature and initial value problems, from `scipy.integrate`."""
