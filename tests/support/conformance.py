"""Runs one of ONNX's test cases, and names those that sard does not pass."""

import re

import sard
from support.onnx_cases import is_random, read_case, tolerances
from support.op_case import assert_close

# These have a schema and a shape rule, but running them is refused.
REFUSED = ("test_image_decoder_", "test_gradient_of_")
# These give other outputs. docs/new-onnx-release.md has the reasons.
DIFFERING = re.compile(
    r"test_cast(like)?_FLOAT(16)?_to_U?INT[24]"
    r"|test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    r"|test_logsoftmax_small_log_probability_float16_.*_expanded(_ver18)?$"
)


def is_left(folder):
    return folder.name.startswith(REFUSED) or bool(DIFFERING.match(folder.name))


def assert_passes(folder, model, backend):
    """`model` is the case's own, or one that should mean the same."""
    feeds, expected = read_case(folder)
    outputs = sard.Session(model, backend=backend).run(None, feeds)
    for i, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        if is_random(folder):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
        else:
            assert_close(got, want, *tolerances(folder, want), f"{backend}: output {i}")
