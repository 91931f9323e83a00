"""Replacements for `scipy.linalg`."""
