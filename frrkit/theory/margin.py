"""The hard-margin classifier: minimise |w|² subject to y·⟨w, x⟩ ≥ 1 at every point.

SciPy's non-negative least squares finds the support vectors (Lawson and Hanson's least-distance
programming). It loses small features beside large ones, so its answer only starts a dual
active-set method, which ends when the optimality conditions hold to rounding error.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lstsq, qr, solve_triangular
from scipy.optimize import nnls

from frrkit.errors import InputError
from frrkit.theory.inputs import Array, signed_points

Indices = NDArray[np.intp]

_ROUNDING = 1e-13
_NOT_SEPARABLE = (
    "The classes are not linearly separable by a plane through the origin, so there is no "
    "hard-margin classifier. If they need a bias, add a column of ones to X; if they overlap, "
    "use a soft margin such as sklearn.svm.LinearSVC."
)
_ILL_CONDITIONED = (
    "The margin is too thin beside the size of X to be found in double precision: the classes "
    "may not be separable. Centre and rescale the columns of X."
)


def max_margin(X: ArrayLike, y: ArrayLike) -> Array:
    """The weights of the hard-margin classifier, for labels ±1 and with no bias.

    They are the shortest w with y·⟨w, x⟩ ≥ 1 for every row x of X, so the distance from the
    boundary to the nearest point is 1/|w|. Raises `InputError` if there is no such w.

    Example:
        >>> max_margin([[0.5, 0.5], [-1.0, -2.0]], [1, -1]).round(6).tolist()
        [1.0, 1.0]
    """
    signed = signed_points(X, y)
    if not signed.any(axis=1).all():
        raise InputError(f"Row {signed.any(axis=1).argmin()} of X is all zeros. {_NOT_SEPARABLE}")
    unit = np.abs(signed).max()
    # d equal columns act as one that is √d times as large. Merged, they get equal weights exactly.
    columns, group, copies = np.unique(signed, axis=1, return_inverse=True, return_counts=True)
    columns = columns / unit * np.sqrt(copies)
    # QR keeps small features accurate if it meets the large ones first.
    sizes = np.abs(columns).max(axis=0)
    order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    weights = np.zeros(len(copies))
    try:
        with np.errstate(over="raise", invalid="raise"):
            weights[order] = _solve(columns[:, order])
            return (weights / np.sqrt(copies) / unit)[group.ravel()]
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        raise InputError(_ILL_CONDITIONED) from error


def _solve(signed: Array) -> Array:
    """The shortest w with `signed @ w` ≥ 1.

    Throughout, w is a non-negative mix (the multipliers) of support vectors, whose margins are
    exactly 1. Such a w is optimal as soon as no other point has a smaller margin.
    """
    # Separability and linear dependence ignore the scale of a row or column, so they are judged
    # with those scales taken out.
    balanced = signed / np.abs(signed).max(axis=0)
    lengths = np.linalg.norm(balanced, axis=1)
    balanced /= lengths[:, None]
    if _nearest_to_origin(balanced)[1] < _ROUNDING:
        raise InputError(_NOT_SEPARABLE)

    support, weights, multipliers = _starting_support(signed, balanced)
    for _ in range(20 * min(signed.shape) + 100):
        margins = signed @ weights
        shortfall = 1 - margins - _ROUNDING * (np.abs(signed) @ np.abs(weights))
        shortfall[support] = 0
        worst = int(shortfall.argmax())
        if shortfall[worst] <= 0:
            if margins.min() < 1 - 1e-3:
                break
            return weights / margins.min()

        mix = _mix_of(balanced[support], balanced[worst])
        support, multipliers = np.append(support, worst), np.append(multipliers, 0.0)
        if mix is not None:
            # The newcomer depends on the support vectors, so it must replace one of them.
            if not (mix > _ROUNDING).any():
                raise InputError(_NOT_SEPARABLE)
            mix[np.abs(mix) <= _ROUNDING] = 0
            direction = np.append(-mix, 1.0) / lengths[support]
            support, multipliers = _drop_one(support, multipliers, direction)
        weights, target = _through(signed[support])
        while (target < 0).any():
            support, multipliers = _drop_one(support, multipliers, target - multipliers)
            weights, target = _through(signed[support])
        multipliers = target
    raise InputError(_ILL_CONDITIONED)


def _nearest_to_origin(points: Array) -> tuple[Indices, float]:
    """The points that make up their convex hull's nearest point, and roughly its distance."""
    system = np.vstack([points.T, np.ones(len(points))])
    target = np.append(np.zeros(points.shape[1]), 1.0)
    try:
        amounts, distance = nnls(system, target, maxiter=10 * sum(points.shape))
    except RuntimeError:  # out of iterations: the active-set method then does all the work
        return np.array([0]), np.inf
    return np.flatnonzero(amounts), distance


def _starting_support(signed: Array, balanced: Array) -> tuple[Indices, Array, Array]:
    """Independent points whose multipliers are non-negative, with their w and multipliers."""
    support = _nearest_to_origin(signed)[0]
    triangle, pivots = qr(balanced[support].T, mode="r", pivoting=True)
    support = support[pivots[: np.count_nonzero(np.abs(np.diag(triangle)) > 1e-10)]]
    weights, multipliers = _through(signed[support])
    while (multipliers < 0).any():
        support = support[multipliers >= 0]
        weights, multipliers = _through(signed[support])
    return support, weights, multipliers


def _through(points: Array) -> tuple[Array, Array]:
    """The shortest w with `points @ w` = 1, and the multipliers that mix the points into it."""
    basis, triangle, pivots = qr(points.T, mode="economic", pivoting=True)
    coordinates = solve_triangular(triangle, np.ones(len(points)), trans="T")
    multipliers = np.empty(len(points))
    multipliers[pivots] = solve_triangular(triangle, coordinates, check_finite=False)
    if not np.isfinite(multipliers).all():
        raise InputError(_ILL_CONDITIONED)
    return basis @ coordinates, multipliers


def _mix_of(points: Array, other: Array) -> Array | None:
    """The coefficients that mix `points` into `other`, or None if it lies outside their span."""
    mix = lstsq(points.T, other, lapack_driver="gelsy")[0]
    missed = np.linalg.norm(points.T @ mix - other)
    return mix if missed <= _ROUNDING * (1 + np.linalg.norm(mix)) else None


def _drop_one(support: Indices, multipliers: Array, direction: Array) -> tuple[Indices, Array]:
    """Move the multipliers along `direction` until one is zero, and let that point go."""
    falling = np.flatnonzero(direction < 0)
    distances = multipliers[falling] / -direction[falling]
    first = falling[distances.argmin()]
    moved = np.maximum(multipliers + distances.min() * direction, 0)
    return np.delete(support, first), np.delete(moved, first)
