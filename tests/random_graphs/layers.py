"""Pieces of a graph that multiply, reduce, move or branch. They are called as formulas are."""

import numpy as np
from onnx import helper

from random_graphs import bounds, formulas
from random_graphs.bounds import arithmetic, moved, picked, product, summed
from random_graphs.draft import Value, typed
from random_graphs.formulas import binary, reduce, sizes_of

WIDTHS = (1, 3, 8, 16, 16, 20, 32)


def extend(g, x, pieces, count):
    """Adds that many of the pieces, one after another."""
    while count > 0:
        if y := g.pick(*pieces)(g, x):
            x, count = y, count - 1
            g.values.append(y)
    return x


def with_epilogue(g, y):
    return extend(g, y, formulas.EPILOGUES, g.pick(0, 1, 1, 2, 3))


def is_image(x):
    return len(x.shape) in (3, 4) and isinstance(x.shape[1], int)


def resized(g, x, channels):
    return (x.shape[0], channels, *(g.fresh("size") for _ in x.shape[2:]))


def coded_weights(g, shape, axis):
    """Bytes with a scale for each map. Some inputs have a weight of 0 in every map."""
    dtype, zero = g.pick((np.uint8, 128), (np.int8, 0), (np.uint8, 100))
    codes = g.rng.integers(zero - 100, zero + 100, shape)
    np.moveaxis(codes, 1 - axis, 0)[g.rng.random(shape[1 - axis]) < 0.3] = zero
    scales = g.constant(g.rng.random(shape[axis]) / 200 + 0.001)
    inputs = [g.constant(codes, dtype), scales, g.constant(np.full(shape[axis], zero), dtype)]
    return g.add("DequantizeLinear", inputs, moved, axis=axis)


