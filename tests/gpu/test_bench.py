"""The GPU's benchmark, at tiny sizes and with a clock that only counts."""

import itertools
import json
import types

import pytest

from bench import gpu, gpu_tools, problems
from bench.problems import Repeated
from fastad_kernels.cuda import cupy_device
from fastad_kernels.cuda.nvvm import Unavailable
from gpu.host_device import needs_coroutines

TINY = [Repeated("logistic", problems.logistic(37, 3).draw, copies=3), problems.rosenbrock(101)]


def by_numpy(factor=1):
    """A peer whose gradient is the one derived on paper, times a factor."""

    def build(device, f, arrays):
        args = [device.to_host(a) for a in arrays]
        slope = getattr(problems.references, f.__name__)
        return gpu_tools.Runner(lambda: (f(*args), factor * slope(*args)), lambda x: x)

    return build


@needs_coroutines
@pytest.mark.slow
def test_the_command_verifies_times_and_reports(host, monkeypatch, tmp_path, capsys):
    marks = itertools.count()
    event = lambda: types.SimpleNamespace(record=lambda: next(marks), synchronize=lambda: None)
    runtime = types.SimpleNamespace(
        getDeviceProperties=lambda number: {"name": b"A stand-in"}, driverGetVersion=lambda: 0
    )
    host.xp.cuda = types.SimpleNamespace(
        Event=event, get_elapsed_time=lambda start, stop: 500, runtime=runtime
    )
    monkeypatch.setattr(cupy_device, "open_gpu", lambda number: host)
    monkeypatch.setattr(gpu, "hundredfold", lambda: TINY)
    monkeypatch.setattr(gpu, "COPIED_BYTES", 8000)
    monkeypatch.setitem(gpu_tools.TOOLS, "torch", by_numpy())
    monkeypatch.setitem(gpu_tools.TOOLS, "jax", by_numpy(1.01))

    output = tmp_path / "new" / "gpu.json"
    assert gpu.main(["--tools", *gpu_tools.TOOLS, "--output", str(output)]) == 0
    results = json.loads(output.read_text())
    assert results["machine"]["bandwidth"] == 2 * 8000 / 0.5
    assert len(results["rows"]) == 4 and host.launches and next(marks)
    last = results["rows"][-1]
    assert (last["problem"], last["dtype"], last["bytes"]) == ("rosenbrock", "float32", 808)
    assert last["tools"]["fastad"]["bandwidth_share"] == pytest.approx(808 / 16000)
    assert last["tools"]["jax"] == {"failure": "WrongResult: its derivative is off by 1.0e-02"}
    assert results["summary"] == {
        "speedups": {"torch": {"mean": 1, "rows": 4}},
        "least_memory_bound_share": pytest.approx(808 / 16000),
    }
    assert "1.00 times as fast as torch, over 4 rows" in capsys.readouterr().out


def test_a_wrong_answer_of_fastad_fails_the_run_and_late_peers_are_left_out(
    device, monkeypatch, tmp_path
):
    monkeypatch.setitem(gpu_tools.TOOLS, "fastad", by_numpy(float("nan")))
    rows = list(gpu.measure(device, None, TINY[1:], ["fastad", "torch"], 1, lambda: False))
    assert "off by nan" in rows[0]["tools"]["fastad"]["failure"]
    assert "time" in rows[0]["tools"]["torch"]["failure"]
    assert gpu.report({"gpu": "", "bandwidth": 1}, iter(rows), tmp_path / "gpu.json") == 1


def test_short_calls_are_timed_in_batches_after_warming_up():
    log = []
    runner = gpu_tools.Runner(lambda: log.append("call"), None, lambda _: log.append("wait"))

    def counting(work):
        before = log.count("call")
        work()
        return (log.count("call") - before) / 256

    assert gpu.seconds_per_call(counting, runner) == [1 / 256] * gpu.ROUNDS
    assert log == ["call", "wait"] * gpu.WARM_UPS + (["call"] * 7 + ["wait"]) * gpu.ROUNDS


def test_without_a_gpu_it_says_so(monkeypatch):
    def refuse(number):
        raise Unavailable("CUDA finds no GPU")

    monkeypatch.setattr(cupy_device, "open_gpu", refuse)
    with pytest.raises(SystemExit, match="no GPU"):
        gpu.main([])
