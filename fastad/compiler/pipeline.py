"""The list of passes."""

import types

from fastad.ir.interpreter import interpret
from fastad.ir.verifier import verify


def compile_program(program):
    verify(program)
    return types.SimpleNamespace(call=lambda *arrays: interpret(program, arrays))


def compile_count():
    return 0


def forget_compiled_code():
    pass
