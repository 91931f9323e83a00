import numpy as np
import pytest

from fastad.errors import Location
from fastad.ir import FLOAT, INDEX, ArrayType, Span, Value, at, build, constant
from fastad.ir.analysis import live_ops
from fastad.ir.interpreter import interpret
from fastad.ir.printer import show
from fastad.ir.verifier import MalformedProgram, verify
from fastad.primitives import control, memory
from fastad.primitives import elementwise as each
from fastad.primitives.indexing import take
from fastad.primitives.reduction import reduce
from programs import program_of


def prefix_sums(x):
    out = memory.allocate(FLOAT, x.shape)

    def step(i):
        memory.write(out, reduce(take(x, (Span(0, each.add(i, 1)),))), (i,))
        return []

    control.for_loop(x.shape[0], [], step)
    return [memory.read(out)]


def test_the_interpreter_runs_regions_buffers_and_run_time_extents():
    x = np.array([1.0, 2, 4, 8])
    np.testing.assert_array_equal(interpret(program_of(prefix_sums, x), [x])[0], np.cumsum(x))


def test_the_printer_shows_types_regions_and_lines():
    with at(Location("model.py", 7, "f")):
        lines = show(program_of(prefix_sums, np.ones(4))).splitlines()
    assert lines[0] == "program (a: f64[4])"
    assert lines[1].startswith("  b: buffer<f64[4]> = allocate")
    assert lines[1].endswith("# model.py:7")
    assert any(line.startswith("      g: f64[f] = take a access=(0:+f)") for line in lines)


def test_a_value_may_not_leave_its_region():
    leaked = []

    def body(x):
        control.for_loop(3, [], lambda i: leaked.append(each.sin(x)) or [])
        return leaked

    with pytest.raises(MalformedProgram, match="out of scope"):
        verify(build([ArrayType(FLOAT)], body))


def test_a_value_is_defined_once():
    program = program_of(lambda x: [each.sin(x)], 1.0)
    program.ops *= 2
    with pytest.raises(MalformedProgram, match="defined twice"):
        verify(program)


def test_a_result_has_its_inferred_type():
    program = program_of(lambda x: [each.sin(x)], 1.0)
    program.outputs = [Value(ArrayType(INDEX), program.ops[0])]
    program.ops[0].results = tuple(program.outputs)
    with pytest.raises(MalformedProgram, match="inferred types"):
        verify(program)


def test_a_buffer_may_not_be_a_result():
    with pytest.raises(MalformedProgram, match="buffer leaves"):
        verify(build([], lambda: [memory.allocate(FLOAT)]))


def test_a_write_is_live_only_if_something_reads_it_later():
    def body():
        buffer = memory.allocate(FLOAT)
        memory.write(buffer, constant(1.0))
        result = memory.read(buffer)
        memory.write(buffer, constant(2.0))
        return [result]

    program = build([], body)
    names = [op.primitive.name for op in live_ops(program.ops, program.outputs)]
    assert names == ["allocate", "constant", "write", "read"]
