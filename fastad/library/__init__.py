"""NumPy, SciPy and `math` for traced code. Importing this fills the replacement table.

A function here is ordinary array code with no derivative rule of its own. Inside this package
`np.f(x)` reaches the replacement only if NumPy dispatches on `x`, so creation functions are
called by their names here. A replacement that returns `NotImplemented` declines, and the
original is then called back at run time, which works on data that is not being differentiated.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
