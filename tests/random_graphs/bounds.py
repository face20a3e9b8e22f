"""How far from the graph as written each element of a node's result may be.

A value is a pair: what the node gives when it runs alone on the reference back end, and a radius
for each element. A radius of 0 asks for the same bits, and an infinite one for nothing. A rule gets
a function that runs the node, its inputs' pairs and its result, and returns the result's radius.
"""

import itertools

import numpy as np

EPSILON = 2.0**-24
UNDERFLOW = 1e-37
OVERFLOW = 1e36
FAR = 1e30


def distance(a, b):
    """0 between equal infinities and between NaNs, and infinite from those to anything else."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    apart = np.abs(a - b)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.where(np.isnan(apart), np.inf, apart))


def size(x):
    return np.where(np.isfinite(x), np.abs(x), 0).astype(np.float64)


def either_zero(y, radius):
    """Leaves the sign of each zero open."""
    return np.maximum(radius, (y == 0) * float(np.finfo(y.dtype).smallest_subnormal))


def extremes(x, radius):
    """The lowest and highest that the value may be, and the nearest to 0 or else NaN."""
    wide = x.astype(np.float64)
    low, high = wide - radius, wide + radius
    if x.dtype.kind != "f":
        least, most = (0, 1) if x.dtype == bool else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        ends = np.clip(np.ceil(low), least, most), np.clip(np.floor(high), least, most)
        return [*(np.asarray(end, x.dtype) for end in ends), x]
    unknown, known = np.isinf(radius), radius == 0
    choices = (-FAR, low), (FAR, high), (np.nan, np.clip(0, low, high))
    return [np.where(known, x, np.where(unknown, *pair)).astype(x.dtype) for pair in choices]


def moved(run, inputs, y):
    """For a node that does not round: the furthest that its inputs' radii can move it."""
    loose = {id(pair): extremes(*pair) for pair in inputs if np.any(pair[1])}
    radius = np.zeros(y.shape)
    if not loose:
        return radius
    for corner in [*itertools.product((0, 1), repeat=len(loose)), (2,) * len(loose)]:
        chosen = {key: ends[end] for (key, ends), end in zip(loose.items(), corner, strict=True)}
        other = run(*(chosen.get(id(p), p[0]) for p in inputs))
        radius = np.maximum(radius, distance(other, y))
        if y.dtype.kind == "f":  # Numbers on both sides of 0 may become zeros of either sign.
            radius = np.where(np.signbit(other) != np.signbit(y), either_zero(y, radius), radius)
    # What follows the stand-in for an unknown number is unknown too.
    has_unknown = any(np.isinf(loose_radius).any() for _, loose_radius in inputs)
    return np.where(has_unknown & (radius == np.float32(FAR)), np.inf, radius)


def equal(run, inputs, y):
    """The number that is sought may lie between the ends of a radius."""
    (x, radius), (sought, _) = inputs
    return np.maximum(moved(run, inputs, y), (radius > 0) & (distance(x, sought) <= radius))


def picked(run, inputs, y):
    """The largest of some numbers, for which -0 and 0 are as good as each other."""
    return either_zero(y, moved(run, inputs, y))


def arithmetic(run, inputs, y):
    """One IEEE operation. It is exact on exact inputs, and otherwise may be merged with others."""
    inexact = sum(radius for _, radius in inputs) > 0
    rounding = np.where(size(y) > 100 * OVERFLOW, np.inf, 4 * EPSILON * size(y) + UNDERFLOW)
    return moved(run, inputs, y) + np.where(inexact, rounding, 0)


def function(floor=0.0):
    """An elementary function. One that cancels near a zero has a `floor`."""

    def rule(run, inputs, y):
        x = size(inputs[0][0])
        steep = 1 + np.minimum(x, 100) / 4  # An exponential magnifies its argument's rounding.
        rounding = 16 * EPSILON * steep * size(y) + floor + UNDERFLOW * (1 + np.minimum(x, 100))
        return moved(run, inputs, y) + np.where(size(y) > 100 * OVERFLOW, np.inf, rounding)

    return rule


def share_lost(terms):
    """Of the sum of their sizes. Past 1,024 terms it stops growing: long sums must not drift."""
    return (8 + min(terms, 1024) / 4) * EPSILON


def summed(run, inputs, y):
    """A sum or a mean of input 0's elements, with no negative weight."""
    x, terms = inputs[0][0], max(inputs[0][0].size // max(y.size, 1), 9)
    total = run(size(x).astype(x.dtype), *(value for value, _ in inputs[1:]))
    rounding = share_lost(terms) * size(total) + UNDERFLOW
    return moved(run, inputs, y) + np.where(total > OVERFLOW / terms, np.inf, rounding)


def product(terms):
    """Sums of products of inputs 0 and 1, plus a constant bias."""

    def rule(run, inputs, y):
        (a, a_radius), (b, b_radius), *bias = inputs
        share = share_lost(terms)

        def through(*arrays):
            return run(*(np.asarray(array, np.float32) for array in arrays)).astype(np.float64)

        biases = [share * size(value) for value, _ in bias]
        radius = through(share * size(a) + a_radius, size(b) + b_radius, *biases) + UNDERFLOW
        if np.any(b_radius):
            radius += through(size(a), b_radius)
        if np.any(b_radius) or (np.any(a_radius) and not np.isfinite(b).all()):
            radius = np.where(np.isfinite(y), radius, np.inf)  # An infinity may meet a 0.
        return np.where(radius < share * OVERFLOW, radius, np.inf)

    return rule


def tiled_convolution(terms):
    """Winograd's method errs by up to 32 roundings of a tile's largest output. Its guard lets that
    be 64 times the largest of a pixel's own."""

    def rule(run, inputs, y):
        sizes = run(*(size(value).astype(np.float32) for value, _ in inputs))
        mixing = 32 * 64 * EPSILON * size(sizes).max(axis=1, keepdims=True)
        return product(terms)(run, inputs, y) + mixing

    return rule


def difference(run, inputs, y):
    """A product whose weights are 1, -1 and 0, two to a sum, which is exact on exact inputs."""
    if np.any(inputs[0][1]):
        return product(2)(run, inputs, y)
    return np.where(size(y) > OVERFLOW, np.inf, 2 * EPSILON * size(y) + UNDERFLOW)


def quantized(run, inputs, y):
    """The quotient may round either way, and the spec gives NaN no code."""
    (x, radius), *rest = inputs
    widened = (x, radius + 4 * EPSILON * size(x))
    return np.where(np.isnan(x) | np.isinf(radius), 255, moved(run, [widened, *rest], y))


def exact_or_anything(run, inputs, y):
    """For a node that is not monotonic, such as ArgMax. The spec does not order NaN."""
    doubtful = any(np.any(radius) or np.isnan(x).any() for x, radius in inputs)
    return np.full(y.shape, np.inf if doubtful else 0)


def shape_only(run, inputs, y):
    return np.zeros(y.shape)
