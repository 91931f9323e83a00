import pytest

from fastad_kernels.cuda import cupy_device
from fastad_kernels.cuda.nvvm import Unavailable
from gpu.host_device import HostDevice, needs_coroutines


@pytest.fixture(
    params=[
        pytest.param("host", marks=needs_coroutines),
        pytest.param("hardware", marks=pytest.mark.hardware),
    ]
)
def device(request):
    """The host's stand-in for a GPU, and then a real one. `-m hardware` keeps to the latter."""
    if request.param == "host":
        return HostDevice()
    try:
        return cupy_device.open_gpu(0)
    except Unavailable as error:
        pytest.skip(str(error))
