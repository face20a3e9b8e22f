"""Pieces of a graph that keep their input's shape, spelled as exporters spell them.

Each takes the draft and a value, and returns a new value, or None if it does not suit the shape.
"""

import numpy as np

from random_graphs import bounds
from random_graphs.bounds import arithmetic, function, moved, picked, summed

CANCELS = function(floor=3e-7)
FUNCTIONS = {
    **dict.fromkeys(["Abs", "Neg", "Floor", "Ceil", "Identity"], moved),
    **dict.fromkeys(["Sqrt", "Reciprocal", "LeakyRelu"], arithmetic),
    **dict.fromkeys(["Exp", "Sigmoid", "Tanh", "Erf", "Atan", "Elu", "Selu"], function()),
    **dict.fromkeys(["Softplus", "Softsign", "Mish", "Log"], function()),
    **dict.fromkeys(["Gelu", "HardSigmoid", "HardSwish"], CANCELS),
    "Relu": picked,
}


def binary(g, op_type, a, b):
    """With `a`'s shape, and the operands in either order if that does not matter."""
    swaps = op_type in ("Add", "Mul") and g.chance(0.3)
    return g.add(op_type, [b, a] if swaps else [a, b], arithmetic, a.shape)


def sizes_of(g, x):
    return g.add("Shape", [x], bounds.shape_only, [len(x.shape)])


def activation(g, x):
    op_type = g.pick(*FUNCTIONS, "Relu", "Relu", "Relu", "Gelu", "Sigmoid")
    return g.add(op_type, [x], FUNCTIONS[op_type])


def wave(g, x):
    def rule(run, inputs, y):
        return np.where(np.isinf(inputs[0][1]), np.inf, inputs[0][1]) + 4 * bounds.EPSILON

    return g.add(g.pick("Sin", "Cos"), [x], rule)


def clip(g, x):
    return g.add("Clip", [x, *g.pick((0, 6), (-1, 1), (1, -1), (0, np.inf))], picked)


def power(g, x):
    return g.loosen(g.add("Pow", [x, g.pick(2, 3, 0.5, -0.5, -1, -2, 1)], arithmetic), 8)


def with_scalar(g, x):
    number = g.pick(0.0, -0.0, 1, -1, 2, 0.5, 60, 0.1, 3, 1e-6, 1e6, 1.7e9, -1.7e9)
    return binary(g, g.pick("Add", "Sub", "Mul", "Div"), x, number)


def sign_of_zero(g, x):
    shifted = binary(g, g.pick("Add", "Sub"), x, g.pick(0.0, -0.0))
    return g.add("Div", [1, shifted], arithmetic, x.shape)


def by_channel(g, x):
    axis = g.pick(1, len(x.shape) - 1)
    if len(x.shape) < 2 or not isinstance(x.shape[axis], int):
        return None
    shape = (x.shape[axis],) + (1,) * (len(x.shape) - 1 - axis)
    return binary(g, g.pick("Add", "Sub", "Mul", "Div"), x, g.weights(*shape))


def with_earlier(g, x):
    other = g.pick(*(value for value in [x, *g.values] if value.shape == x.shape))
    op_type = g.pick("Add", "Add", "Add", "Mul", "Sub", "Max", "Min")
    if op_type in ("Max", "Min"):
        return g.add(op_type, [x, other], picked)
    return binary(g, op_type, x, other)


def choice(g, x):
    op_type = g.pick("Greater", "Less", "Equal")
    test = g.add(op_type, [x, g.pick(0, 1, 0.5)], bounds.equal if op_type == "Equal" else moved)
    if g.chance(0.3):
        test = g.add("Not", [test], moved)
    return g.add("Where", [test, x, g.pick(0, -np.inf, 7)], moved)


def through_halves(g, x):
    g.has_halves = True
    half = g.add("Cast", [x], moved, to=10)
    if g.chance(0.6):
        half = g.add(g.pick("Relu", "Neg", "Abs"), [half], picked)
    return g.add("Cast", [half], moved, to=1)


def through_bytes(g, x):
    dtype = g.pick(np.uint8, np.int8)
    coding = [g.constant(g.pick(0.05, 0.5)), g.constant(g.pick(0, 3, 100), dtype)]
    codes = g.add("QuantizeLinear", [x, *coding], bounds.quantized)
    y = g.add("DequantizeLinear", [codes, *coding], moved)
    if g.chance(0.4):
        return through_bytes(g, g.add(g.pick("Relu", "Neg", "Abs"), [y], picked))
    return y


def ramp(g, x):
    start, width = g.pick((-3, 6), (-2.5, 5), (-3.5, 7), (-1, 4), (1.7e9, 3600), (1000, 3), (5, 10))
    shifted = binary(g, "Sub", x, start) if g.chance(0.5) else binary(g, "Add", x, -start)
    if g.chance(0.5):
        y = g.add("Clip", [binary(g, "Div", shifted, width), 0, 1], picked)
    else:
        y = binary(g, "Div", g.add("Clip", [shifted, 0, width], picked), width)
    if start < 0:
        g.loosen(y, 4, 2 * bounds.EPSILON)
    return binary(g, "Mul", x, y) if g.chance(0.4) else y