def convolution(g, x, kind=None):
    if not is_image(x):
        return None
    channels, axes = x.shape[1], len(x.shape) - 2
    kind = kind or g.pick("point", "window", "window", "depthwise", "strided", "grouped", "bytes")
    group = {"depthwise": channels, "grouped": 2 - channels % 2}.get(kind, 1)
    maps = channels if group > 1 or g.chance(0.5) else g.pick(*WIDTHS)
    width = 1 if kind == "point" else g.pick(3, 5, 7, 9) if axes == 1 else 3
    stride, dilation = 2 if kind == "strided" else 1, g.pick(1, 1, 1, 2)
    shape = (maps, channels // group, *[width] * axes)
    terms = int(np.prod(shape[1:]))
    may_tile = group == stride == 1 and width > 1 and channels >= 8
    if kind == "bytes":
        x, weights = formulas.through_bytes(g, x), coded_weights(g, shape, 0)
    else:
        weights = g.weights(*shape, scale=terms**-0.5)
    y = g.add(
        "Conv",
        [x, weights, g.weights(maps)][: g.pick(2, 3)],
        bounds.tiled_convolution(terms) if may_tile else product(terms),
        resized(g, x, maps) if stride > 1 else (x.shape[0], maps, *x.shape[2:]),
        group=group,
        strides=[stride] * axes,
        dilations=[dilation] * axes,
        pads=[width // 2 * dilation] * 2 * axes,
    )
    return with_epilogue(g, y)


def inverted_residual(g, x):
    if not is_image(x):
        return None
    y = convolution(g, convolution(g, x, "point"), "depthwise")
    pooled = g.add("GlobalAveragePool", [y], summed, (*y.shape[:2], *[1] * (len(y.shape) - 2)))
    return convolution(
        g, binary(g, "Mul", y, g.add("Sigmoid", [pooled], bounds.function())), "point"
    )


def transposed_convolution(g, x):
    if not is_image(x) or g.names > 40:  # Late in a graph, images may already be large.
        return None
    maps, axes = g.pick(1, 3, 8), len(x.shape) - 2
    weights = g.weights(x.shape[1], maps, *[g.pick(2, 3)] * axes, scale=0.3)
    inputs, rule = [x, weights, g.weights(maps)], product(9 * x.shape[1])
    y = g.add("ConvTranspose", inputs, rule, resized(g, x, maps), strides=[2] * axes)
    return with_epilogue(g, y)


def dense(g, x, columns=None):
    depth = x.shape[-1]
    if len(x.shape) < 2 or not isinstance(depth, int):
        return None
    columns = columns or g.pick(min(depth, 64), *WIDTHS, 70)
    shape, rule = (*x.shape[:-1], columns), product(depth)
    kind = g.pick("floats", "floats", "codes", "bytes", "differences", "tied")
    if kind == "differences" and 1 < depth <= 1024:  # Longer sums are reordered.
        matrix = np.zeros((depth, columns))
        for column in matrix.T:
            column[g.rng.choice(depth, 2, replace=False)] = 1, -1
        weights, rule = g.constant(matrix), bounds.difference
    elif kind in ("codes", "bytes"):
        weights = coded_weights(g, (depth, columns), 1)
        x = formulas.through_bytes(g, x) if kind == "bytes" else x
    elif kind == "tied":
        weights = g.add("Transpose", [g.weights(columns, depth, scale=depth**-0.5)], moved)
    else:
        weights = g.weights(depth, columns, scale=depth**-0.5)
    op_type = g.pick("MatMul", "Gemm") if len(x.shape) == 2 else "MatMul"
    return with_epilogue(g, g.add(op_type, [x, weights], rule, shape))


def parallel_products(g, x):
    """The two sides of a gate, or products that later layers may read apart."""
    columns = g.pick(*WIDTHS, 70)
    a, b = dense(g, x, columns), dense(g, x, columns)
    if a and b and g.chance(0.5):
        return formulas.binary(g, "Mul", a, b)
    g.values += [y for y in (a, b) if y]
    return dense(g, x)


def transpose(g, x, order=None):
    order = order or [int(axis) for axis in g.rng.permutation(len(x.shape))]
    return g.add("Transpose", [x], moved, [x.shape[axis] for axis in order], perm=order)


def swap_last(g, x):
    rank = len(x.shape)
    return transpose(g, x, [*range(rank - 2), rank - 1, rank - 2])


def attention(g, x):
    if len(x.shape) < 3 or not isinstance(x.shape[-1], int):
        return None
    depth = x.shape[-1]
    q, k, v = (
        g.add(
            "MatMul", [x, g.weights(depth, 8, scale=1 / depth)], product(depth), (*x.shape[:-1], 8)
        )
        for _ in range(3)
    )
    scores = g.add("MatMul", [q, swap_last(g, k)], product(8), (*x.shape[:-1], x.shape[-2]))
    scores = binary(g, g.pick("Mul", "Div"), scores, 0.35)
    weights = formulas.softmax(g, scores, len(x.shape) - 1)
    return g.add("MatMul", [weights, v], product(256), v.shape)


def integer_product(g, x):
    if len(x.shape) < 2 or (len(x.shape) > 2 and not isinstance(x.shape[-2], int)):
        return None
    zero = g.constant(g.pick(0, 200), np.uint8)
    codes = g.add("QuantizeLinear", [x, 0.01, zero], bounds.quantized)
    inputs, shape = [codes, swap_last(g, codes), zero, zero], (*x.shape[:-1], x.shape[-2])
    sums = g.add("MatMulInteger", inputs, bounds.exact_or_anything, shape)
    return g.add("Cast", [sums], moved, to=1)


def pool(g, x):
    if not is_image(x):
        return None
    axes, stride = len(x.shape) - 2, g.pick(1, 2)
    window = {"kernel_shape": [3] * axes, "pads": [1] * 2 * axes, "strides": [stride] * axes}
    shape = resized(g, x, x.shape[1]) if stride > 1 else x.shape
    if g.chance(0.5):
        return g.add("MaxPool", [x], picked, shape, **window)
    return g.add("AveragePool", [x], summed, shape, count_include_pad=g.pick(0, 1), **window)


def reduction(g, x):
    rank = len(x.shape)
    axes = sorted({int(axis) for axis in g.rng.integers(rank, size=g.pick(1, 1, 2))})
    op_type = g.pick("ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin")
    keepdims = 1 if len(axes) == rank else g.pick(0, 1)
    y = reduce(g, op_type, x, axes, keepdims)
    return binary(g, "Sub", x, y) if keepdims and g.chance(0.3) else y


def place_of_largest(g, x):
    axis = int(g.rng.integers(len(x.shape)))
    shape = [1 if i == axis else size for i, size in enumerate(x.shape)]
    places = g.add("ArgMax", [x], bounds.exact_or_anything, shape, axis=axis)
    return g.add("Cast", [places], moved, to=1)


def along_an_axis(g, x):
    axis = int(g.rng.integers(len(x.shape)))

    def shape_with(size):
        size = size(x.shape[axis]) if isinstance(x.shape[axis], int) else g.fresh("size")
        return (*x.shape[:axis], size, *x.shape[axis + 1 :])

    def cut(start, end, step=1):
        lists = [g.ints(number) for number in (start, end, axis, step)]
        return g.add(
            "Slice", [x, *lists], moved, shape_with(lambda n: len(range(n)[start:end:step]))
        )

    kind = g.pick("slice", "roll", "concat", "pad", "running sum")
    if kind == "slice":
        return cut(
            *g.pick((0, 2**31 - 1, 2), (0, 3), (-2, 2**63 - 1), (-1, -(2**63), -1), (0, 999))
        )
    if kind == "roll":
        return g.add("Concat", [cut(1, 2**63 - 1), cut(0, 1)], moved, x.shape, axis=axis)
    if kind == "concat":
        other = g.pick(*(value for value in [x, *g.values] if value.shape == x.shape))
        return g.add("Concat", [x, other], moved, shape_with(lambda n: 2 * n), axis=axis)
    if kind == "pad":
        inputs = [x, g.ints(1, 2), g.pick(0, 0, 1), g.ints(axis)]
        return g.add(
            "Pad", inputs, moved, shape_with(lambda n: n + 3), mode=g.pick("constant", "edge")
        )

    def rule(run, inputs, y):
        return summed(run, inputs, y) * max(1, min(y.shape[axis], 1024) / 32)

    return g.add("CumSum", [x, g.constant(axis, np.int64)], rule)


def some_rows(g, x):
    """The end of a classifier or a language model, of which only some rows are read."""
    if len(x.shape) < 2 or not (y := dense(g, x)):
        return None
    g.values.append(y)
    y = extend(g, y, [dense, transpose, *formulas.FORMULAS], g.pick(0, 1, 1, 2))
    axis = int(g.rng.integers(len(y.shape)))
    before, after = y.shape[:axis], y.shape[axis + 1 :]
    if len(y.shape) > 2 and g.chance(0.4):
        index = g.constant(g.pick(0, -1), np.int64)
        return g.add("Gather", [y, index], moved, (*before, *after), axis=axis)
    if g.chance(0.3):
        return g.add("Gather", [y, g.ints(-1)], moved, (*before, 1, *after), axis=axis)
    start, end, step = g.pick((0, 1, 1), (-1, 2**63 - 1, 1), (-1, -(2**63), -2))
    lists = [g.ints(number) for number in (start, end, axis, step)]
    return g.add("Slice", [y, *lists], moved, (*before, 1 if step > 0 else g.fresh("size"), *after))


def enlarge(g, x):
    if not is_image(x) or g.names > 40:
        return None
    scales = g.constant([1, 1, *[2] * (len(x.shape) - 2)])
    inputs, shape = [x, g.constant([]), scales], resized(g, x, x.shape[1])
    if g.chance(0.5):
        return g.add("Resize", inputs, moved, shape, mode="nearest")
    return g.add("Resize", inputs, summed, shape, mode="linear")


def reshape(g, x):
    rank = len(x.shape)
    if g.chance(0.5):
        order = [int(axis) for axis in g.rng.permutation(rank)]
        target = g.add("Gather", [sizes_of(g, x), g.ints(*order)], moved)
        return g.add("Reshape", [x, target], moved, [x.shape[axis] for axis in order])
    first = g.add("Slice", [sizes_of(g, x), g.ints(0), g.ints(1)], moved)
    target = g.add("Concat", [first, g.ints(-1)], moved, axis=0)
    flat = g.add("Reshape", [x, target], moved, (x.shape[0], g.fresh("size")))
    flat = extend(g, flat, [formulas.activation, formulas.with_scalar], g.pick(0, 1))
    return g.add("Reshape", [flat, sizes_of(g, x)], moved, x.shape)


def with_a_size(g, x):
    """Adds a number that is worked out from the sizes of any earlier values."""

    def any_size():
        source = g.pick(x, *g.values)
        axis = g.constant(g.rng.integers(len(source.shape)), np.int64)
        size = g.add("Gather", [sizes_of(g, source), axis], moved, ())
        return g.add("Cast", [size], moved, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    dtype = g.pick(np.int64, np.int64, np.int32)
    number = any_size()
    for _ in range(g.pick(1, 2, 3)):
        op_type = g.pick("Add", "Sub", "Sub", "Mul", "Div", "Mod", "Max", "Min")
        known = op_type in ("Div", "Mod") or g.chance(0.5)
        other = g.constant(g.pick(2, 5, -3, 1103515245), dtype) if known else any_size()
        number = g.add(op_type, [number, other], moved)
    return g.add("Add", [x, g.add("Cast", [number], moved, to=1)], arithmetic)


def subgraph_from(g, x):
    """The nodes, steps and result of a few pieces that keep the shape."""
    with g.subgraph() as (nodes, steps):
        y = extend(g, x, [*formulas.FORMULAS, with_a_size, branch, loop], g.pick(1, 2))
    return nodes, steps, y


def branch(g, x):
    if g.depth == 2:
        return None
    condition = g.pick(Value("flag", ()), g.constant(g.chance(0.5), bool))
    y, sides = Value(g.fresh(), x.shape), [subgraph_from(g, x) for _ in range(2)]
    graphs = {
        name: helper.make_graph(nodes, name, [], [typed(result.name, np.float32)])
        for name, (nodes, _, result) in zip(("else_branch", "then_branch"), sides, strict=True)
    }
    g.nodes.append(helper.make_node("If", [condition.name], [y.name], **graphs))

    def step(state):
        _, steps, result = sides[int(state[condition.name][0])]
        for inner in steps:
            inner(state)
        state[y.name] = state[result.name]

    g.steps.append(step)
    return y


def loop(g, x):
    if g.depth == 2:
        return None
    carried, y = Value(g.fresh(), x.shape), Value(g.fresh(), x.shape)
    trips, count, going, going_on = g.pick(0, 1, 2, 2), g.fresh(), g.fresh(), g.fresh()
    nodes, steps, result = subgraph_from(g, carried)
    body = helper.make_graph(
        [*nodes, helper.make_node("Identity", [going], [going_on])],
        "body",
        [typed(count, np.int64, []), typed(going, bool, []), typed(carried.name, np.float32)],
        [typed(going_on, bool, []), typed(result.name, np.float32)],
    )
    inputs = [g.constant(trips, np.int64).name, "", x.name]
    g.nodes.append(helper.make_node("Loop", inputs, [y.name], body=body))

    def step(state):
        state[y.name] = state[x.name]
        for _ in range(trips):
            state[carried.name] = state[y.name]
            for inner in steps:
                inner(state)
            state[y.name] = state[result.name]

    g.steps.append(step)
    return y


LAYERS = [*[convolution] * 5, inverted_residual, transposed_convolution, *[dense] * 5, attention]
LAYERS += [
    integer_product,
    pool,
    pool,
    reduction,
    reduction,
    place_of_largest,
    transpose,
    transpose,
]
LAYERS += [along_an_axis, along_an_axis, enlarge, reshape, reshape, with_a_size, branch, loop]
LAYERS += [some_rows, some_rows, parallel_products]
