"""Inverse trigonometric functions, as a multiple of pi/4 plus the series of a small argument."""

from fastad_kernels.arithmetic import copysign, signbit, sqrt
from fastad_kernels.mathlib import coefficients
from fastad_kernels.mathlib.floats import polynomial
from fastad_kernels.vector import Vector, subroutine


def _angle(octants: Vector, leading: Vector, square: Vector, series: Vector) -> Vector:
    """octants * pi/4 + leading * (1 + square * series)."""
    high, low = coefficients.QUARTER_PI[leading.bit_width]
    rest = (leading * square).multiply_add(series, octants * low)
    return octants.multiply_add(high, leading) + rest


def _half_angle(size: Vector) -> tuple[Vector, Vector, Vector]:
    """Whether size > 1/2, where acos(size) = 2 asin(s); then 2s and s^2, or else size^2."""
    steep = size > 0.5
    square = steep.select(size.multiply_add(-0.5, 0.5), size * size)
    return steep, 2 * sqrt(square), square


@subroutine
def arcsin(x: Vector) -> Vector:
    steep, chord, square = _half_angle(abs(x))
    octants, leading = steep.select(2, x.like(0)), steep.select(-chord, abs(x))
    return copysign(_angle(octants, leading, square, polynomial(square, coefficients.ARCSIN)), x)


@subroutine
def arccos(x: Vector) -> Vector:
    steep, chord, square = _half_angle(abs(x))
    octants = steep.select((x < 0).select(4, x.like(0)), 2)
    leading = steep.select(copysign(chord, x), -x)
    return _angle(octants, leading, square, polynomial(square, coefficients.ARCSIN))


def _nearest_octant(rise: Vector, run: Vector) -> tuple[Vector, Vector]:
    """Octants, and the tangent of the angle left over, for a point in the first quadrant."""
    # Between these bounds, rise - run is exact.
    shallow, steep = rise + rise <= run, rise > run + run
    top = shallow.select(rise, steep.select(-run, rise - run))
    bottom = shallow.select(run, steep.select(rise, rise + run))
    return shallow.select(0, steep.select(2, rise.like(1))), top / bottom


def _octants_plus_arctan(octants: Vector, tangent: Vector) -> Vector:
    square = tangent * tangent
    return _angle(octants, tangent, square, polynomial(square, coefficients.ARCTAN))


@subroutine
def arctan(x: Vector) -> Vector:
    return copysign(_octants_plus_arctan(*_nearest_octant(abs(x), x.like(1))), x)


@subroutine
def arctan2(y: Vector, x: Vector) -> Vector:
    rise, run = abs(y), abs(x)
    # Two zeros or two infinities have no ratio, and the sums of large operands could overflow.
    tied = rise == run
    scale = (rise + run > 2.0**64).select(0.25, x.like(1))
    rise = tied.select((rise != 0).astype(x.dtype), rise * scale)
    octants, tangent = _nearest_octant(rise, tied.select(1, run * scale))
    left = signbit(x)
    angle = _octants_plus_arctan(left.select(4 - octants, octants), left.select(-tangent, tangent))
    return copysign(angle, y)
