import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from agreement import (
    agrees,
    agrees_compiled,
    cases,
    check_dtypes,
    sample,
    traces_for,
    with_positives,
)
from oracle import check


@cases(
    lambda x: (x.reshape(-1), x.reshape(2, -1), x.reshape((2, 3, 2)), np.reshape(x, [6, 2], "F")),
    lambda x: (x.T.reshape(2, 6, order="A"), x[:0].reshape(-1, 2), x[:1, :1].reshape(())),
    lambda x: (x[0, 0].reshape(1, 1), x[0, 0].reshape(()), np.reshape([x[0], x[1]], -1)),
    lambda x: [y.ravel(order) for y in (x, x.T, x.T[::-2], x[:, ::2]) for order in "CFAK"],
    lambda x: [y.flatten(order) for y in (x, x.T, x.T[::-2], x[0, 0]) for order in "CFAK"],
    lambda x: (x.T, x.mT, x.transpose(), x.transpose(0, 1), np.transpose(x[None], (1, -1, 0))),
    lambda x: (x[0, 0].T, np.transpose(x[0, 0]), np.transpose([[1, 2]]), np.transpose(2.0)),
    lambda x: (x.swapaxes(0, -1), np.moveaxis(x[None], 0, -1), np.rollaxis(x[None], 2, 1)),
    lambda x: np.moveaxis(x.reshape(2, 3, 2, 1), (0, -1), (2, 0)),
    lambda x: (x[None, :, :1].squeeze(), np.squeeze(x[None, :1], 1), np.squeeze(x[:1, :1])),
    lambda x: (np.squeeze(x[0, 0]), np.squeeze(2.0), np.squeeze([[1]], (0, -1))),
    lambda x: (np.expand_dims(x, 1), np.expand_dims(x, (0, -1)), np.expand_dims(x[0, 0], 0)),
    lambda x: [f(x[0, 0], x[0], x) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)],
    lambda x: (np.broadcast_to(x[:, :1], (2, 3, 5)), np.broadcast_to(x[0, 0], 2)),
    lambda x: (np.broadcast_arrays(x[0], x[:, :1], 2), np.broadcast_arrays()),
    lambda x: (np.flip(x), np.flip(x, -1), np.flipud(x), np.fliplr(x), np.flip(x[0, 0])),
    lambda x: [np.rot90(x, k) for k in range(-1, 4)],
    lambda x: (np.concatenate([x, x[:1]]), np.concatenate((x, x[:, :0], x > 0), axis=-1)),
    lambda x: (np.concatenate(x), np.concatenate([x, 1], None), np.concatenate([x[0], [1.5], []])),
    lambda x: np.concatenate([x, x], dtype=np.int8, casting="unsafe"),
    lambda x: (
        np.concatenate([x, x], 1, np.zeros((3, 8))),
        np.stack([x, x], out=np.zeros((2, 3, 4))),
    ),
    lambda x: (np.stack([x, x], -1), np.stack(x, 1), np.stack([x[0, 0], 1])),
    lambda x: (np.hstack([x, x]), np.hstack([x[0], 1]), np.vstack([x, x[0]]), np.dstack([x, x])),
    lambda x: (np.column_stack([x[:, 0], x]), np.vstack([1, x[0, 0]], dtype=float)),
    lambda x: (np.block([[x, x[:, :1]], [x[0], 1]]), np.block([x[0], 2]), np.block(x)),
    lambda x: (np.append(x, 1), np.append(x, x[:1], 0), np.append([], x[0, 0])),
    lambda x: (
        np.split(x, 3),
        np.split(x, [1, 3, 9], 1),
        np.array_split(x, 3, -1),
        np.split(x, []),
    ),
    lambda x: (np.hsplit(x, 2), np.vsplit(x, np.array([-1])), np.dsplit(x[None], 4), np.unstack(x)),
    lambda x: (np.tile(x, 2), np.tile(x, (2, 1)), np.tile(x[0], (2, 1, 3)), np.tile(x, 0)),
    lambda x: (np.tile(x[0, 0], 3), np.tile(x, ()), np.tile([1, 2], [2, 2])),
    lambda x: (np.repeat(x, 2), x.repeat(3, 0), x.repeat([2], -1), np.repeat(x[0, 0], 2)),
    lambda x: (x.repeat([1, 0, 2], 0), x.repeat(np.arange(4), 1), x.repeat(0), np.repeat(1, 2, 0)),
    lambda x: (x.repeat(x[0] > 0, 1), x[0].repeat(np.abs(x[1].astype(int)))),
    lambda x: (np.resize(x, (5, 5)), np.resize(x, 3), np.resize(x[:0], 2), np.resize(x, (0, 2))),
    lambda x: (np.roll(x, 5), np.roll(x, -1, 0), np.roll(x, (1, 2), (1, 0)), np.roll(x, 8, 1)),
    lambda x: (
        np.roll(x, 1, (0, 1)),
        np.roll(x, (1, 2), 1),
        np.roll(x[:0], 1),
        np.roll(x[0, 0], 1),
    ),
    lambda x: np.roll(x, np.argmax(x), 1),
    lambda x: (np.diff(x), np.diff(x, 2, 0), np.diff(x, 0), np.diff(x, 5), np.diff([1, 4])),
    lambda x: (np.diff(x, prepend=0), np.diff(x, axis=0, prepend=x[:2], append=x[0, 0])),
    lambda x: (np.ediff1d(x), np.ediff1d(x, x[0, 0], x[1])),
    lambda x: [
        (np.diag(x, k), np.diag(x[0], k), np.tril(x, k), np.triu(x, k)) for k in (-4, -1, 0, 2)
    ],
    lambda x: (x.diagonal(), x.reshape(2, 3, 2).diagonal(1, 2, 1), np.diagflat(x[:2, :2], 1)),
    lambda x: (np.tril(x[0]), np.triu(x.reshape(2, 2, 3), 1), np.linalg.diagonal(x[None])),
    lambda x: (np.tril_indices_from(x), np.triu_indices_from(x, 1), np.diag_indices_from(x[:, 1:])),
    lambda x: (
        np.delete(x, 1),
        np.delete(x, -1, 1),
        np.delete(x, [0, 2, 0], 1),
        np.delete(x, [], 0),
    ),
    lambda x: (np.delete(x, np.s_[::2], 1), np.delete(x, x[0] > 0, 1), np.delete(x, np.argmax(x))),
    lambda x: (np.insert(x, 0, 1), np.insert(x, -1, x[0], 0), np.insert(x, 4, x[:, 0], 1)),
    lambda x: (np.insert(x, [1], x[:, :2], 1), np.insert(x[0], [3, 0, 3], x[:, 0])),
    lambda x: (np.insert(x, np.s_[1:3], 0, 1), np.insert(x[0], 2, x[1])),
    lambda x: (sliding_window_view(x, (2, 3)), sliding_window_view(x, (2, 2), (1, 1))),
)
def test_values_and_dtypes(f):
    check_dtypes(f, 3, 4)


