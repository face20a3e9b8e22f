import gzip
import io
import pickle
import random
import struct
import zipfile

import numpy as np
import onnx
import pytest
from model_files import B, W, X, Y, dense, field, from_text, varint
from onnx import TensorProto, helper, numpy_helper

import sard


def run(model):
    return sard.Session(model).run(None, {"x": X})[0]


def external(folder, w, b=None, spans=True):
    """Writes the dense model, with its weights at these locations."""
    model, files = dense(), {}
    for tensor, location in zip(model.graph.initializer, (w, b or w), strict=True):
        before = files.get(location, b"")
        span = (len(before), len(tensor.raw_data)) if spans else ()
        onnx.external_data_helper.set_external_data(tensor, location, *span)
        files[location] = before + tensor.raw_data
        tensor.ClearField("raw_data")
    folder.mkdir(parents=True, exist_ok=True)
    for location, data in files.items():
        (folder / location).parent.mkdir(parents=True, exist_ok=True)
        (folder / location).write_bytes(data)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("type", sorted(set(TensorProto.DataType.values()) - {0, 8}))
def test_typed_fields_give_the_same_elements_as_raw_data(type):
    dtype = helper.tensor_dtype_to_np_dtype(type)
    unsigned = dtype.name.startswith(("uint", "bool", "float8_e8m0"))
    array = np.array([1, 2, 1, 2, 2] if unsigned else [1, -2, 0, -1, 1]).astype(dtype)
    model = dense()
    model.graph.initializer.append(helper.make_tensor("typed", type, [5], array))
    loaded = sard.load(model.SerializeToString())
    assert loaded.graph.initializers[2].numpy().tobytes() == array.tobytes()
    assert onnx.load_from_string(loaded.to_bytes()) == model


def test_repeated_fields_may_be_packed_or_not():
    model = from_text("g (float[2,16] x) => (float[2,32] y) { y = Gemm(x, t, b) }")
    model.graph.initializer.append(numpy_helper.from_array(B, "b"))
    perm = field(1, b"perm") + field(8, bytes([1, 0])) + varint(20 << 3) + b"\x07"
    node = helper.make_node("Transpose", ["w"], ["t"]).SerializeToString() + field(5, perm)
    floats = b"".join(varint(4 << 3 | 5) + struct.pack("<f", value) for value in W.T.flat)
    tensor = field(1, bytes([32, 16])) + floats + b"\x10\x01" + field(8, b"w")
    content = model.SerializeToString() + field(7, field(1, node) + field(5, tensor))
    np.testing.assert_array_equal(run(content), Y)


@pytest.mark.parametrize("shift", range(4))
def test_weights_may_start_at_any_offset(shift, tmp_path):
    model = dense()
    model.producer_name = "p" * (shift + 1)
    onnx.save(model, tmp_path / "m.onnx")
    np.testing.assert_array_equal(run(tmp_path / "m.onnx"), Y)


def test_a_zero_in_an_unused_field_of_an_attribute_means_nothing():
    model = from_text("g (float[2,16] x) => (float[16,2] y) { y = Transpose <perm = [1, 0]> (x) }")
    model.graph.node[0].attribute[0].MergeFrom(onnx.AttributeProto(i=0, f=0, s=b""))
    np.testing.assert_array_equal(run(model.SerializeToString()), X.T)
    assert onnx.load_from_string(sard.load(model.SerializeToString()).to_bytes()) == model


def old_ir_version(model):
    model.ir_version, model.opset_import[0].version = 3, 7
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 1, tensor.dims))


def long_domain_name(model):
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    model.opset_import.add(domain="org.example", version=1000)


def minus_one(model):
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = -1


def unsorted(model):
    model.graph.node.reverse()


def stale_value_info(model):
    model.graph.value_info.append(helper.make_tensor_value_info("t", 1, [1, 8]))


def odd_names(model):
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "/fc/onnx::输出 é"


@pytest.mark.parametrize(
    "change", [old_ir_version, long_domain_name, minus_one, unsorted, stale_value_info, odd_names]
)
def test_what_exporters_leave_behind_runs(change):
    model = dense()
    change(model)
    np.testing.assert_array_equal(run(model.SerializeToString()), Y)


def test_omitted_inputs_empty_tensors_and_outputs_without_nodes():
    model = from_text("""g (float[2,16] x) => (float[2,16] y, float[2,16] x, float[2] k)
        <float high = {1}, float[0,16] none = {}, float[2] k = {1, 2}>
        { t = Clip(x, "", high) y = Concat <axis = 0> (none, t) }""")
    outputs = sard.Session(model.SerializeToString()).run(None, {"x": X})
    for got, want in zip(outputs, [np.minimum(X, 1), X, [1, 2]], strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("w", "b", "spans"),
    [
        ("m.onnx.data", None, True),
        ("onnx__MatMul_7", "fc.bias", False),
        ("weights/part0.bin", None, True),
        ("poids é.bin", None, True),
        ("./a.bin", "sub/../b.bin", True),
    ],
)
def test_external_data(w, b, spans, tmp_path):
    np.testing.assert_array_equal(run(external(tmp_path / "Mes modèles 模型", w, b, spans)), Y)


def test_the_hugging_face_cache(tmp_path):
    path = external(tmp_path / "snapshots" / "5e", "m.onnx_data")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(path.parent.iterdir())):
        file.rename(tmp_path / "blobs" / str(number))
        file.symlink_to(f"../../blobs/{number}")
    np.testing.assert_array_equal(run(path), Y)


