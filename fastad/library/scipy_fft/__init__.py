"""Replacements for `scipy.fft`."""
