"""ONNX's own test cases, on both back ends."""

import pytest

import sard
from support.conformance import DIFFERING, REFUSED, assert_passes, is_left
from support.onnx_cases import FOLDERS


def test_all_cases_are_installed():
    assert len(FOLDERS) == 2251
    assert sum(map(is_left, FOLDERS)) == 42


@pytest.mark.parametrize(
    "folder", [x for x in FOLDERS if not DIFFERING.match(x.name)], ids=lambda x: x.name
)
def test_case(folder):
    for backend in ("reference", "cpu"):
        if folder.name.startswith(REFUSED):
            with pytest.raises(sard.UnsupportedError):
                assert_passes(folder, folder / "model.onnx", backend)
        else:
            assert_passes(folder, folder / "model.onnx", backend)
