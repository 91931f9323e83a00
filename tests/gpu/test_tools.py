"""`fastad.cuda.ptx` and `explain`, which need no GPU."""

import re

import numpy as np
import pytest

import fastad
from fastad.compiler.gpu import compile_for_gpu
from fastad_kernels.cuda import nvvm
from gpu.traced import program_of

needs_nvvm = pytest.mark.skipif(not nvvm.is_installed(), reason="Numba-CUDA is not installed")
W, X = np.ones(3), np.ones((5000, 3))


def loss(w, x, scale=1.0):
    return scale * np.sum(np.sin(x @ w))


def test_the_module_shows_two_names():
    assert dir(fastad.cuda) == ["is_available", "ptx"]


def test_explain_lists_launches_with_their_lines():
    report = fastad.explain(fastad.grad(fastad.jit(loss, device="cuda")), W, X)
    (main,) = [x for x in report.launches if x.blocks * x.threads >= len(X)]
    assert any("np.sin(x @ w)" in line.source for line in main.lines)
    assert not any(launch.repeats for launch in report.launches)
    assert f"Kernels on the GPU: {len(report.launches)}\n" in repr(report)
    assert f"{main.name}: {main.kind}, {main.blocks} x {main.threads} threads" in repr(report)
    on_cpu = fastad.explain(fastad.grad(loss), W, X)
    assert on_cpu.launches == [] and "GPU" not in repr(on_cpu)


def test_explain_shows_a_loop_on_the_host():
    @fastad.jit(device="cuda")
    def smooth(u):
        for _ in range(20):
            u = (np.roll(u, 1) + np.roll(u, -1)) / 2
        return u

    assert any(launch.repeats for launch in fastad.explain(smooth, np.ones(500)).launches)


@needs_nvvm
@pytest.mark.parametrize("cc", [(8, 0), (9, 0)])
def test_ptx_gives_a_module_for_each_launch(cc):
    f = fastad.value_and_grad(loss)
    texts = fastad.cuda.ptx(f, W, X, scale=2.0, cc=cc)
    launches = fastad.explain(fastad.jit(f, device="cuda"), W, X, scale=2.0).launches
    assert [re.findall(r"\.entry (\w+)", text) for text in texts] == [[x.name] for x in launches]
    linker = pytest.importorskip("cuda.bindings.nvjitlink")
    for text in texts:
        assert ".target sm_{}{}\n".format(*cc) in text
        assert nvvm._assemble(linker, text.encode(), cc).startswith(b"\x7fELF")


@needs_nvvm
def test_ptx_is_kept_on_disk():
    f = lambda x: np.cos(x) - x
    first = fastad.cuda.ptx(f, X)
    fastad.clear_cache()
    assert fastad.cuda.ptx(f, X) == first
    assert fastad.cache_info()[1:] == (0, 1)


@needs_nvvm
@pytest.mark.parametrize(
    ("cc", "error"), [((3, 5), ValueError), ((9, 10), ValueError), (90, TypeError)]
)
def test_a_capability_that_cannot_be(cc, error):
    with pytest.raises(error, match=r"\(9, 0\)"):
        fastad.cuda.ptx(np.sin, W, cc=cc)


@needs_nvvm
def test_a_driver_gets_machine_code_unless_the_gpu_is_too_new():
    text = compile_for_gpu(program_of(lambda x: -x, X)).text
    assert nvvm.to_image(text, (8, 6)).startswith(b"\x7fELF")
    assert b".target sm_90" in nvvm.to_image(text, (99, 0))
    with pytest.raises(RuntimeError, match=r"capability 6\.1"):
        nvvm.to_image(text, (6, 1))