PADDINGS = [
    {},
    {"constant_values": 2},
    {"constant_values": ((1, 2), (3, 4))},
    {"mode": "edge"},
    {"mode": "wrap"},
    {"mode": "reflect"},
    {"mode": "symmetric"},
    {"mode": "reflect", "reflect_type": "odd"},
    {"mode": "symmetric", "reflect_type": "odd"},
    {"mode": "linear_ramp", "end_values": (1, 5)},
    {"mode": "maximum"},
    {"mode": "minimum", "stat_length": (2, 9)},
    {"mode": "mean", "stat_length": 2},
    {"mode": "median"},
]


@pytest.mark.parametrize("options", PADDINGS, ids=str)
def test_pad(options):
    def f(x):
        widths = (1, (0, 2), [[1], [2]], ((7, 5), (9, 14)), np.array([[0, 0], [2, 1]]))
        return [np.pad(y, width, **options) for y in (x, x[:1, :2]) for width in widths]

    check_dtypes(f, 3, 4)
    agrees(lambda x: np.pad(x, ((0, 0), (1, 1)), **options), sample(0, 2))
    agrees(lambda x: np.pad(x, 1, **options), sample(0, 2))


@cases(
    lambda x: x.reshape(5, -1),
    lambda x: x.reshape(-1, -1),
    lambda x: x.reshape(2.0, 6),
    lambda x: x[:0].reshape(0, -1),
    lambda x: x.reshape(12, order="K"),
    lambda x: x.T.reshape(12, copy=False),
    lambda x: x.transpose(0),
    lambda x: x.transpose(0, 0),
    lambda x: x[0].mT,
    lambda x: x.swapaxes(0, 2),
    lambda x: np.moveaxis(x, (0, 1), 0),
    lambda x: x.squeeze(0),
    lambda x: np.expand_dims(x, 3),
    lambda x: np.broadcast_to(x, (3, 5)),
    lambda x: np.broadcast_to(x, 4),
    lambda x: np.broadcast_arrays(x, x.T),
    lambda x: np.flip(x, 2),
    lambda x: np.concatenate([]),
    lambda x: np.concatenate([x, x.T]),
    lambda x: np.concatenate([x, x[0]]),
    lambda x: np.concatenate([x[0, 0], x[0, 1]]),
    lambda x: np.concatenate([x, x], 2),
    lambda x: np.concatenate([x, x], dtype=int),
    lambda x: np.concatenate([x, x], out=x),
    lambda x: np.stack([x, x[:2]]),
    lambda x: np.vstack(row for row in x),
    lambda x: np.block([[x], x]),
    lambda x: np.block([(x, x)]),
    lambda x: np.append(x, x[0], 0),
    lambda x: np.split(x, 2),
    lambda x: np.array_split(x, 0),
    lambda x: np.dsplit(x, 1),
    lambda x: np.tile(x, -1),
    lambda x: x.repeat(-1),
    lambda x: x.repeat([1, 2], 0),
    lambda x: x.repeat([1, -2, 3], 0),
    lambda x: x.repeat(-(x[0] > 0).astype(int), 1),
    lambda x: x.repeat(x[0], 1),
    lambda x: np.roll(x, 1, 2),
    lambda x: np.roll(x, (1, 2, 3), (0, 1)),
    lambda x: np.pad(x, -1),
    lambda x: np.pad(x, 1.0),
    lambda x: np.pad(x, (1, 2, 3)),
    lambda x: np.pad(x, 1, "mirror"),
    lambda x: np.pad(x, 1, "edge", constant_values=1),
    lambda x: np.pad(x, 1, "maximum", stat_length=0),
    lambda x: np.diff(x, -1),
    lambda x: np.diff(x[0, 0]),
    lambda x: np.diff(x, prepend=x[0]),
    lambda x: np.diag(x[None]),
    lambda x: x.diagonal(0, 1, 1),
    lambda x: np.delete(x, 3, 0),
    lambda x: np.delete(x[0, 0], [], 0),
    lambda x: np.delete(x, [True], 0),
    lambda x: np.insert(x, 4, 0, 0),
    lambda x: sliding_window_view(x, 5, 1),
)
def test_errors_are_numpys(f):
    assert not agrees(f, sample(3, 4))


