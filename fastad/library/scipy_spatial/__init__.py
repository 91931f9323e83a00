"""Replacements for `scipy.spatial`."""
