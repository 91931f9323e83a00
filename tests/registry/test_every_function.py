"""Everything in the registry, in both modes, at second order and under vmap."""

import numpy as np
import pytest
from scipy import stats

import fastad
from fastad.capture.table import FUNCTIONS, METHODS, OBJECTS, ON_DEMAND, PROPERTIES, name_of
from fastad.library.scipy_stats.univariate import FAMILIES
from registry.cases import Case
from registry.catalogue import case_for
from registry.checking import check

# Registered only to be refused, since a callback would get copies and give a wrong answer.
REFUSED = {
    np.shares_memory: lambda x: np.shares_memory(x, x),
    np.may_share_memory: lambda x: np.may_share_memory(x, x),
    np.lib.stride_tricks.as_strided: lambda x: np.lib.stride_tricks.as_strided(x),
    "resize": lambda x: x.resize(2),
}
WIDER = {np.float16: np.float64, np.float32: np.float64, np.complex64: np.complex128}


def functions():
    for function in FUNCTIONS:
        owner = getattr(function, "__self__", None)
        if not isinstance(owner, np.ufunc):
            yield function, name_of(function)
        # The methods of every ufunc are registered, but decline if the ufunc itself is not.
        elif owner in FUNCTIONS:
            yield function, f"{owner.__name__}.{function.__name__}"


def registered():
    yield from functions()
    # The other entries of METHODS are hooks by which the tracer reaches the library.
    members = [name for name in METHODS if name.startswith("__") or hasattr(np.ndarray, name)]
    yield from ((name, f"ndarray.{name}") for name in [*members, *PROPERTIES])
    names = {id(value): name for name, value in vars(np).items()}
    yield from ((address, f"numpy.{names[address]}") for address in OBJECTS)
    for name, family in FAMILIES.items():
        dist = getattr(stats, name)
        yield from ((getattr(dist, method), f"{name}.{method}") for method in family.methods)
    yield from ((getattr(fastad.ops, name), f"ops.{name}") for name in fastad.ops.__all__)


def sampled():
    """Of the functions that are traced on demand, all but one in twenty are slow tests."""
    # The tables' order varies between processes, and pytest's workers must agree on one.
    for position, (key, name) in enumerate(sorted(registered(), key=lambda entry: entry[1])):
        is_slow = key in ON_DEMAND and position % 20
        if key not in REFUSED:
            yield pytest.param(key, name, id=name, marks=[pytest.mark.slow] * bool(is_slow))


@pytest.mark.filterwarnings("ignore:.*row_stack:DeprecationWarning")
@pytest.mark.parametrize(("key", "name"), list(sampled()))
def test_value_derivatives_and_vmap(key, name):
    case = case_for(key, name)
    check(case, Case(WIDER[key], case.call) if key in WIDER else None)


@pytest.mark.parametrize("call", REFUSED.values())
def test_questions_about_addresses_are_refused(call):
    with pytest.raises(fastad.UnsupportedError):
        fastad.jit(call)(np.ones(3, complex))
