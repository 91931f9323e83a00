"""Python's branches and loops as regions of the IR.

The source is rewritten so that each arm and each loop body is a function of its own, whose closure
holds the variables that it uses. A body is traced once for all iterations. Whatever cannot be
traced like that gives up: the trace starts again, and that statement then runs as plain Python.
"""