@cases(
    lambda x: (x.reshape(2, -1, order="F") * x.T.reshape(2, 6), x.T.ravel() * x.flatten()),
    lambda x: np.moveaxis(x.reshape(2, 3, 2), 0, -1) * np.flip(x).reshape(3, 2, 2).swapaxes(1, 2),
    lambda x: (
        np.broadcast_to(x[0], (2, 4)) ** 2,
        np.multiply(*np.broadcast_arrays(x[0], x[:, :1])),
    ),
    lambda x: (np.concatenate([x, x[:1] ** 2]) ** 2, np.stack([x, x**2], -1) ** 2),
    lambda x: (np.block([[x, x[:, :1]], [x[0], 1]]) ** 3, np.append(x, x[0, 0]) ** 2),
    lambda x: (np.multiply(*np.split(x, 2, 1)), np.array_split(x**2, 2)[1]),
    lambda x: (np.tile(x, (2, 1, 2)) ** 2, np.repeat(x, 2, 1) ** 2, np.resize(x, 17) ** 2),
    lambda x: (x.repeat([2, 0, 1], 0) ** 2, np.roll(x, 5) * np.roll(x, (1, -1), (0, 1))),
    lambda x: np.roll(x, np.argmax(x), 1) * x,
    lambda x: (np.pad(x, 1, constant_values=x[0, 0]) ** 2, np.pad(x, (2, 1), "edge") ** 2),
    lambda x: (np.pad(x, 2, "wrap") ** 2, np.pad(x, (1, 4), "reflect", reflect_type="odd") ** 2),
    lambda x: (np.pad(x, 2, "linear_ramp", end_values=x[0, 0]) ** 2, np.pad(x, 1, "mean") ** 2),
    lambda x: (np.diff(x, 2) ** 2, np.diff(x, axis=0, prepend=1) ** 2),
    lambda x: (np.diag(x, 1) ** 2, np.diag(x[0], -1) ** 2, np.tril(x) * np.triu(x, -1)),
    lambda x: (np.delete(x, 1, 1) ** 2, np.insert(x, [0, 2], x[0], 0) ** 2),
    lambda x: sliding_window_view(x, 2, 1) ** 2,
)
def test_derivatives(f):
    check(f, sample(3, 4))


