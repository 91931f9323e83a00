"""Writes a random NumPy expression of a given kind and shape.

The kinds are "float", "int" and "bool". Only what has axes gets a method or a subscript, since a
number may be Python's. Each comparison of floats has a literal in it, so rounding decides no tie.
"""

import functools
import math
from typing import NamedTuple

from hypothesis import strategies as st

# Hypothesis favours integers that occur in the project's source. None lies this far out, so an
# edit there leaves the seeded programs as they are.
_ORIGIN = 7**19
# Of all the loops in one nest, together.
MOST_ITERATIONS = 100
# A nest with more iterations than this gets a small body, since tracing without source unrolls it.
MANY_ITERATIONS = 20

# In a template, # is a literal.
BOUNDED = ["np.sin({})", "np.cos({})", "np.tanh({})", "np.arctan({})"]
UNARY = [
    *BOUNDED,
    *["(-{})", "(# * {})", "({} + #)", "({} / 1.7)", "np.abs({})", "np.clip({}, -0.6, 0.7)"] * 2,
    *["np.exp(-({}) ** 2)", "np.sqrt(1.5 + np.square({}))", "np.log1p(np.abs({}))"],
    *["np.log(1 + np.exp(np.sin({})))", "(1 / (1 + np.exp(-np.cos({}))))", "np.sin({}) ** 3"],
    *["np.maximum({}, 0.0)", "(np.floor({} + #) / 3)", "np.sign({} + #)", "(({} + #) % 0.7)"],
    # The side that is not taken is NaN.
    "np.where({0} > 0.11, np.sqrt({0}), #)",
    "np.where({0} < 0.11, #, np.log({0}))",
]
ON_NUMBERS = ["math.sin({})", "math.tanh({})", "abs({})", "float({})"]
BINARY = [
    *["({} + {})", "({} - {})", "({} * np.sin({}))", "({} * {})"] * 3,
    *["({} / (1.5 + np.cos({})))", "np.maximum({}, {})", "np.minimum({}, {})"],
    *["np.logaddexp({}, {})", "(1.5 + np.sin({})) ** np.cos({})", "np.hypot({}, 2 + np.sin({}))"],
]
INTEGER = ["({} + {})", "({} - {})", "({} * {})", "({} // (1 + {} % 3))", "({} ^ {})"]
INTEGER += ["np.maximum({}, {})"]


class Varying(NamedTuple):
    """An extent that is known only at run time: what `index` selects from `length` elements."""

    index: str
    length: int


class Variable(NamedTuple):
    name: str
    kind: str
    shape: tuple


def fixed(shape):
    return tuple(n.length if isinstance(n, Varying) else n for n in shape)


def size(shape):
    return math.prod(max(n, 1) for n in fixed(shape))


def along(text, axis, index):
    return f"{text}[{':, ' * axis}{index}]"


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def scaled(total, count):
    """Keep a sum of many terms near 1."""
    return f"({total} / {count // 3})" if count > 5 else total


@functools.cache
def _below(count):
    return st.integers(_ORIGIN, _ORIGIN + count - 1)


