"""Derivatives through pandas.

pandas itself decides every label, dtype and error: it is called back on each run, with the
numbers held constant. These modules then put the traced numbers back into what it returned.
"""