def test_a_model_from_memory_needs_its_folder(tmp_path):
    content = external(tmp_path, "w.bin").read_bytes()
    np.testing.assert_array_equal(run(sard.load(content, external_data_folder=tmp_path)), Y)
    with pytest.raises(sard.FileError, match="came from memory"):
        run(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), r"w\.bin.*No such file"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "has only 2175 bytes"),
        (lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"), "LFS"),
        (lambda file: file.symlink_to(file.rename(file.parent.parent / "m2.bin")), "outside"),
    ],
)
def test_faults_of_external_files_wait_until_the_data_is_needed(damage, message, tmp_path):
    path = external(tmp_path / "m", "w.bin")
    damage(path.parent / "w.bin")
    model = sard.load(path)
    with pytest.raises(sard.FileError, match=message):
        run(model)
    with pytest.raises(sard.FileError, match=message):
        model.save(tmp_path / "copy.onnx")


def test_external_data_stays_in_the_models_folder(tmp_path):
    for location, message in ((str(tmp_path / "w.bin"), "absolute"), ("a/../../w.bin", "outside")):
        with pytest.raises(sard.FileError, match=message):
            run(external(tmp_path / "m", location))


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"")
    return buffer.getvalue()


FOREIGN = {
    "empty": b"",
    "truncated": dense().SerializeToString()[:600],
    "no graph": b"\x08\x08",
    "LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:5e\nsize 1234\n",
    "HTML": b"\xef\xbb\xbf\r\n<!DOCTYPE html>\n<html></html>",
    "JSON": b'{"error": "Entry not found"}',
    "XML": b'<?xml version="1.0"?><Error/>',
    "PyTorch": zipped("archive/data.pkl"),
    "zip": zipped("model.onnx"),
    "pickle": pickle.dumps({"w": 1}),
    "safetensors": struct.pack("<Q", 8) + b'{"b":{}}',
    "gzip": gzip.compress(dense().SerializeToString()),
    "GGUF": b"GGUF\x03\0\0\0",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "TFLite": b"\x1c\0\0\0TFL3\0\0",
    "ORT format": b"\x14\0\0\0ORTM\0\0",
    "UTF-16": "<ir_version: 8>".encode("utf-16"),
    "text format": str(dense()).encode(),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_other_files_are_named_for_what_they_are(kind):
    with pytest.raises(sard.FormatError, match=kind):
        sard.load(FOREIGN[kind])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"data_type": 1, "int64_data": [1]}, "belong in float_data"),
        ({"data_type": 1, "float_data": [1], "raw_data": b"1234"}, "in both"),
        ({"data_type": 3, "int32_data": [300]}, "300, which does not fit int8"),
    ],
)
def test_faulty_tensors_load_but_cannot_be_read(fields, message):
    model = dense()
    model.graph.initializer.add(name="bad", dims=[1], **fields)
    tensor = sard.load(model.SerializeToString()).graph.initializers[2]
    with pytest.raises(sard.Error, match=message):
        tensor.numpy()


def test_nesting_is_limited():
    def nested(depth):
        graph = b""
        for _ in range(depth):
            graph = field(1, field(5, field(6, graph)))
        return field(7, graph)

    sard.load(nested(64))
    sard.load(nested(65), limits=sard.Limits(max_depth=65))
    for depth in (65, 5000):
        with pytest.raises(sard.LimitError, match="more than 64 deep"):
            sard.load(nested(depth))


def test_a_length_past_32_bits_is_read_whole(tmp_path):
    size = 2**32 + 8
    tensor = b"\x08" + varint(size) + b"\x10\x02" + varint(9 << 3 | 2) + varint(size)
    graph = varint(5 << 3 | 2) + varint(len(tensor) + size) + tensor
    with open(tmp_path / "m.onnx", "wb") as file:
        file.write(varint(7 << 3 | 2) + varint(len(graph) + size) + graph)
        file.seek(size - 1, io.SEEK_CUR)  # A hole takes no room on the disk.
        file.write(b"\x07")
    model = sard.load(tmp_path / "m.onnx")
    assert model.graph.initializers[0].numpy()[-1] == 7
    with pytest.raises(sard.LimitError, match="2 GB"):
        model.to_bytes()


def test_damaged_files_are_refused_or_read_as_protobuf_reads_them():
    generator, whole = random.Random(0), dense().SerializeToString()
    structure = [*range(80), *range(len(whole) - 70, len(whole))]
    accepted = 0
    for _ in range(1000):
        content = bytearray(whole)
        content[generator.choice(structure)] = generator.randrange(256)
        try:
            saved = onnx.load_from_string(sard.load(bytes(content)).to_bytes())
        except sard.Error:
            continue
        accepted += 1
        original = onnx.load_from_string(bytes(content))
        assert saved.graph.node == original.graph.node
        assert saved.graph.initializer == original.graph.initializer
    assert 100 < accepted < 900


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_any_stored_byte_but_zero_is_true(backend):
    model = from_text("g (bool[3] x) => (bool[3] y) { y = Equal(x, flags) }")
    model.graph.initializer.add(
        name="flags", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\x13\0\1"
    )
    session = sard.Session(model.SerializeToString(), backend=backend)
    assert session.run(None, {"x": np.array([True, False, True])})[0].tolist() == [True] * 3