class Expressions:
    """`features` are the families of operations that this program may use."""

    def __init__(self, draw):
        self.draw, self.features, self.lengths = draw, set(), []
        self.variables = []
        # Each enclosing loop's counter, and a number that it stays below.
        self.counters = {}
        # The most elements that one operation may have here.
        self.room = 0

    def below(self, count):
        return self.draw(_below(count)) - _ORIGIN if count > 1 else 0

    def pick(self, options):
        return options[self.below(len(options))]

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def shuffled(self, items):
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in items]

    @property
    def most_iterations(self):
        """For a loop that starts here. Two loops may nest."""
        return MOST_ITERATIONS // size(self.counters.values()) * (len(self.counters) < 2)

    @property
    def is_hot(self):
        return size(self.counters.values()) > MANY_ITERATIONS

    def allowed(self, **makers):
        return [x for feature in makers if feature in self.features for x in makers[feature]]

    def literal(self):
        return self.pick(["{}", "{}", "(-{})"]).format(f"0.{self.below(80) + 10}{self.pick('137')}")

    def fill(self, template, *parts):
        return template.replace("#", self.literal() if "#" in template else "").format(*parts)

    def length(self, beside=(), least=0):
        """An extent that still fits when it joins the shape `beside`."""
        fitting = [n for n in self.lengths if n >= least and n * size(beside) <= self.room]
        return self.pick(fitting or [1])

    def shape(self, least_rank=0):
        known = [x.shape for x in self.variables if least_rank <= len(x.shape)]
        known = [shape for shape in known if size(shape) <= self.room]
        if known and self.chance(65):
            return self.pick(known)
        return self.new_shape(least_rank)

    def new_shape(self, least_rank):
        shape = ()
        for _ in range(max(least_rank, self.pick([1, 2, 1, 0, 2, 3]))):
            shape += (self.length(shape),)
        return shape

    def typed(self, text):
        """Compiled control flow gives a number the common type of its paths, so they must agree."""
        return f"np.float64({text})" if "float32" in self.features else text

    # Subscripts.

    def whole_number(self):
        names = [x.name for x in self.variables if x.kind == "int" and not x.shape]
        return self.pick([*self.counters, *self.counters, *names, str(self.below(5))])

    def position(self, length):
        """An index into an axis that is not empty."""
        near = [i for i, stop in self.counters.items() if stop <= length]
        if near and self.chance(80):
            return self.pick(["{}", "{}", "{}", "{} - 1", f"{length - 1} - {{}}"]).format(
                self.pick(near)
            )
        if "bad indices" in self.features and self.chance(15):
            return self.whole_number()
        if self.chance(60 if self.counters else 25):
            return f"{self.whole_number()} % {length}"
        return str(self.below(2 * length) - length)

    def positions(self, shape, length, depth=0):
        # The narrowest integer type must hold the modulus.
        return f"{self.expression('int', shape, depth)} % {min(length, 127)}"

    def window(self, length, count):
        """A slice that takes `count` of `length` elements."""
        if not count:
            return self.pick([":0", f"{length}:", "1:1"])
        step = self.pick([s for s in (1, 1, 1, -1, 2, -2, 3) if (count - 1) * abs(s) < length])
        slack = length - 1 - (count - 1) * abs(step)
        if step == 1 and slack and "varying" in self.features and self.chance(40):
            start = f"{self.whole_number()} % {slack + 1}"
            return f"{start} : {start} + {count}"
        low = self.pick([0, slack, self.below(slack + 1)])
        high = low + (count - 1) * abs(step)
        if step < 0:
            return f"{high if high < length - 1 else ''}:{low - 1 if low else ''}:{step}"
        return f"{low or ''}:{high + 1 if high < length - 1 else ''}" + f":{step}" * (step > 1)

    def varying(self, length):
        if "masks" in self.features and ("varying" not in self.features or self.chance(50)):
            return Varying(self.expression("bool", (length,), 0), length)
        form = self.pick([":{0}", "{0}:", "{0} : {0} + 3", "{0}::2", "{0}::-1", ":-{0}"])
        return Varying(form.format(self.whole_number()), length)

    # Leaves.

    def leaf(self, kind, shape):
        if not shape and self.chance(8) and kind != "bool":
            return self.literal() if kind == "float" else str(self.below(7))
        known = [x for x in self.variables if x.kind == kind]
        if kind == "float" and self.chance(85 if shape else 50):
            known = [x for x in known if x.shape]
        close = [x for x in known if x.shape == fixed(shape)]
        if kind == "bool" and not (known and self.chance(35)):
            return self.comparison(shape, 0)
        if kind == "int" and not shape and self.chance(60):
            return self.whole_number()
        if kind == "int" and shape and not (known and self.chance(75)):
            count = math.prod(fixed(shape))
            text = f"(np.arange({count}) * {self.pick([1, 2, 5])})"
            text += f".reshape{fixed(shape)}" * (len(shape) > 1)
        else:
            pool = close if close and self.chance(50) else known[-2:] if self.chance(35) else known
            name, _, has = self.pick(pool)
            text = self.fit(name, kind, has, fixed(shape))
        for axis, extent in enumerate(shape):
            text = along(text, axis, extent.index) if isinstance(extent, Varying) else text
        return text

    def fit(self, text, kind, has, wants):
        """Bring an array to another shape, by views where they serve."""
        if has == wants and (not has or self.chance(75)):
            return text
        if has and wants and math.prod(has) == math.prod(wants) and self.chance(40):
            return f"{text}.reshape({wants}{self.pick(['', '', ', order=' + repr('F')])})"
        while len(has) > len(wants):
            axis = self.pick([k for k, n in enumerate(has) if n not in wants] or range(len(has)))
            if has[axis]:
                text = along(text, axis, self.position(has[axis]))
            else:
                # A sum of unsigned integers would become a float on meeting signed ones.
                totals = {"float": "sum({})", "int": "sum({}, np.int64)", "bool": "any({})"}
                text = f"{text}.{totals[kind].format(axis)}"
            has = replaced(has, axis)
        if not has:
            return f"np.full({wants}, {text})" if wants else text
        while len(has) < len(wants):
            axis = self.pick(
                [k for k, n in enumerate(wants[: len(has) + 1]) if n not in has] or [0]
            )
            text, has = along(text, axis, "None"), (*has[:axis], 1, *has[axis:])
        if len(has) > 1 and (has[::-1] == wants or self.chance(15)):
            text, has = f"{text}.T", has[::-1]
        # Axes shrink before others grow, so nothing on the way is large.
        for axis in sorted(range(len(has)), key=lambda k: wants[k] > has[k]):
            text = self.resized(text, has, axis, wants[axis])
            has = replaced(has, axis, wants[axis])
        return text

    def resized(self, text, has, axis, count):
        length = has[axis]
        if length == count:
            return along(text, axis, "::-1") if self.chance(20) else text
        if length > count:
            return along(text, axis, self.window(length, count))
        if length == 1 and self.chance(50):
            return f"np.broadcast_to({text}, {replaced(has, axis, count)}).copy()"
        if length == 1:
            return f"np.repeat({text}, {count}, axis={axis})"
        if length and self.chance(60):
            return along(text, axis, f"np.arange({count}) % {length}")
        before = self.below(count - length + 1)
        widths = replaced(((0, 0),) * len(has), axis, (before, count - length - before))
        return f"np.pad({text}, {widths})"

    # Operations. One that does not suit the shape returns None.

    def expression(self, kind, shape, depth):
        if depth <= 0 or self.chance(12):
            return self.leaf(kind, shape)
        makers = self.allowed(gathers=[self.gather] * 2, views=[self.rearranged, self.joined])
        makers = [functools.partial(maker, kind) for maker in makers]
        if kind == "float":
            makers += [self.unary, self.binary, self.binary, self.binary]
            makers += self.allowed(
                reductions=[self.reduction, self.reduction, self.scan],
                products=[self.product] * 4 + [self.convolution],
                views=[self.stencil],
                masks=[self.selection, self.varying_reduction],
                varying=[self.varying_reduction],
                scatters=[self.histogram],
                integers=[self.from_integers],
                float32=[self.converted],
                loops=[self.comprehension],
                branches=[self.conditional],
            )
        elif kind == "int":
            makers += [self.arithmetic, self.arithmetic, self.ranking, self.counting, self.rounded]
        else:
            makers += [self.comparison, self.comparison, self.comparison, self.logic]
        return self.pick(makers)(shape, depth - 1) or self.expression(kind, shape, depth)

    def floats(self, shape, depth):
        return self.expression("float", shape, depth)

    def broadcastable(self, shape):
        if self.chance(55):
            return shape
        return tuple(1 if self.chance(30) else n for n in shape[self.below(len(shape) + 1) :])

    def operands(self, kind, shape, depth):
        """Two expressions that broadcast to the shape."""
        shapes = [shape, self.broadcastable(shape)]
        if len(shape) > 1 and self.chance(25):
            shapes = [replaced(shape, k, 1) for k in self.shuffled(range(len(shape)))[:2]]
        return [self.expression(kind, each, depth) for each in self.shuffled(shapes)]

    def unary(self, shape, depth):
        forms = UNARY if shape or "awkward" in self.features or self.chance(70) else ON_NUMBERS
        return f"({self.fill(self.pick(forms), self.floats(shape, depth))})"

    def binary(self, shape, depth):
        if not shape and self.chance(10):
            parts = map(self.typed, self.operands("float", shape, depth))
            return f"{self.pick(['max', 'min'])}({', '.join(parts)})"
        return f"({self.pick(BINARY).format(*self.operands('float', shape, depth))})"

    def selection(self, shape, depth):
        mask = self.expression("bool", self.broadcastable(shape), depth)
        form = self.pick(["np.where({}, {}, {})", "np.where({}, {}, {})", "({} * {} + {})"])
        return form.format(mask, *self.operands("float", shape, depth))

    def converted(self, shape, depth):
        form = "{1}.astype({0})" if shape else "{0}({1})"
        return form.format(self.pick(["np.float32", "np.float64"]), self.floats(shape, depth))

    def from_integers(self, shape, depth):
        return f"({self.literal()} * ({self.expression('int', shape, depth)} % 5))"

    def conditional(self, shape, depth):
        arms = [self.floats(shape, depth) for _ in range(2)]
        first, second = arms if shape else map(self.typed, arms)
        return f"({first} if {self.expression('bool', (), depth)} else {second})"

    def comprehension(self, shape, depth):
        count = shape[0] if shape else self.length()
        if shape != fixed(shape) or not 0 < count <= min(self.most_iterations, self.room, 17):
            return None
        counter, room = "ij"[len(self.counters)], self.room
        self.counters[counter], self.room = count, room // count
        item = self.floats(shape[1:], 0 if self.is_hot else depth)
        self.room = room
        del self.counters[counter]
        items = f"{item if shape[1:] else self.typed(item)} for {counter} in range({count})"
        return f"np.array([{items}])" if shape else f"(sum({items}) / {count})"

    def reduction(self, shape, depth):
        whole, axes = list(shape), []
        for axis in range(len(shape) + 1):
            if len(whole) < 3 and (self.chance(40) or (axis == len(shape) and not axes)):
                axes.append(axis + len(axes))
                whole.insert(axes[-1], self.length(whole))
        if not shape and self.chance(50):
            whole = self.shape(1)
            axes = list(range(len(whole)))
        if not axes:
            return None
        count, operand = math.prod(whole[k] for k in axes), self.floats(tuple(whole), depth)
        forms = [scaled("np.sum({}, {})", count), "np.prod(np.cos({}), {})"]
        forms += ["np.max({}, {}, initial=#)", "np.tanh({}.sum({}))"]
        if count:
            forms += ["{}.mean({})", "{}.max({})", "np.min({}, {})", "np.var({}, {})"]
            forms += ["np.log(np.sum(np.exp(np.sin({})), {}))"]
        where = axes[0] - len(whole) * self.below(2) if len(axes) == 1 else tuple(axes)
        if self.chance(15):
            mask = self.expression("bool", self.broadcastable(tuple(whole)), 0)
            return f"np.sin(np.sum({operand}, axis={where}, where={mask}, initial=0.0))"
        return self.fill(self.pick(forms), operand, f"axis={where if shape else None}")

    def varying_reduction(self, shape, depth):
        if len(shape) > 1 or shape != fixed(shape):
            return None
        axis = self.below(len(shape) + 1)
        whole = (*shape[:axis], self.varying(self.length(shape)), *shape[axis:])
        forms = ["np.tanh(np.sum({}, axis={}))"] * 3 + ["np.max({}, axis={}, initial=#)"]
        forms += ["np.prod(np.cos({}), axis={})", "np.sin(np.cumsum({0}, axis={1}).sum(axis={1}))"]
        return self.fill(self.pick(forms), self.floats(whole, depth), axis)

    def scan(self, shape, depth):
        if not shape or shape != fixed(shape):
            return None
        axis = self.below(len(shape))
        forms = ["np.sin(np.cumsum({}, axis={}))", "np.cumprod(np.cos({}), axis={})"]
        forms += ["np.sort({}, axis={})", "np.maximum.accumulate({}, axis={})"]
        if shape[axis] and self.chance(30):
            # Each element meets a reduction over its own row.
            forms = ["({0} - np.mean({0}, axis={1}, keepdims=True))"]
            forms += ["({0} * np.sin(np.max({0}, axis={1}, keepdims=True)))"]
        elif self.chance(20):
            longer = replaced(shape, axis, shape[axis] + 1)
            return f"np.diff({self.floats(longer, depth)}, axis={axis})"
        return self.pick(forms).format(self.floats(shape, depth), axis)

    def product(self, shape, depth):
        # Each term costs the reference little, so a product may be larger than other operations.
        inner = self.pick([n for n in self.lengths if n * size(shape) <= 8 * self.room] or [1])
        if len(shape) < 2 and shape == fixed(shape) and "varying" in self.features:
            inner = self.varying(inner) if self.chance(25) else inner
        forms = ["({} @ {})", "({} @ {})"] + ["np.dot({}, {})"] * (len(shape) < 3)
        if len(shape) == 3:
            left, right = (*shape[:2], inner), (shape[0], inner, shape[2])[self.below(2) :]
        elif len(shape) == 2 and self.chance(25):
            left, right, forms = (inner, shape[0]), (shape[1], inner), ["({}.T @ {}.T)"]
            forms += ["np.einsum('ki,jk->ij', {}, {})"]
        elif len(shape) == 2 and self.chance(15):
            left, right, forms = shape[:1], shape[1:], ["np.outer({}, {})"]
        else:
            cut = 1 if len(shape) == 2 else self.below(len(shape) + 1)
            left, right = (*shape[:cut], inner), (inner, *shape[cut:])
        text = self.pick(forms).format(self.floats(left, depth), self.floats(right, depth))
        return scaled(text, size([inner]))

    def convolution(self, shape, depth):
        if len(shape) != 1 or shape != fixed(shape) or not shape[0]:
            return None
        width = self.pick([2, 3, 5])
        signal, taps = (self.floats((n,), depth) for n in (shape[0] + width - 1, width))
        return f"np.convolve({signal}, {taps}, 'valid')"

    def stencil(self, shape, depth):
        """Overlapping windows on one array."""
        arrays = [x for x in self.variables if x.kind == "float" and len(x.shape) == len(shape)]
        if not shape or shape != fixed(shape) or not arrays:
            return None
        name, _, has = self.pick(arrays)
        if any(n < count for n, count in zip(has, shape, strict=True)):
            return None
        windows = [", ".join(map(self.window, has, shape)) for _ in range(3)]
        return self.fill("({} * np.sin({}) + # * {})", *(f"{name}[{each}]" for each in windows))

    def histogram(self, shape, depth):
        if len(shape) != 1 or shape != fixed(shape) or not shape[0]:
            return None
        source = (self.length(least=1),)
        bins, weights = self.positions(source, shape[0]), self.floats(source, depth)
        return f"np.bincount({bins}, weights={weights}, minlength={shape[0]})"

    def gather(self, kind, shape, depth):
        if not shape:
            return None
        if shape == fixed(shape) and self.chance(15):
            axis = self.below(len(shape))
            length = self.length(replaced(shape, axis), least=1)
            source = self.expression(kind, replaced(shape, axis, length), depth)
            return f"np.take_along_axis({source}, {self.positions(shape, length, depth)}, {axis})"
        start = self.below(len(shape))
        stop = start + 1 + self.below(len(shape) - start)
        around = (*shape[:start], *shape[stop:])
        lengths = [self.length(around, least=1)]
        if len(around) < 2 and self.chance(30):
            lengths.append(self.length((*around, *lengths), least=1))
        source = self.expression(kind, (*shape[:start], *lengths, *shape[stop:]), depth)
        shapes = shape[start:stop], self.broadcastable(shape[start:stop])
        indices = [self.positions(s, n, depth) for s, n in zip(shapes, lengths, strict=False)]
        if len(indices) == 1 and self.chance(25):
            return f"np.take({source}, {indices[0]}, axis={start})"
        return along(source, start, ", ".join(indices))

    def rearranged(self, kind, shape, depth):
        if shape != fixed(shape):
            return None
        if not shape or self.chance(40):
            other = self.shape(1)
            return self.fit(self.expression(kind, other, depth), kind, other, shape)
        axis = self.below(len(shape))
        options = [
            (f"np.roll({{}}, {self.below(7) - 3}, axis={axis})", shape),
            (f"np.flip({{}}, axis={axis})", shape),
            (f"{{}}.reshape({shape})", shape[::-1]),
            (f"np.moveaxis({{}}, 0, {axis})", (shape[axis], *replaced(shape, axis))),
        ]
        if len(shape) == 2:
            options += [(f"np.{self.pick(['tril', 'triu'])}({{}})", shape)]
        if len(shape) == 1 and size(shape) ** 2 <= self.room:
            options += [("np.diagonal({}).copy()", shape * 2)]
        form, source = self.pick(options)
        return form.format(self.expression(kind, source, depth))

    def joined(self, kind, shape, depth):
        if not shape or shape != fixed(shape):
            return None
        axis = self.below(len(shape))
        if 0 < shape[axis] <= 3 and self.chance(60):
            parts = [
                self.expression(kind, replaced(shape, axis), depth) for _ in range(shape[axis])
            ]
            return f"np.stack([{', '.join(parts)}], axis={axis})"
        first = self.below(shape[axis] + 1)
        shapes = [replaced(shape, axis, n) for n in (first, shape[axis] - first)]
        parts = [self.expression(kind, each, depth) for each in shapes]
        return f"np.concatenate([{', '.join(parts)}], axis={axis})"

    def arithmetic(self, shape, depth):
        # A Python integer that a narrow type cannot hold would raise.
        shapes = self.shuffled([shape, self.broadcastable(shape)])
        parts = [self.expression("int", each, depth) for each in shapes]
        parts = [x if each else f"({x} % 100)" for x, each in zip(parts, shapes, strict=True)]
        return self.pick(INTEGER).format(*parts)

    def ranking(self, shape, depth):
        if len(shape) > 2 or shape != fixed(shape):
            return None
        sorts = shape and self.chance(40)
        whole = shape if sorts else (*shape, self.length(shape, least=1))
        # Integers tie exactly. Floats are kept apart by a ramp.
        keys = self.expression(kind := self.pick(["float", "int"]), whole, depth)
        keys += f" + 0.0137 * np.arange({whole[-1]})" * (kind == "float")
        if sorts:
            return f"np.argsort({keys}, kind='stable')"
        return f"np.{self.pick(['argmax', 'argmin'])}({keys}, axis=-1)"

    def counting(self, shape, depth):
        if shape and self.chance(50):
            return f"np.cumsum({self.expression('bool', shape, depth)}, axis=-1)"
        whole = (self.length(shape), *shape)
        return f"{self.expression(self.pick(['bool', 'int']), whole, depth)}.sum(0, np.int64)"

    def rounded(self, shape, depth):
        if "awkward" in self.features:
            # NaN has no integer.
            return None
        text = f"(5 * np.sin({self.floats(shape, depth)}) + {self.literal()})"
        dtype = self.pick(["np.int64", "np.int32", "np.int8"])
        return f"{text}.astype({dtype})" if shape else f"int{text}"

    def comparison(self, shape, depth):
        if self.chance(25):
            test = self.pick(["% 2 == 0", "% 3 != 1", "< 4", ">= 2"])
            return f"({self.expression('int', shape, depth)} {test})"
        sign = self.pick(["<", ">", "<=", ">="])
        if depth and self.chance(40):
            left, right = self.operands("float", shape, depth - 1)
            return f"({left} {sign} {right} + {self.literal()})"
        return f"({self.floats(shape, depth)} {sign} {self.literal()} / 2)"

    def logic(self, shape, depth):
        if self.chance(30):
            mask = self.expression("bool", (self.length(shape), *shape), depth)
            return f"{mask}.{self.pick(['any', 'all'])}(axis=0)"
        arrays, numbers = ["({} & {})", "({} | {})", "({} != {})"], ["({} and {})", "({} or {})"]
        if self.chance(25):
            return ("(~{})" if shape else "(not {})").format(self.expression("bool", shape, depth))
        return self.pick(arrays if shape else numbers).format(*self.operands("bool", shape, depth))
