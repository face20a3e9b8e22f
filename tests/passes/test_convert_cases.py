"""ONNX's own test cases keep their outputs when they are expanded or converted."""

import onnx
import onnx.defs
import pytest

import sard
from support.conformance import assert_passes, is_left
from support.converted import changed
from support.onnx_cases import FOLDERS

FUNCTIONS = {
    schema.name
    for schema in onnx.defs.get_all_schemas_with_history()
    if schema.has_function or schema.has_context_dependent_function
}
WITH_BODIES = FUNCTIONS | {"Einsum", "Expm1", "Log1p", "TensorScatter", "Trilu"}
MODELS = {folder: onnx.load(folder / "model.onnx") for folder in FOLDERS if not is_left(folder)}


def assert_gives_outputs(model, folder):
    assert_passes(folder, model.SerializeToString(), "reference")


def is_expandable(folder):
    model = MODELS[folder]
    is_recent = all(i.version >= 9 for i in model.opset_import if not i.domain)
    is_single = len(model.graph.node) == 1 and model.graph.node[0].op_type in WITH_BODIES
    return is_recent and is_single and "diagonal" not in folder.name


def test_every_function_of_the_standard_has_a_case_here():
    expanded = {MODELS[folder].graph.node[0].op_type for folder in filter(is_expandable, MODELS)}
    assert expanded == WITH_BODIES


@pytest.mark.parametrize("folder", list(filter(is_expandable, MODELS)), ids=lambda x: x.name)
def test_body(folder):
    node = MODELS[folder].graph.node[0]
    model = changed(MODELS[folder], "inline", [node.op_type])
    assert node.op_type not in {node.op_type for node in model.graph.node}
    assert_gives_outputs(model, folder)


def convert_as_far_as_possible(model, opset):
    """A refusal names the nearest opset that works, and that one must."""
    try:
        return changed(model, "convert", opset)
    except sard.UnsupportedError as error:
        nearest = int(str(error).split("that would work is ")[1].split(".")[0])
    return changed(model, "convert", nearest)


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_down_and_up_again(folder):
    oldest = convert_as_far_as_possible(MODELS[folder], 7)
    assert_gives_outputs(oldest, folder)
    assert_gives_outputs(changed(oldest, "convert", 29), folder)
