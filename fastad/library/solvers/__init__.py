"""What SciPy's solvers share. Nothing here imports SciPy.

The user's function is traced into a program of its own, whose parameters are whatever it reads
from outside. A callback hands that program to SciPy. The solution then gets a derivative by a rule
that is written in terms of the solution and the program, so it serves every order.
"""
