import pytest

import fastad


@pytest.fixture
def interpreted():
    with fastad.disable_jit():
        yield
