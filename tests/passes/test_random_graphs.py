"""Optimising, converting and compiling for cpu each keep the reference result."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import sard

STEPS = [
    "{y} = Identity({a})",
    "{y} = Tanh({a})",
    "{y} = Relu({a})",
    "{y} = Add({a}, {b})",
    "{y} = Mul({a}, one)",
    "{y} = Mul({w}, {a})",
    "{y} = Transpose<perm=[0,2,1]>({a})",
    "{y} = Softmax<axis=1>({a})",
    "{y}s = Sigmoid({a}) {y} = Mul({a}, {y}s)",
    "{y}m = MatMul({a}, {w}) {y} = Add({y}m, bias)",
    "{y}w = Transpose({w}) {y} = MatMul({a}, {y}w)",
    "{y}c = Conv({a}, kernel) {y} = BatchNormalization({y}c, bias, bias, bias, bias)",
    "{y}f = Flatten({a}) {y}s = Shape({b}) {y} = Reshape({y}f, {y}s)",
    "{y}p, {y}q = Split<axis=1>({a}) {y} = Concat<axis=1>({y}q, {y}p)",
]


def draw_nodes(rng, values, prefix, count, depth):
    lines = []
    for i in range(count):
        y, a, b = f"{prefix}_{i}", rng.choice(values[-2:]), rng.choice(values)
        kind = rng.integers(12) if depth < 2 else 2
        if kind == 0:
            branches = ", ".join(
                f"{side}_branch = g () => (float[n,4,4] {y}{side}_1) "
                f"{{ {draw_nodes(rng, [*values], y + side, 2, depth + 1)} }}"
                for side in ("then", "else")
            )
            lines.append(f"{y} = If({rng.choice(['flag', 'yes'])}) <{branches}>")
        elif kind == 1:
            body = draw_nodes(rng, [*values, f"{y}v"], f"{y}b", 2, depth + 1)
            lines.append(
                f"{y} = Loop(trips, yes, {a}) <body = g (int64 {y}i, bool {y}c, float[n,4,4] {y}v)"
                f" => (bool {y}d, float[n,4,4] {y}b_1) {{ {y}d = Identity({y}c) {body} }}>"
            )
        else:
            weight = rng.choice(["weight", "twin", "default"])
            lines.append(rng.choice(STEPS).format(y=y, a=a, b=b, w=weight))
        values.append(y)
    return " ".join(lines)


def draw_model(rng):
    values = ["x"]
    nodes = draw_nodes(rng, values, "v", 10, 0)
    outputs = ", ".join(f"float[n,4,4] {v}" for v in sorted({values[-1], *rng.choice(values, 3)}))
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> '
        f"g (float[n,4,4] x, bool flag, float[4,4] default) => ({outputs}) {{ {nodes} }}"
    )
    weight = rng.random((4, 4), np.float32) - 0.5
    arrays = dict.fromkeys(["weight", "twin", "default"], weight)
    arrays |= {"kernel": weight[..., None], "bias": weight[0] + 1, "one": np.float32(1)}
    arrays |= {"yes": np.bool_(True), "trips": np.int64(2)}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(array), name) for name, array in arrays.items()
    )
    model.graph.value_info.append(helper.make_tensor_value_info("v_0", 1, ["n", 4, 4]))
    return sard.load(model.SerializeToString())


@pytest.mark.parametrize("seed", range(60))
def test_every_transformation_keeps_the_reference_result(seed):
    rng = np.random.default_rng(seed)
    model = draw_model(rng)
    feeds = {
        "x": rng.standard_normal((3, 4, 4), np.float32),
        "flag": np.array(seed % 2 == 0),
        "default": rng.random((4, 4), np.float32),
    }
    optimized, converted = model.copy(), model.copy()
    optimized.optimize()
    onnx.checker.check_model(optimized.to_bytes(), full_check=True)
    converted.convert(opset=int(rng.choice([13, 21, 24])))
    names = [output.name for output in model.graph.outputs]
    wanted = sard.Session(model, backend="reference").run(names, feeds)
    for variant, backend in (optimized, "reference"), (converted, "reference"), (model, "cpu"):
        results = sard.Session(variant, backend=backend).run(names, feeds)
        for got, want in zip(results, wanted, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max(), strict=True)
