"""`sources()` is the Hypothesis strategy for whole programs, as text that `Program` can load."""

import ast

import hypothesis
from hypothesis import strategies as st

from random_programs.expressions import (
    BOUNDED,
    Expressions,
    Variable,
    along,
    replaced,
    size,
)
from random_programs.program import LAYOUTS, without_unused_inputs

# Loops of up to 8 iterations unroll, and extents over 64 reach the code at run time.
LENGTHS = (9, 11, 13, 17, 67, 9, 11, 16, 33, 131), (3, 2, 5, 7, 4, 13), (1, 0, 2, 3, 8, 12, 65)
MOST_ELEMENTS = 450
# The chance of each in a program, in percent. Few at a time meet one another more often.
FEATURES = {
    "views": 50,
    "writes": 65,
    "masks": 40,
    "reductions": 55,
    "gathers": 35,
    "scatters": 35,
    "products": 35,
    "varying": 30,
    "integers": 30,
    "float32": 20,
    "loops": 55,
    "branches": 45,
    "awkward": 6,
}


def indented(lines):
    return ["    " + line for line in lines]


class Writer(Expressions):
    def __init__(self, draw):
        super().__init__(draw)
        self.features = {name for name, percent in FEATURES.items() if self.chance(percent)}
        # Of several errors, compiled code may raise a later one. So a program has one kind.
        self.features |= {self.pick([None] * 10 + ["bad indices", "raises", "returns", "returns"])}
        self.lengths, self.room = [self.pick(choices) for choices in LENGTHS], MOST_ELEMENTS
        # Locals may be bound again. The others are inputs, and the items of loops.
        self.locals, self.names, self.statements_left = [], 0, 2 + self.below(5)
        self.early_result = None

    def array(self, name, kind):
        dtypes = {
            "float": ["float64", *["float32"] * ("float32" in self.features)],
            "int": ["int64", "int64", "int32", "int16", "uint8"],
            "bool": ["bool"],
        }
        shape = self.shape(1) if self.chance(40) else self.new_shape(1)
        self.variables.append(Variable(name, kind, shape))
        layout = self.pick(["C", "C", *LAYOUTS])
        awkward = ", is_awkward=True" * (kind == "float" and "awkward" in self.features)
        return f"{name}: Array({shape}, {self.pick(dtypes[kind])!r}, {layout!r}{awkward})"

    def number(self, name, kind):
        self.variables.append(Variable(name, kind, ()))
        return f"{name}: {kind}"

    def source(self):
        captured = [
            self.array(self.pick(["data", "model.data", "table['data']"]), "float"),
            self.number(self.pick(["rate", "model.rate", "table['rate']"]), "float"),
            self.number(self.pick(["count", "model.count"]), "int"),
            self.number(self.pick(["flag", "table['flag']"]), "bool"),
        ]
        parameters = [self.number("t", "float"), self.number("k", "int")]
        parameters += [self.array("labels", "int"), self.array("mask", "bool")]
        parameters += [self.array("y", "float"), self.array("x", "float")]
        body = self.definition("float")
        if "returns" in self.features:
            self.early_result = f"return ({self.locals[0].name}, x)"
        while self.statements_left > 0:
            body += self.statement(in_loop=False, nesting=0)
        body.append(self.early_result or self.result())
        header = [f"SEED = {self.below(10_000)}", *captured, f"def f({', '.join(parameters)}):"]
        return without_unused_inputs(ast.parse("\n".join(header + indented(body))))

    def result(self):
        # What is never read again may be traced differently, so some names are left out.
        results = [x.name for x in self.locals[:-1] if self.chance(75)] + [self.locals[-1].name]
        results += [name for name in "xy" if "writes" in self.features and self.chance(40)]
        if self.chance(45):
            # As in an objective, whose arrays the compiler may fuse away.
            forms = ["np.sum(np.sin({}))", "np.sum({} ** 2)", "np.sum({})"]
            terms = [x if x[0] not in "ib" else f"(0.1 * ({x} % 5))" for x in results]
            results = [" + ".join(self.pick(forms).format(x) for x in terms)]
        if {"masks", "varying"} & self.features and self.chance(10):
            results.append(self.floats((self.varying(self.length()),), 1))
        return f"return ({', '.join(results)},)"

    def statement(self, in_loop, nesting):
        self.statements_left -= 1
        makers = [self.definition] * (1 if nesting else 2) + [self.assignment] * (1 + nesting)
        makers += self.allowed(
            writes=[self.write] * 4,
            views=[self.alias],
            scatters=[self.scatter] * 2,
            masks=[self.masked_write],
            varying=[self.varying_write],
            raises=[self.check],
        )
        if not nesting and "loops" in self.features and self.chance(20):
            return self.kernel()
        if nesting < 3 and self.chance(45 if not nesting else 25):
            regions = self.allowed(loops=[self.loop] * (self.most_iterations > 1))
            if regions := regions * 2 + self.allowed(branches=[self.branch]):
                return self.pick(regions)(in_loop, nesting + 1)
        return self.pick(makers)()

    def value(self, kind, shape):
        """What is stored. Within a loop it is mostly bounded, or it would soon overflow."""
        text = self.expression(kind, shape, self.pick([1, 0] if self.is_hot else [1, 1, 2, 2, 0]))
        if kind == "float" and self.counters:
            return self.pick([*BOUNDED, "0.3 * {}"]).format(text)
        return f"{text} % 50" if kind == "int" and not shape else text

    def stored(self, kind, shape):
        text = self.value(kind, shape)
        if shape:
            return text
        return self.typed(text) if kind == "float" else f"{kind}({text})"

    def define(self, kind, shape):
        self.names += 1
        variable = Variable(f"{kind[0].replace('f', 'a')}{self.names}", kind, shape)
        self.variables.append(variable)
        self.locals.append(variable)
        return variable.name

    def kind(self):
        return self.pick(["float"] * 5 + self.allowed(integers=["int"] * 2, masks=["bool"]))

    def definition(self, kind=None):
        kind, shape = kind or self.kind(), self.shape()
        text = self.stored(kind, shape)
        return [f"{self.define(kind, shape)} = {text}"]

    def alias(self):
        text, kind, shape = self.view()
        return [f"{self.define(kind, shape)} = {text}"]

    def assignment(self):
        fitting = [x for x in self.locals if size(x.shape) <= self.room]
        if not fitting:
            return self.write()
        name, kind, shape = self.pick(fitting)
        twins = [x.name for x in self.locals if x.name != name and x[1:] == (kind, shape)]
        if twins and self.chance(25):
            return [f"{name}, {(twin := self.pick(twins))} = {twin}, {name}"]
        forms = ["{0} = {1}"]
        if kind == "float":
            forms += ["{0} += {1}", "{0} += {1}", "{0} = 0.5 * {0} + {1}", "{0} *= np.cos({1})"]
        return [self.pick(forms).format(name, self.stored(kind, shape))]

    def view(self):
        """Part of some array, with at least one axis."""
        kind = self.kind()
        arrays = [x for x in self.variables if x.shape and x.kind == kind]
        own = [x for x in arrays if x in self.locals]
        text, kind, shape = self.pick(own if own and self.chance(60) else arrays)
        for _ in range(self.pick([0, 0, 1, 1, 2]) if "views" in self.features else 0):
            axis, form = self.below(len(shape)), self.below(4)
            if form == 0 and len(shape) > 1:
                text, shape = f"{text}.T", shape[::-1]
            elif form == 1 and len(shape) > 1:
                # Whether this is a view or a copy depends on the layout.
                flat = 0 if 0 in shape else size(shape)
                text, shape = text + self.pick([".ravel()", f".reshape({flat})"]), (flat,)
            else:
                text, shape = self.narrowed(text, shape, axis, keeps_axis=len(shape) == 1)
        while size(shape) > self.room:
            axis = shape.index(max(shape))
            text, shape = self.narrowed(text, shape, axis, keeps_axis=len(shape) == 1)
        return text, kind, shape

    def narrowed(self, text, shape, axis, keeps_axis):
        length = shape[axis]
        if length and not keeps_axis and self.chance(60):
            return along(text, axis, self.position(length)), replaced(shape, axis)
        count = self.pick([n for n in (*self.lengths, length - 1, length) if 0 <= n <= length])
        return along(text, axis, self.window(length, count)), replaced(shape, axis, count)

    def store(self, target, kind, shape):
        forms = ["{} = {}"]
        if kind == "float":
            forms += ["{} = {}", "{} += {}", "{} -= {}", "{} *= np.cos({})"]
        form, given = self.pick(forms), self.broadcastable(shape)
        if form == "{} = {}" and len(given) == len(shape) == 1:
            # Where vectors of different strides overlap, NumPy reads what it has just written.
            form = "{} = ({}).copy()"
        return [form.format(target, self.value(kind, given))]

    def write(self):
        text, kind, shape = self.view()
        if kind == "float" and self.chance(10):
            function = self.pick(["add", "subtract", "maximum"])
            operands = ", ".join(self.value(kind, each) for each in (shape, ()))
            where = f", where={self.expression('bool', shape, 0)}" * self.below(2)
            return [f"np.{function}({operands}, out={text}{where})"]
        entries, kept = [], ()
        for length in shape:
            if length and self.chance(70 if self.counters else 30):
                entries.append(self.position(length))
            else:
                kept += (length - self.pick([0, 0, min(length // 2, 1), length // 2]),)
                entries.append(self.window(length, kept[-1]))
        return self.store(f"{text}[{', '.join(entries)}]", kind, kept)

    def scatter(self):
        text, kind, shape = self.view()
        axis = self.below(len(shape))
        if not shape[axis]:
            return self.write()
        count = self.length(replaced(shape, axis))
        places = self.positions((count,), shape[axis], self.below(2))
        selected = replaced(shape, axis, count)
        if kind == "float" and self.chance(50):
            index = f"({'slice(None), ' * axis}{places},)" if axis else places
            function = self.pick(["add", "add", "add", "subtract", "maximum"])
            return [f"np.{function}.at({text}, {index}, {self.value(kind, selected)})"]
        return self.store(along(text, axis, places), kind, selected)

    def masked_write(self):
        text, kind, shape = self.view()
        mask = self.expression("bool", shape, 1)
        if self.chance(40):
            return self.store(f"{text}[{mask}]", kind, ())
        name = self.define("bool", shape)
        other = f"{self.expression(kind, shape, 1)}[{name}]"
        other = self.pick(BOUNDED).format(other) if kind == "float" else other
        return [f"{name} = {mask}", f"{text}[{name}] = {other}"]

    def varying_write(self):
        text, kind, shape = self.view()
        axis = self.below(len(shape))
        extent = self.varying(shape[axis])
        return self.store(along(text, axis, extent.index), kind, replaced(shape, axis, extent))

    def check(self):
        test = f"{self.floats((), 1)} > 0.6 + {self.literal()}"
        return [f"if {test}:", "    raise ValueError('too large')"]

    def block(self, in_loop, nesting, ending=lambda: []):
        known = len(self.variables), len(self.locals)
        lines = self.statement(in_loop, nesting)
        while self.statements_left > -2 and self.chance(15 if self.is_hot else 45):
            lines += self.statement(in_loop, nesting)
        lines += ending()
        del self.variables[known[0] :], self.locals[known[1] :]
        return indented(lines)

    def branch(self, in_loop, nesting):
        jumps = ["break", "continue"] * in_loop + [self.early_result] * bool(self.early_result)
        lines = [f"if {self.expression('bool', (), self.below(3))}:", *self.block(in_loop, nesting)]
        if jumps and self.chance(40):
            lines += indented([self.pick(jumps)])
        if self.chance(15):
            lines += [f"elif {self.expression('bool', (), 0)}:", *self.block(in_loop, nesting)]
        if self.chance(40):
            lines += ["else:", *self.block(in_loop, nesting)]
        return lines

    def kernel(self):
        """Loops over an array's elements that only fill, add up or recur, which passes look for."""
        shape, room = self.shape(least_rank=1), self.room
        names = self.define("float", shape), self.define("float", ())
        lines = [f"{names[0]} = np.zeros({shape})", f"{names[1]} = {self.typed('0.0')}"]
        # The body reads them only as the forms below say.
        hidden = [self.variables.pop() for _ in names]
        for count in shape[:2]:
            if self.counters and count > self.most_iterations:
                break
            i = "ij"[len(self.counters)]
            stop = "i" if i == "j" and count >= shape[0] and self.chance(25) else count
            lines.append("    " * len(self.counters) + f"for {i} in range({stop}):")
            self.counters[i], self.room = count, max(self.room // max(count, 1), 3)
        place, rest = ", ".join(self.counters), shape[len(self.counters) :]
        forms = ["{a}[{p}] = {e}", "{a}[{p}] += {e}", "{s} += {x}", "{s} += {x} * {y}"] * 2
        forms += ["{s} = 0.5 * np.sin({s}) + {x}", "{s} = max({s}, {x})", "{a}[{b}] += {e}"]
        forms += ["{a}[{p}] = 0.5 * np.sin({a}[i - 1{q}]) + {e}", "{a}[{p}] = {s} * {e}"]
        for _ in range(1 + self.below(2)):
            depth = self.below(2 if self.is_hot else 3)
            x, y = (self.typed(self.floats((), depth)) for _ in range(2))
            element, other = self.floats(rest, depth), self.positions((), max(shape[0], 1))
            parts = {"a": names[0], "s": names[1], "p": place, "q": place[1:], "x": x, "y": y}
            line = self.pick(forms).format(**parts, e=element, b=other + place[1:])
            guard = f"if {self.expression('bool', (), 0)}: " if self.chance(20) else ""
            lines.append("    " * len(self.counters) + guard + line)
        self.counters, self.room = {}, room
        self.variables += hidden[::-1]
        return lines

    def loop(self, in_loop, nesting):
        i, room, known = "ij"[len(self.counters)], self.room, len(self.variables)
        counts = (self.lengths[0],) * (4 if self.lengths[0] < 20 else 0) + (9, 9, *self.lengths)
        count = self.pick([n for n in counts if n <= self.most_iterations] or [2])
        start, form = self.whole_number(), self.below(10)
        rows = [x for x in self.variables if x.shape[:1] == (count,)]
        ranges = [f"{count}"] * 4 + [f"1, {count}", f"{count - 1}, -1, -1", f"0, {count}, 2"]
        ranges += [f"{start} % 4, {count}", f"{start} % {count + 1}"]
        if form == 0:
            test = f" and {self.expression('bool', (), 1)}" * self.below(2)
            lines = [f"{i} = -1", f"while {i} < {count - 1}{test}:", f"    {i} += 1"]
        elif form == 1 and rows:
            name, kind, shape = self.pick(rows)
            lines = [f"for {i}, row_{i} in enumerate({name}):"]
            self.variables.append(Variable(f"row_{i}", kind, shape[1:]))
        else:
            lines = [f"for {i} in range({count if form == 2 else self.pick(ranges)}):"]
        self.counters[i], self.room = count, max(3 * room // max(count, 3), 3)
        # A list that gets an item in each iteration becomes an array.
        item = self.shape() if form == 2 and count and not in_loop else None
        if item is None:
            lines += self.block(True, nesting)
        else:
            append = lambda: [f"items_{i}.append({self.stored('float', item)})"]
            lines = [f"items_{i} = []", *lines, *self.block(False, nesting, append)]
        self.room = room
        del self.counters[i], self.variables[known:]
        if item is not None:
            lines.append(f"{self.define('float', (count, *item))} = np.array(items_{i})")
        return lines


@st.composite
def sources(draw):
    return Writer(draw).source()


def numbered_source(seed, number):
    """One draw, which does not depend on those before it, so a run can be shared and resumed."""
    drawn = []

    @hypothesis.seed(f"{seed} {number}")
    @hypothesis.settings(
        max_examples=2,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(sources())
    def keep(source):
        drawn.append(source)

    keep()
    # The first is always the simplest program.
    return drawn[-1]
