"""Seeded random Python source, full of loops, branches and writes."""

import random

SIZE = 11

PRELUDE = """
import math
import numpy as np

class State:
    def __init__(self, level, row):
        self.level, self.row = level, row

    def push(self, amount):
        self.level = 0.5 * self.level + amount

def first_above(row, limit):
    for place, item in enumerate(row):
        if item > limit:
            return place
    return -1

def shrink(value):
    steps = 0
    while abs(value) > 0.3171 and steps < 9:
        value *= 0.6
        steps += 1
    return value

def damp(row, amount):
    if amount > 0.113:
        row[1:] *= 0.9
        return row
    return row * 0.8
"""

START = """
def f(x, y, t, k):
    a, b, c, m, n = t, 0.25, 0, 0, k
    u, v, w, grid = x.copy(), np.cos(x), np.zeros(11), np.outer(x[:3], y)
    out, rows, best, pair, state = [], [], None, (t, 0.5), State(0.1, np.sin(y))
    table, cells = {"p": 0.3, "q": t}, [0.1] * 11
    def bump(amount):
        nonlocal b
        b = 0.5 * b + amount
        return b
    if k > 7:
        late = t
"""

# In a template, each capital stands for a random piece: see `Writer.piece`.
STATEMENTS = {
    "scalars": ["V = E", "V += E", "V -= 0.3 * E", "a, b = b, E", "V = E", "V += E"],
    "integers": ["m += 1", "m = (m + J) % 7", "n = J", "n -= 2", "m += C", "m, n = n, m"],
    "elements": ["A[I] = E", "A[I] += E", "A[I] *= 0.7", "grid[J % 3, I] = E", "A[I], A[I] = E, E"],
    "slices": [
        "A[1:] = 0.5 * A[:-1]",
        "A[:J] *= 0.9",
        "A[J:] += 0.1 * E",
        "A[:] = R",
        "A[::-2] = E",
        "A += 0.1 * R",
        "grid[J % 3] = R",
        "grid[:, I] += E",
    ],
    "arrays": ["N = R", "N = R", "N = A.copy()"],
    "swaps": ["u, v = v, u", "u, v, w = v, w, u", "u, v = v, R"],
    "aliases": ["N = A", "N = A if C else A", "N = damp(A, E)", "V += 0.5 if u is v else 0.1"],
    "views": ["N = A[::-1]", "N = grid[J % 3]", "N = A.reshape(1, 11)[0]"],
    "arguments": ["y[I] = E", "y[I] += E", "y *= 0.9", "u, y = y, u"],
    "lists": [
        "out.append(E)",
        "out.append(E)",
        "out += [E, E]",
        "V = out[-1] if out else 0.2",
        "V = 0.1 * sum(out)",
        "m = len(out)",
        "V += 0.3 if out == [] else 0.1",
        "V += bool(out)",
        "cells[I] = E",
        "V = cells[I]",
    ],
    "rows": ["rows.append(R)", "rows.append(A.copy())", "rows.append(A)", "rows.append(R)"],
    "kept rows": [
        "rows.append(A)",
        "rows += [A for _ in x]",
        "N = rows[-1] if rows else R",
        "V = rows[0][I] if rows else 0.1",
        "A[I] = E",
        "N = R",
    ],
    "objects": [
        "state.push(E)",
        "state.row[I] = E",
        "state.row = R",
        "state = State(E, R)",
        "V = state.level + state.row[I]",
        "table['p'] += E",
        "table['q'], V = E, table['p']",
        "pair = (pair[1], E)",
        "a, c = pair",
    ],
    "helpers": ["bump(E)", "V = bump(E)", "V = shrink(E)", "n = first_above(A, E + L)"],
    "sentinels": [
        "best = E",
        "best = E if best is None or best < L else best",
        "V = 0.4 if best is None else best",
        "best = None",
    ],
    "unbound": ["late = E", "late = E", "late = E", "V = late"],
    "comprehensions": [
        "V = 0.1 * sum(math.sin(z) * a for z in A)",
        "V = 0.1 * sum([z * b for z in A if z > L])",
        "N = np.array([np.sin(z + A[q]) for q, z in enumerate(A)])",
        "m += any(z > 1 + L for z in A)",
        "V = max(0.5 * z for z in A)",
    ],
    "errors": ["assert E < 0.9 + L", "V = A[J]"],
}
LOOPS = [
    "for # in range(11):",
    "for # in range(1, 10):",
    "for # in range(3):",
    "for # in range(10, -1, -1):",
    "for # in reversed(range(0, 11, 1)):",
    "for # in range(I):",
    "for # in range(I, 11):",
    "for # in range(I, I):",
    "for # in range(I, 0, -2):",
    "for #, V in enumerate(A):",
    "for #, V in zip(range(11), A[::-1]):",
    "for #, V in enumerate(x[:J]):",
]
NUMBERS = ["V", "V", "A[I]", "A[I]", "x[I]", "L", "t", "grid[J % 3, I]", "0.1 * J"]
FORMULAS = [
    "np.sin(E + E)",
    "math.tanh(E * E)",
    "(0.5 * E - 0.3 * E)",
    "(E if C else E)",
    "np.tanh(A[:J].sum())",
    "np.tanh(A @ A)",
    "np.sin(np.sum(A[J : J + 3]))",
]
CONDITIONS = ["E > L", "E < L", "E > L", "J % 2 == 0", "J < J", "J in (1, 4)", "-0.51 < E < L"]
COMPOUNDS = ["(C and C)", "(C or C)", "(not C)"]


