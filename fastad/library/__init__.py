"""NumPy, SciPy and `math` for traced code. Importing this fills the replacement table.

A function here is ordinary array code with no derivative rule of its own. Inside this package
`np.f(x)` reaches the replacement only if NumPy dispatches on `x`, so creation functions are
called by their names here. A replacement that returns `NotImplemented` declines, and the
original is then called back at run time, which works on data that is not being differentiated.

A subpackage named `scipy_x` is imported only once the user has imported `scipy.x`, and
likewise `pandas_objects` and `statistics_module`.
"""

import importlib
import pkgutil

from fastad.capture.table import DEFERRED

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    _part = _module.name.split(".")[2]
    if _part.startswith("scipy_"):
        DEFERRED.setdefault(_part.replace("_", ".", 1), []).append(_module.name)
    elif _part in ("pandas_objects", "statistics_module"):
        DEFERRED.setdefault(_part.partition("_")[0], []).append(_module.name)
    else:
        importlib.import_module(_module.name)
