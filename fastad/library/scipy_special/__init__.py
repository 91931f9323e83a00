"""`scipy.special`."""
