"""Every schema, at every version, against onnx.defs."""

import pytest

from support import compare_onnx
from support.onnx_schemas import OPERATORS, report_on


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda key: key[0])
def test_schema_equals_onnx(operator):
    if report := report_on(operator):
        pytest.fail("\n".join(report), pytrace=False)


def test_every_text_of_the_pinned_release_has_been_read():
    assert compare_onnx.unseen(compare_onnx.text_digests()) == []


def test_a_changed_text_is_listed():
    changed = {"Relu 14": compare_onnx.digest("Relu now does something else.")}
    assert compare_onnx.unseen(compare_onnx.text_digests() | changed) == ["Relu 14"]
