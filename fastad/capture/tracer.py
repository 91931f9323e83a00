"""The object that stands for an array or a number while a function is traced."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastad.capture.storage import Presence, ReadOnly, Storage, View
from fastad.capture.table import METHODS, PROPERTIES, check_keywords
from fastad.capture.trace import current
from fastad.errors import unsupported
from fastad.ir import BOOL, Extent, Shape, Value
from fastad.ir.types import is_half, is_static, static
from fastad.primitives import extents
from fastad.primitives.elementwise import cast
from fastad.primitives.shape import reshape

Strides = tuple[int, ...] | None


class Kind(enum.Enum):
    """What the plain Python function would be holding."""

    ARRAY = enum.auto()
    NUMPY_SCALAR = enum.auto()
    PYTHON_SCALAR = enum.auto()


def is_supported(dtype: np.dtype) -> bool:
    return dtype.kind in "biu" or dtype.char in "efdFD" or is_half(dtype)


def contiguous_strides(shape: Shape) -> Strides:
    if not is_static(shape[1:]):
        return None
    return tuple(int(np.prod(static(shape[axis + 1 :]))) for axis in range(len(shape)))


class Tracer:
    """A storage, and the chain of views that leads from it to this array.

    `extents` is the IR's shape, and `shape` the user's. `steps` are the strides that NumPy's
    array would have, in elements, or None where they are unknown: they decide which reshapes
    share memory. Methods and operators come from the replacement table.
    """

    __slots__ = ("_cache", "dtype", "extents", "kind", "steps", "storage", "views")
    __array_priority__ = 10_000

    def __init__(self, value: Value, kind: Kind | None = None) -> None:
        """Wrap a fresh result. As in NumPy, one with no axes is a scalar unless `kind` says not."""
        self.storage, self.dtype, self.extents = Storage(value), value.dtype, value.shape
        self.kind = Kind.ARRAY if value.shape else kind or Kind.NUMPY_SCALAR
        self.views: tuple[View, ...] = ()
        self.steps = contiguous_strides(value.shape)
        self._cache: tuple[Any, Any, Value] | None = None

    def through(self, view: View, shape: Shape, steps: Strides) -> Tracer:
        """Return an array that shares this one's memory."""
        new = object.__new__(Tracer)
        new.storage = self.storage if self.kind is Kind.ARRAY else Storage(self.value)
        new.views = (*self.views, view) if self.kind is Kind.ARRAY else (view,)
        new.dtype, new.extents, new.steps = self.dtype, tuple(shape), steps
        new.kind, new._cache = Kind.ARRAY, None
        return new

    @property
    def value(self) -> Value:
        """The array's contents at this point of the program."""
        base = self.storage.value
        if not self.views:
            return base
        scope = current().scope
        if self._cache is None or self._cache[0] is not base or self._cache[1] is not scope:
            self._cache = base, scope, functools.reduce(lambda x, v: v.read(x), self.views, base)
        return self._cache[2]

    def assign(self, value: Value) -> None:
        """Overwrite the whole array, and so every array that shares its memory."""
        bases = [self.storage.value]
        for view in self.views[:-1]:
            bases.append(view.read(bases[-1]))
        for view, base in zip(reversed(self.views), reversed(bases), strict=False):
            value = view.write(base, value)
        self.storage.assign(value)

    @property
    def presence(self) -> Presence | None:
        """Set if a traced branch may have left None here, or no value at all."""
        return None if self.views else self.storage.presence

    @property
    def is_read_only(self) -> bool:
        return any(isinstance(view, ReadOnly) for view in self.views)

    @property
    def is_in_c_order(self) -> bool:
        """Whether NumPy would lay out an elementwise result of this array in C order."""
        if self.steps is None:
            return sum(extent != 1 for extent in self.extents) < 2
        steps = [abs(s) for s, n in zip(self.steps, self.extents, strict=True) if s and n != 1]
        return steps == sorted(steps, reverse=True)

    @property
    def python_type(self) -> type:
        if self.kind is Kind.PYTHON_SCALAR:
            return type(self.dtype.type().item())
        return np.ndarray if self.kind is Kind.ARRAY else self.dtype.type

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(length, self.extents))

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def size(self) -> Any:
        return length(extents.product(self.extents))

    def concrete(self, use: str) -> Any:
        """Return what plain Python holds on this call. The trace is then specialised to it."""
        array = np.array(current().specialise(self.value, use))
        if self.kind is Kind.ARRAY:
            return array
        return array.item() if self.kind is Kind.PYTHON_SCALAR else array[()]

    def __bool__(self) -> bool:
        if self.size != 1:
            return bool(np.empty(min(int(self.size), 2)))
        truth = cast(reshape(self.value, ()), BOOL)
        return bool(current().specialise(truth, "a branch"))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "biu":
            return operator.index(np.zeros(2, self.dtype) if self.ndim else self.python_type())
        return int(self.concrete("a size or an index of a Python object"))

    def __int__(self) -> int:
        return int(METHODS["to_int"](self).concrete("int()"))

    def __float__(self) -> float:
        return float(self.concrete("a function that is not traced"))

    def __complex__(self) -> complex:
        return complex(self.concrete("complex()"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        array = np.asarray(self.concrete("a function that is not traced"), dtype)
        # A write to this copy would be lost.
        array.flags.writeable = bool(copy)
        return array

    def __hash__(self) -> int:
        if self.kind is Kind.ARRAY:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(self.concrete("a key of a dict or set"))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tracer]:
        if not self.ndim:
            raise TypeError(f"'{self.python_type.__name__}' object is not iterable")
        return (self[row] for row in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, name: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if name == "__call__" else getattr(ufunc, name)
        return METHODS["dispatch"](function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return METHODS["dispatch"](function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in PROPERTIES:
            return PROPERTIES[name](self)
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(f"'{self.python_type.__name__}' object has no attribute {name!r}")
        if name not in METHODS:
            return METHODS["unlisted_attribute"](self, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            check_keywords(f"ndarray.{name}", METHODS[name], kwargs)
            args, kwargs = unlabelled(args), {k: unlabelled(v) for k, v in kwargs.items()}
            result = METHODS["with_any_types"](name, METHODS[name], (self, *args), kwargs)
            if result is NotImplemented:
                return METHODS["unlisted_attribute"](self, name)(*args, **kwargs)
            return with_layout_of(result, (self, *args), name)

        return call

    if TYPE_CHECKING:
        # The loop below this class installs the operators.
        __getitem__: Any
        __setitem__: Any
        __neg__: Any
        __abs__: Any
        __invert__: Any
        __add__: Any
        __radd__: Any
        __sub__: Any
        __rsub__: Any
        __mul__: Any
        __rmul__: Any
        __truediv__: Any
        __rtruediv__: Any
        __floordiv__: Any
        __mod__: Any
        __pow__: Any
        __rpow__: Any
        __matmul__: Any
        __rmatmul__: Any
        __and__: Any
        __or__: Any
        __xor__: Any
        __lt__: Any
        __le__: Any
        __gt__: Any
        __ge__: Any
        __eq__: Any
        __ne__: Any


def unlabelled(x: Any) -> Any:
    """Return an argument with each pandas Series in it replaced by its values."""
    if type(x) in (tuple, list):
        return type(x)(map(unlabelled, x))
    return x.fastad_values if hasattr(type(x), "fastad_values") else x


def _operator(name: str) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        if name in ("__getitem__", "__setitem__"):
            operands = unlabelled(operands)
        return with_layout_of(METHODS[name](*operands), operands)

    return apply


BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
OPERATORS = [prefix + name for name in BINARY for prefix in ("", "r", "i")]
OPERATORS += ["divmod", "rdivmod", "lt", "le", "gt", "ge", "eq", "ne"]
OPERATORS += ["neg", "pos", "abs", "invert", "round", "floor", "ceil", "trunc"]
OPERATORS += ["getitem", "setitem", "contains", "copy", "deepcopy", "format", "str", "repr"]
for _name in OPERATORS:
    setattr(Tracer, f"__{_name}__", _operator(f"__{_name}__"))


def with_layout_of(result: Any, operands: Iterable[Any], name: str = "") -> Any:
    """Forget a fresh result's strides if NumPy may have copied those of an operand."""
    if isinstance(result, Tracer) and result.ndim > 1 and not result.views and name != "copy":
        tracers = list(_tracers_in(operands))
        if all(x.storage is not result.storage for x in tracers) and not all(
            x.is_in_c_order for x in tracers
        ):
            result.steps = None
    return result


def _tracers_in(items: Iterable[Any]) -> Iterator[Tracer]:
    for item in items:
        if isinstance(item, Tracer):
            yield item
        elif isinstance(item, list | tuple):
            yield from (x for x in item if isinstance(x, Tracer))


def length(extent: Extent) -> Any:
    """Return an extent as traced code sees it: an `int`, or a tracer of one."""
    if isinstance(extent, int):
        return extent
    current().extents.add(extent)
    return Tracer(extent, Kind.PYTHON_SCALAR)


def unsupported_dtype(dtype: np.dtype) -> Exception:
    return unsupported(
        f"arrays of dtype {dtype} cannot be traced",
        "Use a float of up to 64 bits, a complex type, an integer type or bool.",
    )
