"""`Rotation`, as unit quaternions with the scalar last."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from fastad.capture.callbacks import call_back
from fastad.capture.dependence import is_differentiated
from fastad.capture.opaque import Opaque
from fastad.capture.table import METHODS
from fastad.library.on_demand import (
    constant_call,
    differentiates,
    differentiates_method,
    ensure,
    expect,
    reals,
    require,
    scalar_if_0d,
)
from fastad.library.rebuilt import Rebuilt


def _joined(vector: Any, scalar: Any) -> Any:
    return np.concatenate([vector, scalar], axis=-1)


def _square(vector: Any) -> Any:
    return np.sum(vector * vector, axis=-1, keepdims=True)


def _compose(p: Any, q: Any) -> Any:
    (u, a), (v, b) = ((x[..., :3], x[..., 3:]) for x in (p, q))
    return _joined(a * v + b * u + np.cross(u, v), a * b - np.sum(u * v, axis=-1, keepdims=True))


def _near_zero(square: Any, weights: list[float], otherwise: Any) -> Any:
    """Choose a power series near zero, where a formula in the root has no derivative."""
    return np.where(square < 1e-2, np.polyval(weights[::-1], square), otherwise)


class Turn(Rebuilt):
    fastad_class = Rotation

    def __init__(self, quaternion: Any) -> None:
        self._quaternion = quaternion

    def _fastad_export(self) -> tuple:
        return Rotation, self._quaternion

    @property
    def single(self) -> bool:
        return self._quaternion.ndim == 1

    def __len__(self) -> int:
        if self.single:
            raise TypeError("Single rotation has no len().")
        return len(self._quaternion)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: Any) -> Turn:
        if self.single:
            raise TypeError("Single rotation is not subscriptable.")
        return Turn(self._quaternion[key])

    def __iter__(self) -> Any:
        return (self[k] for k in range(len(self)))

    def __mul__(self, other: Any) -> Any:
        return _product(self, other)

    def inv(self) -> Turn:
        return Turn(self._quaternion * np.array([-1, -1, -1, 1]))

    def as_quat(self, canonical: Any = False, *, scalar_first: Any = False) -> Any:
        q = self._quaternion.copy()
        for k in (2, 1, 0, 3) if canonical else ():
            q = np.where(q[..., k : k + 1] < 0, -q, q)
        return np.roll(q, 1, axis=-1) if scalar_first else q

    def as_matrix(self) -> Any:
        x, y, z, w = np.moveaxis(self._quaternion, -1, 0)
        rows = [
            [x * x - y * y - z * z + w * w, 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), y * y - x * x - z * z + w * w, 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), z * z - x * x - y * y + w * w],
        ]
        return np.moveaxis(reals(rows), (0, 1), (-2, -1)).copy()

    def as_rotvec(self, degrees: Any = False) -> Any:
        q = self.as_quat(canonical=True)
        square = _square(q[..., :3])
        arcsine = [2 * math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(9)]
        far = 2 * np.arctan2(np.sqrt(square), q[..., 3:]) / np.sqrt(square)
        vector = q[..., :3] * _near_zero(square, arcsine, far)
        return np.degrees(vector) if degrees else vector

    def magnitude(self) -> Any:
        q = self._quaternion
        return scalar_if_0d(2 * np.arctan2(np.linalg.norm(q[..., :3], axis=-1), abs(q[..., 3])))

    def as_euler(self, seq: str, degrees: Any = False) -> Any:
        if not _is_sequence(seq) or len(seq) != 3:
            raise ValueError(f"Expected 3 axes, each unlike the next, from xyz or XYZ; got {seq}")
        i, j, k = ("xyz".index(axis) for axis in (seq.lower() if seq.isupper() else seq[::-1]))
        m, sign, other = self.as_matrix(), 1 if (j - i) % 3 == 1 else -1, 3 - i - j
        at = lambda row, column: m[..., row, column]
        if i == k:
            spread = np.hypot(at(i, j), at(i, other))
            first = np.arctan2(at(j, i), -sign * at(other, i))
            middle, last = np.arctan2(spread, at(i, i)), np.arctan2(at(i, j), sign * at(i, other))
        else:
            spread = np.hypot(at(i, i), at(i, j))
            first = np.arctan2(-sign * at(j, k), at(k, k))
            middle, last = (
                np.arctan2(sign * at(i, k), spread),
                np.arctan2(-sign * at(i, j), at(i, i)),
            )
        expect(spread > 1e-6, "Euler angles must keep out of gimbal lock")
        angles = np.stack([first, middle, last][:: 1 if seq.isupper() else -1], axis=-1)
        return np.degrees(angles) if degrees else angles

    def apply(self, vectors: Any, inverse: Any = False) -> Any:
        matrix = (self.inv() if inverse else self).as_matrix()
        return (matrix @ reals(vectors)[..., None])[..., 0]


def _is_sequence(seq: str) -> bool:
    is_named = set(seq) <= set("xyz") or set(seq) <= set("XYZ")
    return is_named and 0 < len(seq) < 4 and all(map(operator.ne, seq, seq[1:]))


def _quaternion(rotation: Any) -> np.ndarray:
    return rotation.as_quat()


def _as_turn(x: Any) -> Any:
    if isinstance(x, Opaque):
        if not isinstance(x.fastad_example, Rotation):
            return None
        # It may come from a call that has no rule, so its dependence must not be dropped.
        return Turn(call_back("Rotation.as_quat", _quaternion, (x,), {}, False, pure=True))
    return x if type(x) is Turn else None


def _product(*operands: Any) -> Any:
    p, q = map(_as_turn, operands)
    return (
        NotImplemented if p is None or q is None else Turn(_compose(p._quaternion, q._quaternion))
    )


_otherwise = METHODS["object_operator"]


def _product_with_data(function: Any, operands: Any) -> Any:
    is_ours = function is operator.mul and any(type(x) is Turn for x in operands)
    return _product(*operands) if is_ours else _otherwise(function, operands)


METHODS["object_operator"] = _product_with_data


@differentiates_method(Rotation, "apply")
def _apply_data(name: str, rotation: Any, vectors: Any, inverse: Any = False) -> Any:
    require(not is_differentiated(rotation))
    return _as_turn(rotation).apply(vectors, inverse)


def _rows(x: Any, *shape: int) -> Any:
    array = reals(x)
    require(array.shape[-len(shape) :] == shape and array.ndim <= len(shape) + 1)
    return array


@differentiates(Rotation.from_quat)
def from_quat(quat: Any, *, scalar_first: Any = False) -> Turn:
    q = np.roll(_rows(quat, 4), -1 if scalar_first else 0, axis=-1)
    ensure(_square(q) > 0, "Found zero norm quaternions in `quat`.")
    return Turn(q / np.sqrt(_square(q)))


@differentiates(Rotation.from_rotvec)
def from_rotvec(rotvec: Any, degrees: Any = False) -> Turn:
    half = (np.radians(_rows(rotvec, 3)) if degrees else _rows(rotvec, 3)) / 2
    square = _square(half)
    angle, taylor = np.sqrt(square), [(-1) ** (k // 2) / math.factorial(k) for k in range(12)]
    sinc = _near_zero(square, taylor[1::2], np.sin(angle) / angle)
    return Turn(_joined(half * sinc, _near_zero(square, taylor[::2], np.cos(angle))))


@differentiates(Rotation.from_euler)
def from_euler(seq: str, angles: Any, degrees: Any = False) -> Turn:
    require(_is_sequence(seq))
    angles = reals(angles)
    # SciPy's versions differ over a vector of angles about one axis.
    require(len(seq) > 1 or angles.ndim != 1)
    halves = _rows(angles if angles.ndim else angles[None], len(seq)) * (
        np.pi / 360 if degrees else 0.5
    )
    turns = [
        _joined(np.sin(half) * np.eye(3)["xyz".index(axis)], np.cos(half))
        for axis, half in zip(seq.lower(), np.split(halves, len(seq), axis=-1), strict=True)
    ]
    return Turn(functools.reduce(_compose, turns if seq.isupper() else turns[::-1]))


def _quaternion_of_matrix(matrix: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(matrix).as_quat()


@differentiates(Rotation.from_matrix)
def from_matrix(matrix: Any) -> Turn:
    m = _rows(matrix, 3, 3)
    own, identity = constant_call(_quaternion_of_matrix, m), np.eye(3)
    # What SciPy makes of a matrix that is far from a rotation depends on its version.
    expect(abs(m @ m.mT - identity) < 1e-9, "Rotation.from_matrix needs an orthogonal matrix")
    # These steps lead to the nearest rotation, and so give the derivative across rotations.
    for _ in range(3):
        m = 1.5 * m - 0.5 * m @ m.mT @ m
    trace = np.linalg.trace(m)[..., None, None]
    axis = (m - m.mT)[..., [2, 0, 1], [1, 2, 0]]
    # This is 4 q q', and its product with SciPy's quaternion has the sign that SciPy chose.
    upper = np.concatenate([m + m.mT + (1 - trace) * identity, axis[..., None]], axis=-1)
    outer = np.concatenate([upper, _joined(axis[..., None, :], 1 + trace)], axis=-2)
    return from_quat((outer @ own[..., None])[..., 0])