def test_repeats_that_are_data():
    def f(x, counts):
        return np.repeat(x, counts) ** 2

    check(f, sample(4), np.array([2, 0, 3, 1]))
    calls = [(sample(3), np.array(c)) for c in ([1, 2, 3], [0, 0, 0], [40, 0, 1], [1, -1, 1])]
    assert traces_for(f, calls, agrees_compiled) == 1


@cases(
    lambda y: (y.reshape(-1, 1), y[:, None].T.ravel(), y.reshape(len(y), 1), y.flatten()),
    lambda y: (np.tile(y, 2).reshape(-1, 2), np.repeat(y, 2).reshape(2, len(y)), np.flip(y)),
    lambda y: (
        np.concatenate([y, [1.0], y]),
        np.stack([y, y], 1),
        np.append(y, 0),
        np.vstack([y, y]),
    ),
    lambda y: (np.broadcast_to(y, (2, len(y))), np.repeat(2.0, len(y)), np.tile([1, 2], len(y))),
    lambda y: (np.roll(y, 2), np.roll(y, len(y) // 2), np.diff(y), np.diff(y, 3, prepend=0)),
    lambda y: (np.pad(y, (1, 2)), np.pad(y, (0, 9 - len(y))), np.pad(y, 2, "edge")),
    lambda y: [np.pad(y, 1, mode) for mode in ("wrap", "reflect", "symmetric", "mean")],
    lambda y: (np.diag(y), np.diag(y, 1).diagonal(), np.tril(y), np.array_split(y, 2)),
    lambda y: (np.delete(y, 0), np.delete(y, -1), np.insert(y, 1, 0), np.resize(y, 7)),
    lambda y: (np.split(y, [1, len(y) - 1]), sliding_window_view(y, 2)),
)
def test_run_time_lengths(f):
    calls = [(with_positives(count),) for count in (4, 2, 7, 5, 3, 6)]
    assert traces_for(lambda x: f(x[x > 0]), calls, agrees_compiled) == 1
    for count in (0, 1):
        agrees(lambda x: f(x[x > 0]), with_positives(count))


@cases(
    lambda y: y.reshape(-1, 2),
    lambda y: np.split(y, 2),
    lambda y: np.stack([y, np.ones(4)]),
    lambda y: np.broadcast_to(y, (2, 4)),
    lambda y: np.pad(y, (0, 4 - len(y))),
)
def test_a_length_that_does_not_fit_raises_on_a_later_call(f):
    outcomes = [agrees(lambda x: f(x[x > 0]), with_positives(count)) for count in (4, 5, 4)]
    assert outcomes == [True, False, True]


@cases(
    lambda y: (np.diff(y) * y[1:] * y[:-1]).sum() + (np.roll(y, 1) * np.flip(y)).sum(),
    lambda y: (np.pad(y, 2) ** 3).sum() + (np.tile(y, 2) * np.repeat(y, 2)).sum(),
)
def test_derivatives_through_run_time_lengths(f):
    check(lambda x: f(x[x > 0]), with_positives(5))


def test_a_changing_shift_is_not_traced_again():
    calls = [(sample(5), shift) for shift in range(-7, 8)]
    assert traces_for(lambda x, shift: np.roll(x, shift), calls) <= 2
