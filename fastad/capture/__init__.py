"""Turning a Python function into IR, and recording what must still hold for the IR to be valid.

Traced code never touches an outside object. It runs in a mirror of the world: arrays are
tracers, modules hand out replacements, and functions and classes are clones whose outside names
lead to more mirrors. Each read of the real world adds a guard.
"""
