"""Hand-built and random programs in the IR, and transforms of whole programs."""

import math
import random

import numpy as np

from fastad import autodiff
from fastad.ir import FLOAT, INDEX, ArrayType, Span, bind, build, constant
from fastad.ir.types import is_static, selected_shape, whole
from fastad.ir.verifier import verify
from fastad.primitives import control, memory
from fastad.primitives import elementwise as each
from fastad.primitives.effects import wrap_index
from fastad.primitives.extents import as_value
from fastad.primitives.indexing import POSITIONS, along, concatenate, put, take
from fastad.primitives.reduction import matmul, reduce
from fastad.primitives.shape import broadcast, permute, reshape, zeros_like


def program_of(function, *examples):
    program = build([ArrayType(x.dtype, x.shape) for x in map(np.asarray, examples)], function)
    verify(program)
    return program


def _like(program, function, extra=()):
    derived = build([x.type for x in (*program.inputs, *extra)], function)
    verify(derived)
    return derived


def gradient_of(program):
    """The first output, which is a scalar, and its gradient for each float input."""

    def gradient(*inputs):
        outputs, linear = autodiff.linearize(program, inputs, [x.is_float for x in inputs])
        seeds = [constant(1, outputs[0].dtype)] + [None] * (len(outputs) - 1)
        return [outputs[0], *autodiff.transpose(linear, seeds)]

    return _like(program, gradient)


def tangent_of(program):
    """The outputs' tangents. It takes one more input, the tangent of the first."""

    def tangent(*inputs):
        *primals, direction = inputs
        outputs, derived = autodiff.jvp(program, primals, [direction] + [None] * (len(primals) - 1))
        return [t or zeros_like(y) for y, t in zip(outputs, derived, strict=True)]

    return _like(program, tangent, program.inputs[:1])


