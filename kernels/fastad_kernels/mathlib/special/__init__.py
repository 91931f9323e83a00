"""SciPy's special functions of Vectors, at any width.

All but the logistic functions compute in float64, whatever they are given. A lane's result depends
neither on the width nor on the other lanes. docs/accuracy.md has the measured errors.
"""
