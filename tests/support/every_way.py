"""Holds one node to the same answer on both back ends and after conversion to other opsets."""

import sard
from support.op_case import assert_agrees, assert_close, make_feeds, make_model


def converted(op_type, opset, target, inputs, attrs=None, num_outputs=1, symbolic=False):
    """The outputs of both back ends, once the node has been converted."""
    proto = make_model(op_type, opset, inputs, attrs, num_outputs, symbolic=symbolic)
    model = sard.load(proto.SerializeToString())
    model.convert(target)
    model.infer_shapes()
    model.check()
    feeds = make_feeds(proto, inputs)
    return [sard.Session(model, backend=name).run(None, feeds) for name in ("reference", "cpu")]


def assert_every_way(op_type, opset, targets, inputs, attrs, want, rtol=None, atol=None):
    """`want` is the list of outputs."""
    assert_agrees(op_type, opset, inputs, attrs, len(want), oracle=want, rtol=rtol, atol=atol)
    for target in targets:
        for symbolic in (False, True):
            for got in converted(op_type, opset, target, inputs, attrs, len(want), symbolic):
                assert_close(got, want, rtol, atol, f"in opset {target}: outputs")
