"""Runs one node on both back ends, and compares it with an outside oracle.

`inputs` is a list. An item is an array, a list of arrays for a sequence, a dict for a map, None for
an input that is left out, or `Typed(value, type_proto)` where the value does not show its type, as
with an optional or an empty sequence. `attrs` is a dict, in which an array stands for a tensor and
None for no attribute. The inputs are named x0, x1, ... and the outputs y0, y1, ...
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

import sard

# By dtype, relative to each element and to the largest. The smaller floats must match exactly.
TOLERANCES = {
    "float64": 1e-10,
    "complex128": 1e-10,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float16": 2**-9,
    "bfloat16": 2**-6,
}


class Typed(NamedTuple):
    value: Any
    type: onnx.TypeProto


def _type_of(value, dims=None):
    if isinstance(value, Typed):
        return value.type
    if isinstance(value, list):
        item = _type_of(value[0])
        if item.HasField("tensor_type"):
            item.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(item)
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        item = np.float32(item) if type(item) is float else item
        return helper.make_map_type_proto(int(sard.ValueType.of(key).element_type), _type_of(item))
    array = np.asarray(value)
    element_type = int(sard.ElementType.of(array.dtype))
    return helper.make_tensor_type_proto(element_type, array.shape if dims is None else dims)


def _is_tensor(value):
    return value is not None and not isinstance(value, list | dict | Typed)


def _array(value):
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def _attribute(name, value):
    if isinstance(value, onnx.AttributeProto):
        return value
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, numpy_helper.from_array(_array(value)))
    if isinstance(value, list | tuple) and not value:
        return helper.make_attribute(name, [], attr_type=onnx.AttributeProto.INTS)
    return helper.make_attribute(name, value)


def make_model(
    op_type, opset, inputs, attrs=None, num_outputs=1, domain="", *, constants=(), symbolic=False
):
    """An onnx.ModelProto of one node. `opset` is that of `domain`.

    The inputs at the positions in `constants` become initializers. With `symbolic`, axis 2 of x0
    has the size x0_2, and so on.
    """
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    outputs = [f"y{i}" for i in range(num_outputs)]
    node = helper.make_node(op_type, names, outputs, domain=domain)
    node.attribute.extend(_attribute(*x) for x in (attrs or {}).items() if x[1] is not None)
    graph = helper.make_graph([node], op_type, [], [onnx.ValueInfoProto(name=y) for y in outputs])
    for i, (name, value) in enumerate(zip(names, inputs, strict=True)):
        if i in constants and _is_tensor(value):
            graph.initializer.append(numpy_helper.from_array(_array(value), name))
        elif name:
            named = symbolic and _is_tensor(value)
            dims = [f"{name}_{axis}" for axis in range(np.ndim(value))] if named else None
            graph.input.append(helper.make_value_info(name, _type_of(value, dims)))
    opsets = [helper.make_opsetid(*x) for x in ({"": 21} | {domain: opset}).items()]
    ir_version = max(4, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def make_feeds(model, inputs):
    """The feeds for a model from `make_model`."""
    values = {value.name: inputs[int(value.name[1:])] for value in model.graph.input}
    return {
        name: x.value if isinstance(x, Typed) else _array(x) if _is_tensor(x) else x
        for name, x in values.items()
    }


def assert_close(got, want, rtol=None, atol=None, what="the value"):
    """Types and shapes must be equal, and so must all but floating-point elements."""
    if want is None:
        assert got is None, f"{what} should be an empty optional"
    elif isinstance(want, dict):
        assert sorted(got) == sorted(want), f"{what} has other keys"
        for key, item in want.items():
            pair = [np.float32(x) if type(x) is float else x for x in (got[key], item)]
            assert_close(*pair, rtol, atol, f"{what}[{key!r}]")
    elif isinstance(want, list):
        assert isinstance(got, list), f"{what} should be a list"
        assert len(got) == len(want), f"{what} has {len(got)} items, not {len(want)}"
        for i, pair in enumerate(zip(got, want, strict=True)):
            assert_close(*pair, rtol, atol, f"{what}[{i}]")
    else:
        _assert_arrays_close(_array(got), _array(want), rtol, atol, what)


def _assert_arrays_close(got, want, rtol, atol, what):
    assert got.dtype == want.dtype, f"{what} has type {got.dtype}, not {want.dtype}"
    assert got.shape == want.shape, f"{what} has shape {got.shape}, not {want.shape}"
    if "float" not in want.dtype.name and want.dtype.kind != "c":
        wide = np.int8 if want.dtype.kind == "V" else want.dtype
        np.testing.assert_array_equal(got.astype(wide), want.astype(wide), err_msg=what)
        return
    tolerance = TOLERANCES.get(want.dtype.name, 0)
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    got, want = got.astype(wide), want.astype(wide)
    if atol is None:
        # A sum that cancels is only as exact as its terms. The cap keeps one huge element from
        # excusing the rest.
        atol = tolerance * np.clip(np.abs(want[np.isfinite(want)]).max(initial=0), 0.1, 100) / 2
    np.testing.assert_allclose(got, want, tolerance if rtol is None else rtol, atol, err_msg=what)


def _run_both(model, inputs, rtol, atol):
    content, feeds = model.SerializeToString(), make_feeds(model, inputs)
    session = sard.Session(content, backend="reference")
    want = session.run(None, feeds)
    got = sard.Session(content, backend="cpu").run(None, feeds)
    assert_close(got, want, rtol, atol, "cpu against reference: outputs")
    _assert_types_hold(session, feeds, want)
    return want


def _assert_types_hold(session, feeds, outputs):
    sizes = {
        f"{name}_{axis}": size
        for name, value in feeds.items()
        if isinstance(value, np.ndarray)
        for axis, size in enumerate(value.shape)
    }
    for info, output in zip(session.outputs, outputs, strict=True):
        inferred = session.type_of(info.name)
        _assert_has_type(output, inferred, sizes, f"{info.name} was inferred as {inferred}")


def _assert_has_type(value, inferred, sizes, claim):
    if inferred.kind == "optional" and value is not None:
        _assert_has_type(value, inferred.item, sizes, claim)
    elif inferred.kind == "sequence":
        assert isinstance(value, list), claim
        for item in value:
            _assert_has_type(item, inferred.item, sizes, claim)
    elif inferred.kind == "tensor":
        claim += f", but is {sard.ValueType.of(value)}, with {sizes}"
        assert not inferred.element_type or inferred.dtype == value.dtype, claim
        if inferred.dims is not None:
            assert len(inferred.dims) == value.ndim, claim
            for dim, size in zip(inferred.dims, value.shape, strict=True):
                claimed = dim.substitute(sizes) if isinstance(dim, sard.Dim) else dim
                assert isinstance(claimed, sard.Dim) or claimed == size, claim


def run_op(op_type, opset, inputs, attrs=None, num_outputs=1, domain="", *, rtol=None, atol=None):
    """The list of the reference kernel's outputs, once cpu has given the same."""
    model = make_model(op_type, opset, inputs, attrs, num_outputs, domain)
    return _run_both(model, inputs, rtol, atol)


