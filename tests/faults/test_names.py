"""A user's names and strings stay text in generated source, in messages and in pictures."""

import re
import types
from xml.etree import ElementTree

import numpy as np
import pytest

import fastad

x = np.linspace(1, 2, 100)
TEXTS = [
    "it's \"so\" '''",
    "a\nb = 1 / 0\r",
    "x) or (1 / 0",
    "{0} {} {x.y} %s %(a)d",
    "ends in \\",
    '"]; n0 -> n99 [label="',
    "</text><b>&amp; ]]>",
    "\N{LATIN SMALL LIGATURE FI}t \N{RIGHT-TO-LEFT OVERRIDE} \x1b \udc80",
    "__class__.mro",
    "misfit",
    "lambda",
    "",
]


@pytest.mark.parametrize("text", [*TEXTS, "a\0b"], ids=ascii)
def test_as_a_key_an_attribute_a_keyword_and_a_value(text):
    def f(x, table, holder, label, **options):
        return {label: x * table[label] * getattr(holder, label) * options[label], "text": label}

    with fastad.disable_jit():
        for scale in (2.0, 3.0):
            holder = types.SimpleNamespace(**{text: scale})
            result = fastad.jit(f)(x, {text: scale}, holder, text, **{text: scale})
            assert list(result) == [text, "text"] and result["text"] == text
            np.testing.assert_allclose(result[text], x * scale**3)


def test_in_compiled_guards_messages_and_printed_text(capsys):
    def f(x, table):
        for name, limit in table.items():
            if x[0] > limit:
                raise ValueError(name)
        print(f"{TEXTS[3]}{x[0]:.1f}", TEXTS[1])
        return x[0]

    compiled = fastad.jit(f)
    for text in TEXTS:
        table = {name: 0.0 if name is text else 5.0 for name in TEXTS}
        assert compiled(-x, table) == -1
        assert capsys.readouterr().out == f"{TEXTS[3]}-1.0 {TEXTS[1]}\n"
        with pytest.raises(ValueError) as caught:
            compiled(x, table)
        assert caught.value.args == (text,)


_STRING = r'"(?:[^"\\\n]|\\.)*"'
_DOT = re.compile(rf"digraph program \{{\n.*\n(  n\d( -> n\d)? \[label={_STRING}\];\n)*\}}")


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_as_the_name_of_a_file_or_a_callback_in_pictures(text, define):
    def callback(x):
        return x

    callback.__name__ = callback.__qualname__ = text
    source = f"def f(x):\n    return np.sum(x * g(x + 1))  # {text!a}\n"
    g = fastad.primitive(callback, result_like=lambda x: x)
    report = fastad.explain(define(source, file=f"<{text}>", g=g), x)
    plain = fastad.explain(define(source[: source.index("#")], g=g), x)
    assert _DOT.fullmatch(report.to_dot())
    assert report.to_dot().count(";\n") == plain.to_dot().count(";\n")
    pictures = [ElementTree.fromstring(each._repr_svg_().encode()) for each in (report, plain)]
    assert [node.tag for node in pictures[0].iter()] == [node.tag for node in pictures[1].iter()]
    if text.isprintable():
        assert any(text in line for line in pictures[0].itertext())


def test_a_name_that_rewriting_might_have_used(define):
    names = "args", "kwargs", "misfit", "run", "v0", "c0", "guard", "hooks", "_out", "__fastad"
    body = "".join(f"        {name} = x = x + 1 if x[0] > 0 else x\n" for name in names)
    f = define(f"def f(x):\n    for _ in range(20):\n{body}    return {' + '.join(names)}\n")
    with fastad.disable_jit():
        np.testing.assert_allclose(fastad.jit(f)(x), f(x))
