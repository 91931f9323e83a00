"""Compiled forward and reverse derivatives of unchanged NumPy code."""
