"""ONNX's own test cases, on both back ends."""

import pytest

import sard
from support.onnx_cases import FOLDERS, is_random, read_case, tolerances
from support.op_case import assert_close

# These have a schema and a shape rule, but running them is refused.
REFUSED = ("test_image_decoder_", "test_gradient_of_")


def test_all_cases_are_installed():
    assert len(FOLDERS) == 1905


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_case(folder):
    feeds, expected = read_case(folder)
    for backend in ("reference", "cpu"):
        if folder.name.startswith(REFUSED):
            with pytest.raises(sard.UnsupportedError):
                sard.Session(folder / "model.onnx", backend=backend).run(None, feeds)
            continue
        outputs = sard.Session(folder / "model.onnx", backend=backend).run(None, feeds)
        for i, (got, want) in enumerate(zip(outputs, expected, strict=True)):
            if is_random(folder):
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
            else:
                assert_close(got, want, *tolerances(folder, want), f"{backend}: output {i}")
