import pytest

import fastad
from fastad.capture import rewriting


@pytest.fixture(autouse=True, params=["source", "no source"])
def route(request, monkeypatch):
    """Run each test on both routes, in the interpreter, which still traces and guards."""
    monkeypatch.setattr(rewriting, "use_source", request.param == "source")
    fastad.clear_cache()
    with fastad.disable_jit():
        yield request.param
    fastad.clear_cache()
