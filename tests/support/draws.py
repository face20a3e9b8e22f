"""Seeded tensors for the operators that move data of any type."""

import ml_dtypes
import numpy as np

# One type of each width.
DTYPES = [
    np.bool_,
    np.int8,
    np.float16,
    ml_dtypes.bfloat16,
    np.float32,
    np.int64,
    np.complex128,
    object,
]


def ints(*values):
    return np.array(values, np.int64)


def counting(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def draw_shape(rng, min_rank=0, max_rank=4, min_size=0):
    """Sizes up to 5, of which few are 0."""
    sizes = [size for size in (0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5) if size >= min_size]
    return [int(size) for size in rng.choice(sizes, rng.integers(min_rank, max_rank + 1))]


def draw_tensor(rng, shape, dtype=None, high=100):
    dtype = dtype or DTYPES[rng.integers(len(DTYPES))]
    values = np.asarray(rng.integers(0, 2 if dtype is np.bool_ else high, shape))
    return (values.astype(str) if dtype is object else values).astype(dtype)


def draw_axis(rng, rank):
    return int(rng.integers(-rank, rank))


def draw_axes(rng, rank):
    """At least one axis, in any order, and some counted from the end."""
    axes = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    return axes - rank * rng.integers(0, 2, len(axes))