def run_oracle(model, feeds, oracle="onnxruntime"):
    """The outputs of ONNX Runtime, or with "reference" those of onnx.reference."""
    if oracle == "reference":
        from onnx.reference import ReferenceEvaluator

        with np.errstate(all="ignore"):
            return list(ReferenceEvaluator(model).run(None, feeds))
    assert oracle == "onnxruntime"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers)
    return session.run(None, feeds)


def assert_agrees(
    op_type,
    opset,
    inputs,
    attrs=None,
    num_outputs=1,
    domain="",
    *,
    oracle="onnxruntime",
    rtol=None,
    atol=None,
):
    """Compares cpu, reference and the oracle, and inferred types with real ones.

    The inputs after the first are fed, then constant, and sizes are fixed, then symbolic. `oracle`
    is "onnxruntime", "reference", or the list of expected outputs. Returns sard's outputs.
    """
    case = (op_type, opset, inputs, attrs, num_outputs, domain)
    want = oracle
    if isinstance(oracle, str):
        model = make_model(*case)
        want = run_oracle(model, make_feeds(model, inputs), oracle)
    for constants in ((), range(1, len(inputs)))[: 2 if len(inputs) > 1 else 1]:
        for symbolic in (False, True):
            model = make_model(*case, constants=constants, symbolic=symbolic)
            try:
                got = _run_both(model, inputs, rtol, atol)
                assert_close(got, want, rtol, atol, "sard against the oracle: outputs")
            except (AssertionError, sard.Error) as error:
                error.add_note(onnx.printer.to_text(model)[:2000])
                raise
    return got