class Writer:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        kinds = ["scalars", *rng.sample(sorted(STATEMENTS), rng.randint(1, 4))]
        self.templates = [template for kind in kinds for template in STATEMENTS[kind]]
        self.jumps = rng.choice([0, 0.15, 0.4])
        self.indices, self.room = [], rng.randint(4, 14)

    def fill(self, template, depth=0):
        parts = (
            self.piece(letter, depth + 1)
            if letter.isupper() and not template[k + 1 : k + 2].isalpha()
            else letter
            for k, letter in enumerate(template)
        )
        return "".join(parts)

    def piece(self, letter, depth):
        rng, is_leaf = self.random, self.random.random() < 0.3 * depth
        near = [form.format(i) for i in self.indices for form in ("{}", "{}", "{} - 1", "10 - {}")]
        options = {
            "V": ["a", "b", "c"],
            "N": ["u", "v", "w"],
            "A": ["u", "v", "w", "u", "y"],
            "L": [f"{rng.uniform(-0.6, 0.6):.5f}"],
            "I": [*near, *near, "m % 11", "n % 11", str(rng.randrange(-3, 11))],
            "J": [*self.indices, *self.indices, "m", "n", "k", str(rng.randrange(6))],
            "E": NUMBERS if is_leaf else FORMULAS,
            "R": ["np.sin(A + E)", "(0.5 * A + 0.1 * A)", "np.tanh(A[::-1])"],
            "C": CONDITIONS if is_leaf or rng.random() < 0.6 else COMPOUNDS,
        }
        return self.fill(rng.choice(options[letter]), depth)

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3 if depth < 2 else 2)
        lines = [line for _ in range(count) for line in self.statement(depth, in_loop)]
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        draw = self.random.random() + 0.22 * depth
        self.room -= 1
        if self.room < 0:
            draw = 1
        if draw < 0.5 and len(self.indices) < 2:
            return self.loop(depth, in_loop)
        if draw < 0.7:
            return self.branch(depth, in_loop)
        return [self.fill(self.random.choice(self.templates))]

    def arm(self, depth, in_loop):
        lines = self.block(depth + 1, in_loop)
        if self.random.random() < self.jumps:
            jumps = ["return E", *["break", "continue"] * 2 * in_loop]
            lines.append("    " + self.fill(self.random.choice(jumps)))
        return lines

    def branch(self, depth, in_loop):
        lines = [self.fill("if C:"), *self.arm(depth, in_loop)]
        for clause, chance in (("elif C:", 0.2), ("else:", 0.4)):
            if self.random.random() < chance:
                lines += [self.fill(clause), *self.arm(depth, in_loop)]
        return lines

    def loop(self, depth, in_loop):
        index = "ij"[len(self.indices)]
        if self.random.random() < 0.25:
            test = self.random.choice(["# < 10", "# < 10 and C", "# < I % 11"])
            lines = ["# = 0", self.fill(f"while {test}:"), "    # += 1"]
        else:
            lines = [self.fill(self.random.choice(LOOPS))]
        self.indices.append(index)
        lines = [line.replace("#", index) for line in lines] + self.block(depth + 1, True)
        if self.random.random() < self.jumps:
            lines += ["    " + line for line in self.branch(depth + 1, True)]
        self.indices.pop()
        if self.random.random() < 0.12:
            lines += ["else:", *self.arm(depth, in_loop)]
        return lines

    def result(self):
        """Leave some names out, since what is never read again may be traced differently."""
        terms = ["a", "0.7 * b", "c", "0.01 * m", "0.02 * n", "u @ x", "v @ x", "w @ x"]
        terms += ["grid[1] @ x", "state.level + state.row @ x", "table['p'] * table['q']"]
        terms += ["pair[0]", "np.array(cells) @ x", "(0.0 if best is None else best)"]
        terms = [term for term in terms if self.random.random() < 0.75]
        terms += ["np.sum(np.cumsum(np.array(out))) * 0.01", "0.1 * np.sum(np.array(rows) ** 2)"]
        return "    return " + " + ".join(terms)


def source_of(seed):
    """A module whose `f(x, y, t, k)` takes two vectors, a float and an int, and gives a number."""
    writer = Writer(seed)
    return (
        PRELUDE
        + START
        + "\n".join([*writer.block(0, False), *writer.block(0, False), writer.result(), ""])
    )
