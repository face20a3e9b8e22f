"""Runs one of ONNX's test cases, and names those that sard does not pass."""

import sard
from support.onnx_cases import is_random, read_case, tolerances
from support.op_case import assert_close

# These have a schema and a shape rule, but running them is refused.
REFUSED = ("test_image_decoder_", "test_gradient_of_")
# The standard leaves their results open.
UNDEFINED = ()


def is_left(folder):
    return folder.name.startswith(REFUSED + UNDEFINED)


def assert_passes(folder, model, backend):
    """`model` is the case's own, or one that should mean the same."""
    feeds, expected = read_case(folder)
    outputs = sard.Session(model, backend=backend).run(None, feeds)
    for i, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        if is_random(folder):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
        else:
            assert_close(got, want, *tolerances(folder, want), f"{backend}: output {i}")
