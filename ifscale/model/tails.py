"""How probable a residual is, from a fit of their tails that wrong amounts do not widen.

Each side of the median has a tail of its own, since amounts are often skewed. It is taken to be
Student's t, mixed with some wrong amounts that may lie anywhere far out. Where the t makes a
residual rare, it gives the chance. Nearer in, the rows are counted, less the wrong ones beyond.
"""

import numpy as np
from scipy import optimize, special

from ifscale.model.predictors import Curve
from ifscale.runtime.arrays import Doubles

_BODY = 0.6  # of a side, which the fit leaves out; its end is the unit of the tail
_FAR = 3.5  # in that unit: three standard deviations of a normal distribution
_RARE = 0.001
# The logarithm of the scale, one over the degrees of freedom, and the wrong share of the tail.
_USUAL, _STIFFNESS = np.array([0, 0.15, 0]), np.array([1, 20, 0])
_BOUNDS = (-3, 3), (1 / 30, 1 / 2), (0, 0.9)
_STEPS, _COUNTED_KNOTS = np.geomspace(1, 1e6, 400), 200
_SIZE_KNOTS = special.ndtr(np.linspace(-3, 3, 31))
_LEAST = 1e-9  # less is rounding


def spread_by_size(expected: Doubles, errors: Doubles) -> Curve:
    """The logarithm of the error, as a parabola in that of the expected amount."""
    knots = np.unique(np.quantile(expected, _SIZE_KNOTS))
    sizes = np.arcsinh(expected.clip(knots[0], knots[-1]) / np.median(errors))
    centre, unit = sizes.mean(), sizes.std() or 1
    parabola = np.linalg.lstsq(np.vander((sizes - centre) / unit, 3), np.log(errors))[0]
    at_knots = (np.arcsinh(knots / np.median(errors)) - centre) / unit
    return Curve(knots, np.polyval(parabola, at_knots))


def fit_tails(residuals: Doubles) -> tuple[Doubles, Doubles]:
    """Some residuals, and the logarithm of twice the chance of one as far out on their side."""
    centre = np.median(residuals)
    sides = (np.sort(own[own > _LEAST]) for own in (centre - residuals, residuals - centre))
    (below, lower, wrong_below), (above, upper, wrong_above) = map(_fit_side, sides)
    counts = np.r_[lower[::-1], upper] / (len(residuals) - wrong_below - wrong_above)
    knots = np.insert(np.r_[-below[::-1], above], len(below), 0)
    return centre + knots, np.insert(np.log(2 * counts).clip(max=0), len(below), 0)


def _fit_side(sizes: Doubles) -> tuple[Doubles, Doubles, float]:
    """Some sizes, how many sound rows reach each, and how many rows are wrong."""
    sizes = sizes if len(sizes) else np.array([_LEAST])
    unit = np.quantile(sizes, _BODY, method="lower")
    tail = sizes[sizes >= unit] / unit
    parameters = _fit_tail(tail)
    fitted = len(tail) * (1 - parameters[2]) * _beyond(_STEPS, parameters) / _beyond(1, parameters)
    is_far = fitted < _RARE * len(sizes)
    far, fitted = unit * _STEPS[is_far], fitted[is_far]
    wrong = max(0, len(sizes) - sizes.searchsorted(far[0]) - fitted[0])
    near = sizes[: sizes.searchsorted(far[0])]
    near = np.unique(near[-np.geomspace(1, len(near), _COUNTED_KNOTS).astype(np.intp)])
    counted = np.maximum(len(sizes) - sizes.searchsorted(near) - wrong, fitted[0])
    return np.r_[near, far], np.r_[counted, fitted], wrong


def _fit_tail(tail: Doubles) -> Doubles:
    wrong_density = (tail > _FAR) / tail / np.log(max(tail[-1] / _FAR, 2))

    def penalised(parameters: Doubles) -> float:
        scale, freedom, wrong = np.exp(parameters[0]), 1 / parameters[1], parameters[2]
        density = (1 + np.square(tail / scale) / freedom) ** -((freedom + 1) / 2)
        whole = scale * freedom**0.5 * special.beta(0.5, freedom / 2) * _beyond(1, parameters)
        mixed = (1 - wrong) * density / whole + wrong * wrong_density
        return float(_STIFFNESS @ np.square(parameters - _USUAL) - np.log(mixed + 1e-300).sum())

    start = np.r_[_USUAL[:2], np.mean(tail > _FAR).clip(0.01, 0.5)]
    return np.asarray(optimize.minimize(penalised, start, bounds=_BOUNDS).x)


def _beyond(sizes: Doubles | float, parameters: Doubles) -> Doubles:
    return np.asarray(special.stdtr(1 / parameters[1], -sizes / np.exp(parameters[0])))
