"""Attention and products skip what a mask hides, and the answer is that of the graph as written."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import sard

RNG = np.random.default_rng(0)
LOWEST = np.finfo(np.float32).min
CONSTANTS = {
    **{
        f"w{name}{i}": RNG.standard_normal((8, 8), np.float32) / 3
        for name in "qkvofg"
        for i in "012"
    },
    "scale": RNG.standard_normal(8, np.float32),
    "heads": np.int64([0, 0, 2, 4]),
    "joined": np.int64([0, 0, 8]),
    "first": np.int64(0),
    "last": np.int64(-1),
    "zero": np.int64([0]),
    "one": np.int64([1]),
    "lowest": LOWEST,
}
ADDED = "masked# = Add(scores#, mask)"
FIRST = "y = Gather<axis = 1>(x3, first)"


def layer(number, masking):
    split = """{0}# = MatMul(x#, w{0}#) {0}h# = Reshape({0}#, heads)
        {0}t# = Transpose<perm = {1}>({0}h#) """
    text = "".join(
        split.format(*pair)
        for pair in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]
    )
    text += f"""scores# = MatMul(qt#, kt#) {masking} p# = Softmax(masked#) a# = MatMul(p#, vt#)
        at# = Transpose<perm = [0, 2, 1, 3]>(a#) aj# = Reshape(at#, joined) o# = MatMul(aj#, wo#)
        r# = Add(o#, x#) n# = LayerNormalization(r#, scale) f# = MatMul(n#, wf#) e# = Gelu(f#)
        g# = MatMul(e#, wg#) t# = Add(g#, n#) x{number + 1} = LayerNormalization(t#, scale) """
    return text.replace("#", str(number))


def build(ending=FIRST, masking=ADDED, mask="float[b, 1, 1, s]"):
    nodes = "".join(layer(number, masking) for number in range(3)) + ending
    model = onnx.parser.parse_model(
        f"""<ir_version: 11, opset_import: ["" : 23]>
        g (float[b, s, 8] x0, {mask} mask) => (y) {{ {nodes} }}"""
    )
    arrays = CONSTANTS.items()
    model.graph.initializer.extend(numpy_helper.from_array(np.array(x), name) for name, x in arrays)
    return model.SerializeToString()


def feeds_of(lengths, size, hidden=LOWEST):
    is_seen = np.arange(size) < np.reshape(lengths, (-1, 1, 1, 1))
    x = RNG.standard_normal((len(lengths), size, 8), np.float32)
    return {"x0": x, "mask": np.where(is_seen, 0, hidden).astype(np.float32)}


def assert_as_written(model, feeds):
    (want,) = sard.Session(model, backend="reference").run(None, feeds)
    got = [sard.Session(model, threads=threads).run(None, feeds)[0] for threads in (1, 5)]
    np.testing.assert_allclose(got[0], want, rtol=1e-4, atol=1e-4, strict=True)
    np.testing.assert_array_equal(*got)


ENDINGS = {
    "the first position": FIRST,
    "a slice of it": "y = Slice(x3, zero, one, one)",
    "the last position": "y = Gather<axis = 1>(x3, last)",
    "all positions": "y = Identity(x3)",
    "a mean": "y = ReduceMean(x3, one)",
    "an earlier layer too": "u = Gather<axis = 1>(x3, first) z = ReduceMax<keepdims = 0>(e1, one) "
    "y = Add(u, z)",
    "a subgraph too": """u = Gather<axis = 1>(x3, first) z = Scan(u) <num_scan_inputs = 1, body =
        b (float row) => (float most) { most = ReduceMax<keepdims = 0>(n0) }> y = Identity(z)""",
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("lengths", "size"), [([3, 20, 1, 0, 13], 20), ([7, 200, 97], 200), ([1], 1)]
)
def test_whatever_the_outputs_read(ending, lengths, size):
    assert_as_written(build(ENDINGS[ending]), feeds_of(lengths, size))


@pytest.mark.parametrize("hidden", [-np.inf, -1e30, -3.0])
def test_any_number_in_the_mask(hidden):
    assert_as_written(build(), feeds_of([3, 20, 9], 20, hidden))


@pytest.mark.parametrize("shape", [(3, 2, 20, 20), (1, 1, 20, 20), (20, 20), (20,), (3, 1, 20, 1)])
@pytest.mark.parametrize("ending", ["the first position", "all positions"])
def test_masks_of_any_shape_with_holes(shape, ending):
    is_seen = RNG.random(shape) < np.linspace(1, -1, shape[-1])
    x = RNG.standard_normal((3, 20, 8), np.float32)
    sizes = ", ".join(map(str, shape))
    added = np.where(is_seen, 0, LOWEST).astype(np.float32)
    assert_as_written(build(ENDINGS[ending], mask=f"float[{sizes}]"), {"x0": x, "mask": added})
    for choice, mask in (("scores#, lowest", is_seen), ("lowest, scores#", ~is_seen)):
        model = build(ENDINGS[ending], f"masked# = Where(mask, {choice})", f"bool[{sizes}]")
        assert_as_written(model, {"x0": x, "mask": mask})


def test_padded_positions_are_not_computed():
    """As written, a NaN there would reach the first position, through a weight of 0."""
    feeds = feeds_of([3, 20, 9], 20)
    session = sard.Session(build())
    (clean,) = session.run(None, feeds)
    feeds["x0"][0, 3:] = feeds["x0"][2, 9:] = np.nan
    np.testing.assert_array_equal(session.run(None, feeds)[0], clean)
    assert np.isfinite(clean).all()

    # All four products of the first two layers, and the one that starts the last.
    assert sum(step.kernel.endswith("skips padding") for step in session.profile(feeds)) == 9