def gated(g, x):
    kind = g.pick("swish", "gelu", "gelu_tanh", "mish")
    if kind == "swish":
        gate = g.add("Sigmoid", [g.pick(x, None) or binary(g, "Mul", x, 1.702)], function())
    elif kind == "mish":
        gate = g.add("Tanh", [g.add("Softplus", [x], function())], function())
    else:
        if kind == "gelu":
            curve = g.add("Erf", [binary(g, "Div", x, 2**0.5)], function())
        else:
            cube = binary(g, "Mul", g.add("Pow", [x, 3], arithmetic), 0.044715)
            argument = binary(g, "Mul", binary(g, "Add", x, g.loosen(cube, 8)), (2 / np.pi) ** 0.5)
            curve = g.add("Tanh", [argument], function())
        gate = binary(g, "Mul", binary(g, "Add", curve, 1), 0.5)
    return binary(g, "Mul", x, gate)


def reduce(g, op_type, x, axes, keepdims=1):
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    shape = kept if keepdims else [size for axis, size in enumerate(kept) if axis not in axes]
    rule = picked if op_type in ("ReduceMax", "ReduceMin") else summed
    return g.add(op_type, [x, g.ints(*axes)], rule, shape, keepdims=keepdims)


def spelled_softmax(g, x, axis, shifts=True):
    shifted = binary(g, "Sub", x, reduce(g, "ReduceMax", x, [axis])) if shifts else x
    powers = g.add("Exp", [shifted], function())
    return binary(g, "Div", powers, reduce(g, "ReduceSum", powers, [axis]))


def softmax(g, x, axis=None):
    axis = g.pick(1, len(x.shape) - 1) % len(x.shape) if axis is None else axis
    if g.chance(0.3):
        return spelled_softmax(g, x, axis, shifts=g.chance(0.7))
    return g.one_node_for(lambda: spelled_softmax(g, x, axis), "Softmax", [x], axis=axis)


def spelled_norm(g, x, axes, scale, bias=None):
    """Without a bias, it is the root mean square that is made 1."""
    centred = binary(g, "Sub", x, reduce(g, "ReduceMean", x, axes)) if bias else x
    squares = g.add(*g.pick(("Pow", [centred, 2]), ("Mul", [centred, centred])), arithmetic)
    variance = binary(g, "Add", reduce(g, "ReduceMean", squares, axes), 1e-5)
    y = binary(g, "Mul", binary(g, "Div", centred, g.add("Sqrt", [variance], arithmetic)), scale)
    return binary(g, "Add", y, bias) if bias else y


def layer_norm(g, x):
    if not isinstance(x.shape[-1], int):
        return None
    axes, scale, bias = [len(x.shape) - 1], g.weights(x.shape[-1]), g.weights(x.shape[-1])
    if g.chance(0.6):
        return spelled_norm(g, x, axes, scale, g.pick(bias, None))
    return g.one_node_for(
        lambda: spelled_norm(g, x, axes, scale, bias), "LayerNormalization", [x, scale, bias]
    )


def channel_lists(g, x, *arrays):
    """Each array as an operator takes it, and as it broadcasts over x."""
    shape = (-1,) + (1,) * (len(x.shape) - 2)
    return [g.constant(a) for a in arrays], [g.constant(a.reshape(shape)) for a in arrays]


def instance_norm(g, x):
    if len(x.shape) < 3 or not isinstance(x.shape[1], int):
        return None
    lists, (scale, bias) = channel_lists(g, x, *g.rng.standard_normal((2, x.shape[1])))
    axes = list(range(2, len(x.shape)))
    if g.chance(0.3):
        return spelled_norm(g, x, axes, scale, bias)
    return g.one_node_for(
        lambda: spelled_norm(g, x, axes, scale, bias), "InstanceNormalization", [x, *lists]
    )


def group_norm(g, x):
    """As PyTorch exports it: each group is made one channel for InstanceNormalization."""
    if len(x.shape) < 3 or not isinstance(x.shape[1], int) or x.shape[1] % 2:
        return None
    groups = g.add("Reshape", [x, g.ints(0, 2, -1)], moved, (x.shape[0], 2, g.fresh("size")))
    lists, (ones, zeros) = channel_lists(g, groups, np.ones(2), np.zeros(2))
    y = g.one_node_for(
        lambda: spelled_norm(g, groups, [2], ones, zeros), "InstanceNormalization", [groups, *lists]
    )
    return g.add("Reshape", [y, sizes_of(g, x)], moved, x.shape)


def batch_norm(g, x):
    if len(x.shape) < 2 or not isinstance(x.shape[1], int):
        return None
    scale, bias, mean = g.rng.standard_normal((3, x.shape[1]))
    mean += g.pick(0, 0, 1000)
    lists, (scale, bias, mean, variance) = channel_lists(
        g, x, scale, bias, mean, g.rng.random(x.shape[1]) + 0.1
    )

    def formula():
        deviation = g.add("Sqrt", [binary(g, "Add", variance, 1e-5)], arithmetic)
        y = binary(g, "Div", g.loosen(binary(g, "Sub", x, mean), 8), deviation)
        return binary(g, "Add", binary(g, "Mul", y, scale), bias)

    return g.one_node_for(formula, "BatchNormalization", [x, *lists])


# What an engine would take into the product before it.
EPILOGUES = [activation, activation, clip, with_scalar, by_channel, by_channel, batch_norm]
EPILOGUES += [with_earlier, with_earlier, gated, ramp, through_bytes]
FORMULAS = [*EPILOGUES, wave, power, sign_of_zero, choice, through_halves, through_halves]
FORMULAS += [softmax, layer_norm, instance_norm, group_norm]