class RandomProgram:
    """Mixes views, reductions, scatters, products, buffers and control flow. Values stay near 1."""

    LENGTHS = (0, 1, 2, 3, 3, 5, 8, 13, 17, 32, 64, 65, 67, 100, 131, 300, 1031)
    LARGEST = 60_000

    def __init__(self, seed, steps=14, with_regions=True):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.lengths = self.random.sample(self.LENGTHS, 3)
        self.steps, self.depth, self.with_regions = steps, 0, with_regions
        shapes = [self.shape(least=1) for _ in range(3)]
        self.arguments = [self.rng.normal(size=shape) for shape in shapes]
        self.arguments.append(self.rng.integers(0, 1000, self.lengths[0]))
        self.program = program_of(self.body, *self.arguments)

    def shape(self, least=0):
        while True:
            shape = tuple(self.random.choices(self.lengths, k=self.random.randint(least, 3)))
            if math.prod(shape) <= self.LARGEST:
                return shape

    def body(self, *inputs):
        *self.values, self.integers = inputs
        self.buffers, self.counters = [], []
        self.grow(self.steps)
        kept = self.values[-3:] + [memory.read(buffer) for buffer in self.buffers]
        total = constant(0.0)
        for x in kept:
            total = each.add(total, reduce(each.sin(x)))
        return [total, *self.random.sample(kept, self.random.randint(0, 2))]

    def grow(self, steps):
        makers = [self.unary, self.binary, self.binary, self.spread, self.reduction, self.reduction]
        makers += [self.view, self.select, self.select, self.update, self.update, self.join]
        makers += [self.product, self.masked, self.buffer]
        if self.with_regions and self.depth < 2:
            makers += [self.loop, self.branch, self.buffer]
        for _ in range(steps):
            x = self.pick()
            result = self.random.choice(makers)(x)
            if result is not None and self.size(result.shape) <= self.LARGEST:
                self.values.append(result)

    @staticmethod
    def size(shape):
        return math.prod(n if isinstance(n, int) else 500 for n in shape)

    def pick(self):
        return self.random.choice(self.values[-3:] if self.random.random() < 0.6 else self.values)

    def shaped(self, shape):
        """Some value, summed and broadcast to a shape."""
        exact = [x for x in self.values if x.shape == shape]
        if exact and self.random.random() < 0.7:
            return self.random.choice(exact)
        x, axes, dropped = self.pick(), [], []
        for axis, extent in enumerate(x.shape):
            places = [k for k, n in enumerate(shape) if n == extent and k > max(axes, default=-1)]
            axes += [self.random.choice(places)] if places else []
            dropped += [] if places else [axis]
        return broadcast(each.tanh(reduce(x, dropped)) if dropped else x, shape, axes)

    def unary(self, x):
        return self.random.choice([each.tanh, each.sin, each.negative, each.arctan])(x)

    def binary(self, x):
        y = self.shaped(x.shape)
        if self.random.random() < 0.2:
            return each.where(each.greater(y, 0.123), x, each.cos(y))
        return self.random.choice([each.add, each.subtract, each.multiply])(x, each.sin(y))

    def spread(self, x):
        place = self.random.randint(0, x.ndim)
        shape = (*x.shape[:place], self.random.choice(self.lengths), *x.shape[place:])
        if len(shape) <= 3 and self.size(shape) <= self.LARGEST:
            return self.binary(broadcast(x, shape, [k for k in range(len(shape)) if k != place]))

    def reduction(self, x):
        axes = [axis for axis in range(x.ndim) if self.random.random() < 0.5]
        if is_static(x.shape) and 0 not in x.shape and self.random.random() < 0.2:
            # Distinct weights keep rounding from deciding a tie.
            weights = constant(self.rng.normal(size=x.shape))
            return reduce(each.add(x, weights), axes, self.random.choice(["maximum", "minimum"]))
        return each.multiply(reduce(x, axes), 1 / max(self.size([x.shape[k] for k in axes]), 1))

    def view(self, x):
        if is_static(x.shape) and self.random.random() < 0.4:
            shapes = [x.shape[::-1], (math.prod(x.shape),), (1, *x.shape)[-max(x.ndim, 3) :]]
            return reshape(
                x, self.random.choice([s for s in shapes if math.prod(s) == self.size(x.shape)])
            )
        return permute(x, self.random.sample(range(x.ndim), x.ndim))

    def access(self, shape):
        entries, gathers = [], self.random.random() < 0.3
        for axis, extent in enumerate(shape):
            chance = self.random.random()
            if chance < 0.4 or not isinstance(extent, int) or not extent:
                entries.append(Span(0, extent))
            elif chance < 0.65 and gathers:
                index = each.subtract(each.remainder(self.integers, 2 * extent), extent)
                entries.append(wrap_index(index, extent, axis))
            elif chance < 0.6:
                counter = self.counters and each.remainder(
                    self.random.choice(self.counters), extent
                )
                entries.append(counter or self.random.randrange(extent))
            else:
                step = self.random.choice([1, 1, 1, -1, 2, -3, 5])
                count = max((extent - 1) // abs(step) + 1 - self.random.randint(0, 2), 1)
                low = self.random.randint(0, extent - 1 - (count - 1) * abs(step))
                entries.append(Span(low if step > 0 else low - (count - 1) * step, count, step))
        return tuple(entries)

    def select(self, x):
        return take(x, self.access(x.shape))

    def update(self, x):
        access = self.access(x.shape)
        if self.size(selected_shape(access)) > self.LARGEST:
            return None
        new = self.shaped(selected_shape(access))
        if self.random.random() < 0.3:
            new = each.multiply(new, each.sin(take(x, access)))
        return (
            each.tanh(put(x, new, access, "add"))
            if self.random.random() < 0.2
            else put(x, new, access, self.random.choice([None, "add"]))
        )

    def join(self, x):
        if x.ndim:
            return concatenate([x, self.shaped(x.shape)], self.random.randrange(x.ndim))

    def product(self, x):
        columns = self.random.choice([1, 1, *self.lengths])
        if x.ndim >= 2 and self.size((*x.shape[:-2], x.shape[-1], columns)) <= self.LARGEST:
            out = matmul(x, self.shaped((*x.shape[:-2], x.shape[-1], columns)))
            return each.multiply(out, 1 / max(self.size(x.shape[-1:]), 1))

    def masked(self, x):
        if x.ndim and not self.depth:
            mask = each.greater(self.shaped(x.shape[:1]), 0.123)
            places = bind(POSITIONS, mask, count=reduce(each.cast(mask, INDEX)))
            return take(x, along(x.shape, 0, places))

    def buffer(self, x):
        if not self.depth and (not self.buffers or self.random.random() < 0.2):
            self.buffers.append(memory.allocate(FLOAT, x.shape))
            memory.write(self.buffers[-1], x)
        if not self.buffers:
            return None
        buffer = self.random.choice(self.buffers)
        access = self.access(buffer.shape)
        if self.size(selected_shape(access)) > self.LARGEST:
            return None
        before = memory.read(buffer, access)
        if self.random.random() < 0.7:
            new = each.sin(each.add(before, self.shaped(before.shape)))
            memory.write(buffer, new, access, self.random.choice([None, "add"]))
        return before if self.random.random() < 0.5 else memory.read(buffer, whole(buffer.shape))

    def region(self, inputs, like):
        outer, self.depth = self.values, self.depth + 1
        self.values = outer + list(inputs)
        self.grow(self.random.randint(0, 4))
        outputs = [self.shaped(x.shape) for x in like]
        self.values, self.depth = outer, self.depth - 1
        return outputs

    def loop(self, x):
        carries = [x, self.shaped(x.shape), self.pick()][: self.random.randint(1, 3)]

        def step(counter, *inputs):
            self.counters.append(counter)
            outputs = self.region(inputs, inputs)
            self.counters.pop()
            return outputs

        count = as_value(self.random.randint(0, 3))
        if self.random.random() < 0.5:
            results = control.for_loop(count, carries, step, self.random.random() < 0.3)
        else:
            _, *results = control.while_loop(
                [constant(0, INDEX), *carries],
                lambda counter, *rest: each.less(counter, count),
                lambda counter, *rest: [each.add(counter, 1), *step(counter, *rest)],
            )
        self.values += results[1:]
        return results[0]

    def branch(self, x):
        condition = each.greater(each.sin(reduce(self.pick())), 0.123)
        return control.branch(condition, *[lambda: self.region([], [x])] * 2)[0]
