import os
import resource

import numpy as np
import onnx
import pytest
from model_files import W, dense, field, varint
from onnx import helper, numpy_helper
from onnx_cases import MODEL_FILES

import sard


def weight(path):
    return numpy_helper.to_array(onnx.load(path).graph.initializer[0])


def messages_in(message):
    yield message
    for spec, value in message.ListFields():
        if spec.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from messages_in(part)


def test_every_model_of_the_onnx_package_survives():
    paths = MODEL_FILES
    assert len(paths) > 1000
    for path in paths:
        assert onnx.load_from_string(sard.load(path).to_bytes()) == onnx.load(path), path


def test_rare_parts_defaults_and_unknown_fields_survive():
    model = dense()
    graph, node, x = model.graph, model.graph.node[0], model.graph.input[0]
    model.doc_string = graph.doc_string = node.domain = node.name = x.type.denotation = ""
    model.model_version = graph.initializer[0].data_location = 0
    x.type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    x.type.tensor_type.shape.dim.add()
    sparse = helper.make_sparse_tensor(
        helper.make_tensor("s", 1, [1], [2]), helper.make_tensor("", 7, [1], [3]), [4]
    )
    graph.sparse_initializer.append(sparse)
    graph.quantization_annotation.add(tensor_name="t").quant_parameter_tensor_names.add(
        key="k", value=""
    )
    graph.value_info.add(name="opaque").type.opaque_type.name = "thing"
    graph.value_info.add(name="typeless").type.SetInParent()
    graph.value_info.add(name="sequence").type.sequence_type.elem_type.SetInParent()
    graph.value_info.add(name="map").type.CopyFrom(helper.make_map_type_proto(8, x.type))
    values = [0, 0.0, "", [0], [0.0], [""], sparse, [sparse], x.type, [x.type], [sparse.values]]
    node.attribute.extend(helper.make_attribute(f"a{i}", value) for i, value in enumerate(values))
    node.device_configurations.add(configuration_id="gpu")
    model.training_info.add(algorithm=graph).update_binding.add(key="w", value="t")
    model.functions.add(name="f", overload="o", attribute_proto=node.attribute, value_info=[x])
    newer = field(99, b"new") + varint(100 << 3) + b"\1" + varint(101 << 3 | 1) + bytes(8)
    group = varint(102 << 3 | 3) + newer + varint(102 << 3 | 4)
    graph.value_info.add(name="sparse").type.sparse_tensor_type.shape.dim.add(dim_value=1)
    graph.value_info.add(name="optional").type.optional_type.elem_type.CopyFrom(x.type)
    for part in (model, graph, node, x, graph.initializer[0], model.functions[0]):
        part.metadata_props.add(key="both", value="")
        part.metadata_props.add(key="no value")
        part.metadata_props.add(value="no key")
    assert onnx.load_from_string(sard.load(model.SerializeToString()).to_bytes()) == model
    for number, part in enumerate(list(messages_in(model))):
        part.MergeFromString(newer + group + field(103, b"%d" % number))
    assert onnx.load_from_string(sard.load(model.SerializeToString()).to_bytes()) == model


def test_unknown_fields_follow_edits_and_external_data(tmp_path):
    proto, newer = dense(), field(99, b"new")
    for key in "ab":
        proto.metadata_props.add(key=key, value="old").MergeFromString(newer)
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True)
    proto.graph.initializer[0].external_data[0].MergeFromString(newer)
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    model = sard.load(tmp_path / "m.onnx")
    model.metadata = {"c": "added", "b": "changed"}
    model.save(tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx", load_external_data=False)
    assert [entry.SerializeToString() for entry in saved.metadata_props] == [
        field(1, b"c") + field(2, b"added"),
        field(1, b"b") + field(2, b"changed") + newer,
    ]
    assert newer in saved.graph.initializer[0].external_data[0].SerializeToString()


def test_an_edit_wins_over_a_default_that_was_spelled_out():
    proto = dense()
    proto.graph.node[0].name = ""
    model = sard.load(proto.SerializeToString())
    model.graph.nodes[0].name = "product"
    assert onnx.load_from_string(model.to_bytes()).graph.node[0].name == "product"


@pytest.mark.parametrize("weights", ["inside", "external"])
def test_saving_over_the_loaded_file_keeps_its_mode_and_its_readers(weights, tmp_path):
    path = tmp_path / "m.onnx"
    sard.load(dense().SerializeToString()).save(path, weights=weights)
    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == ["m.onnx", "m.onnx.data"][: 1 + (weights == "external")]
    for file in files:
        file.chmod(0o640)
    old = sard.load(path)
    old.save(path)
    np.testing.assert_array_equal(weight(path), W)
    sard.load(dense(2).SerializeToString()).save(path, weights=weights)
    np.testing.assert_array_equal(weight(path), 2 * W)
    np.testing.assert_array_equal(old.graph.initializers[0].numpy(), W)
    assert sorted(tmp_path.iterdir()) == files
    assert all(file.stat().st_mode & 0o777 == 0o640 for file in files)


def test_external_weights_follow_the_model(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    onnx.save(dense(), tmp_path / "a/m.onnx", save_as_external_data=True, location="w.bin")
    model = sard.load(tmp_path / "a/m.onnx")
    model.save(tmp_path / "b/m.onnx")
    model.save(tmp_path / "b/single.onnx", weights="inside")
    (tmp_path / "a/w.bin").unlink()
    assert sorted(os.listdir(tmp_path / "b")) == ["m.onnx", "m.onnx.data", "single.onnx"]
    np.testing.assert_array_equal(weight(tmp_path / "b/m.onnx"), W)
    np.testing.assert_array_equal(weight(tmp_path / "b/single.onnx"), W)


def test_the_data_of_a_renamed_model_is_left_alone(tmp_path):
    sard.load(dense().SerializeToString()).save(tmp_path / "m.onnx", weights="external")
    (tmp_path / "m.onnx").rename(tmp_path / "original.onnx")
    for _ in range(2):
        sard.load(dense(2).SerializeToString()).save(tmp_path / "m.onnx", weights="external")
    np.testing.assert_array_equal(weight(tmp_path / "original.onnx"), W)
    np.testing.assert_array_equal(weight(tmp_path / "m.onnx"), 2 * W)
    assert len(os.listdir(tmp_path)) == 4


@pytest.mark.parametrize("weights", ["inside", "external"])
def test_a_failed_write_leaves_the_old_model_and_no_litter(weights, tmp_path):
    sard.load(dense().SerializeToString()).save(tmp_path / "m.onnx", weights=weights)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    model = sard.load(dense(2).SerializeToString())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(sard.FileError, match="too large"):
            model.save(tmp_path / "m.onnx", weights=weights)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_only_files_are_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "no" / "m.onnx"):
        with pytest.raises(sard.FileError, match="cannot write"):
            sard.load(dense().SerializeToString()).save(path)
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("stray", [[0.0], [1.0], [1.0, 2.0, 0.0]])
def test_values_of_the_wrong_type_survive_for_the_checker(stray):
    proto = dense()
    proto.graph.node[0].attribute.add(name="transA", type=onnx.AttributeProto.INT, floats=stray)
    saved = sard.load(proto.SerializeToString()).to_bytes()
    assert onnx.load_from_string(saved) == proto
    with pytest.raises(sard.Error, match="but it holds"):
        sard.load(saved).check()
