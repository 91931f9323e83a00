import re
from xml.etree import ElementTree

import numpy as np

import fastad

x = np.linspace(1, 2, 5000)


def two_passes(x):
    weights = np.exp(x)  # A "quote", a \ and an <angle> & more.
    total = weights.sum()
    print(total)
    return np.sum(np.sin(weights * total))


def test_the_report_names_the_loops_the_callback_and_what_stopped_the_fusion():
    report = fastad.explain(two_passes, x)
    first, second = report.loops
    assert (first.extent, first.fused, second.extent) == (5000, True, 5000)
    assert [line.source.split(" = ")[0] for line in first.lines] == ["weights", "total"]
    assert [(call.name, call.lines[0].source) for call in report.calls] == [
        ("print", "print(total)")
    ]
    (temporary,) = report.temporaries
    assert (temporary.dtype, temporary.shape) == ("float64", (5000,))
    assert temporary.line.line == two_passes.__code__.co_firstlineno + 1
    assert "complete only after" in temporary.reason
    assert report.temporary_bytes == x.nbytes
    for text in (
        "= exp ",
        "fused loop over 5,000",
        "call to print",
        temporary.reason,
        "40,000 bytes",
    ):
        assert text in str(report)


def test_explaining_neither_runs_nor_compiles(capsys):
    before = fastad.cache_info().compiles
    fastad.explain(fastad.grad(two_passes), x)
    assert fastad.cache_info().compiles == before
    assert not capsys.readouterr().out


def test_the_kernel_is_vectorised():
    assert re.search(r"in \d+ lanes", fastad.explain(two_passes, x).kernel)


def test_the_pictures_keep_source_text_as_text():
    report = fastad.explain(two_passes, x)
    dot = report.to_dot()
    assert dot.startswith("digraph") and 'n1 -> n3 [label="float64[5000]"]' in dot
    assert r"A \"quote\", a \\ and an <angle>" in dot
    picture = ElementTree.fromstring(report._repr_svg_())
    assert any('A "quote", a \\ and an <angle>' in text for text in picture.itertext())


def test_an_extent_found_at_run_time_is_none():
    report = fastad.explain(lambda x: np.exp(x[x > 1.5]).sum(), x)
    assert None in [loop.extent for loop in report.loops]
    assert (None,) in [temporary.shape for temporary in report.temporaries]
