import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Tracer
from fastad.library.operands import as_array, as_axes
from fastad.primitives.reduction import reduce


@replaces(np.sum)
@method("sum")
def sum(a, axis=None):
    x = as_array(a)
    return Tracer(reduce(x.value, as_axes(axis, x.ndim)))
