"""What the tests of the neural network operators share."""

import ml_dtypes
import numpy as np

from support.op_case import assert_agrees, make_feeds, make_model, run_oracle

FLOATS = [np.float32, np.float32, np.float64, np.float16, ml_dtypes.bfloat16]


def f32(values, *shape):
    array = np.array(values, np.float32)
    return array.reshape(shape) if shape else array


def ones(*shape):
    return np.ones(shape, np.float32)


class Draw:
    """Seeded choices, as plain Python values."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def maybe(self, value):
        return self.pick(value, None)

    def size(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def sizes(self, count, low, high):
        return [self.size(low, high) for _ in range(count)]

    def floats(self, *shape):
        """Multiples of 1/32 from -2 to 2, which every float type holds exactly."""
        return (self.rng.integers(-64, 65, shape) / 32).astype(np.float32)

    def integers(self, dtype, *shape):
        info = np.iinfo(dtype)
        return np.asarray(self.rng.integers(info.min, info.max, shape, dtype, endpoint=True))


def assert_agrees_as(dtype, op_type, opset, inputs, attrs=None, num_outputs=1, **options):
    """`assert_agrees` for float32 inputs turned into `dtype`, for which oracles have no kernels."""
    model = make_model(op_type, opset, inputs, attrs, num_outputs, options.get("domain", ""))
    want = run_oracle(model, make_feeds(model, inputs), options.pop("oracle", "onnxruntime"))

    def convert(x):
        return x.astype(dtype) if x is not None and x.dtype == np.float32 else x

    if dtype == np.float64:  # The oracle's result is only as exact as float32.
        options = {"rtol": 1e-5, "atol": 2e-5} | options
    inputs, want = [convert(x) for x in inputs], [convert(y) for y in want]
    return assert_agrees(op_type, opset, inputs, attrs, num_outputs, oracle=want, **options)


def draw_type_and_opset(draw, *opsets):
    """bfloat16 gets the last of `opsets`."""
    dtype = draw.pick(*FLOATS)
    return dtype, opsets[-1] if dtype == ml_dtypes.bfloat16 else draw.pick(*opsets)
