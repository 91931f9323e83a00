import pytest

from fastad_kernels.cuda import cupy_device
from fastad_kernels.cuda.nvvm import Unavailable
from gpu.host_device import HostDevice, needs_coroutines


@pytest.fixture
def host(monkeypatch):
    """The stand-in alone, for tests that read its counts. They are marked `needs_coroutines`."""
    stand_in = HostDevice()
    monkeypatch.setattr(cupy_device, "device_for", lambda arrays: stand_in)
    return stand_in


@pytest.fixture(
    params=[
        pytest.param("host", marks=needs_coroutines),
        pytest.param("hardware", marks=pytest.mark.hardware),
    ]
)
def device(request):
    """The host's stand-in for a GPU, and then a real one. `-m hardware` keeps to the latter.

    It is also where the public interface runs whatever is meant for a GPU.
    """
    if request.param == "host":
        return request.getfixturevalue("host")
    try:
        return cupy_device.open_gpu(0)
    except Unavailable as error:
        pytest.skip(str(error))
