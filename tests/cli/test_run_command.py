import io
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from model_files import X, Y, dense, from_text
from onnx import numpy_helper
from PIL import Image
from sard_command import DIGITS, report, sard
from sklearn.datasets import load_digits

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense(), "dense.onnx")
    np.save("x.npy", X)


def outputs(graph, *arguments):
    onnx.save(from_text(graph), "m.onnx")
    sard("run", "m.onnx", "-o", "out.npz", *arguments)
    return dict(np.load("out.npz"))


def echo(type, *arguments):
    """The input, as the command read it."""
    return outputs(f"g ({type} x) => ({type} x) {{}}", *arguments)["x"]


def test_every_kind_of_file_gives_the_same_result(tmp_path):
    np.savez("stored.npz", x=X)
    np.savez("nameless.npz", X)
    np.savez_compressed("several.npz", other=Y, x=X)
    onnx.save_tensor(numpy_helper.from_array(X), "x.pb")
    np.save("a=b.npy", X)
    for item in (
        "x.npy",
        "x=x.npy",
        "stored.npz",
        "nameless.npz",
        "x=several.npz",
        "x.pb",
        "a=b.npy",
        "x=a=b.npy",
    ):
        sard("run", "dense.onnx", "-i", item, "-o", "y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), Y)
        (tmp_path / "y.npy").unlink()


@pytest.mark.parametrize(
    ("type", "array"),
    [
        ("float[2,3,4]", np.asfortranarray(np.arange(24, dtype=">f4").reshape(2, 3, 4))),
        ("complex64[2]", np.array([1 + 2j, 3 - 4j], ">c8")),
        ("uint64", np.array(2**64 - 1)),
        ("bool[2]", np.array([True, False])),
        ("float16[0,3]", np.zeros((0, 3), np.float16)),
        ("string[2,2]", np.asfortranarray(np.array([["", "é"], ["模型", "a😀"]], ">U2"))),
        ("string[1]", np.array([b"\xff\xfe"])),
        ("bfloat16[2]", np.array([1.5, -2], np.float32)),
        ("int4[2]", np.array([-8, 7], np.int8)),
    ],
)
def test_arrays_survive(type, array):
    np.save("x.npy", array)
    np.testing.assert_array_equal(
        echo(type, "-i", "x.npy"), array.astype(array.dtype.newbyteorder("=")), strict=True
    )


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_newer_npy_versions_and_zip64(version, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    with (
        zipfile.ZipFile("x.npz", "w") as archive,
        archive.open("x.npy", "w", force_zip64=True) as member,
    ):
        np.lib.format.write_array(member, X, version)
    np.testing.assert_array_equal(echo("float[2,16]", "-i", "x.npz"), X)


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


BAD_INPUTS = {
    "empty": b"",
    "truncated: 128 more bytes": saved(np.save, X)[:-1],
    "truncated or damaged": saved(np.savez_compressed, x=X)[:-30],
    "damaged": saved(np.savez, x=X).replace(X.tobytes(), (X + 1).tobytes()),
    "pickled": saved(np.save, np.array([None])),
    "record": saved(np.save, np.zeros(1, "f4,i4")),
    "header": saved(np.save, X).replace(b"(2, 16)", b"(2, -6)"),
    'names "z"': saved(np.savez, x=X, z=X),
    "float[n, 16]": saved(np.save, X.astype(float)),
    "[2, 32]": saved(np.save, Y),
    "not a .npy": b"1,2,3\n",
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_bad_input_files_are_refused(message, tmp_path):
    (tmp_path / "x").write_bytes(BAD_INPUTS[message])
    assert message in sard("run", "dense.onnx", "-i", "x", status=1)


def test_missing_and_misnamed_inputs_show_what_is_expected():
    assert '"x": float[n, 16]' in sard("run", "dense.onnx", status=1)
    assert '"x": float[n, 16]' in sard("run", "dense.onnx", "-i", "X=x.npy", status=1)
    assert "twice" in sard("run", "dense.onnx", "-i", "x.npy", "-i", "x.npy", status=1)


def test_memory_is_limited_before_it_is_taken():
    np.savez_compressed("x.npz", x=np.zeros((1000, 16), np.float32))
    assert "limit is 10000" in sard(
        "run", "dense.onnx", "-i", "x.npz", "--max-memory", "10 kB", status=1
    )
    assert "memory" in sard("run", "dense.onnx", "--random-inputs", "--dim", f"n={2**50}", status=1)


def test_sequences_are_read_from_protobuf_and_saved_by_item(tmp_path):
    (tmp_path / "s.pb").write_bytes(numpy_helper.from_list([X, Y]).SerializeToString())
    got = outputs("g (seq(float[]) s) => (seq(float[]) t) { t = Identity(s) }", "-i", "s.pb")
    np.testing.assert_equal(got, {"t/0": X, "t/1": Y})


def test_the_summary_and_intermediate_values():
    assert f"min {Y.min():g}, max {Y.max():g}, mean {Y.mean():g}" in sard(
        "run", "dense.onnx", "-i", "x.npy"
    )
    (t,) = report("run", "dense.onnx", "-i", "x.npy", "--value", "t")["outputs"]
    assert (t["name"], t["shape"], t["first"]) == ("t", [2, 32], list(Y[0, :10] - np.arange(10)))


def test_random_inputs_are_seeded_and_sensible():
    inputs = 'int64[b,s] ids, int64[b,"past + s"] attention_mask, int64[b,s] position_ids'
    inputs += ", float[-1,past,50] x"
    graph = f"g ({inputs}) => ({inputs}, float[b,s] y)"
    graph += "<float[3] table = {1, 2, 3}> { y = Gather(table, ids) }"
    flags = ["--random-inputs", "--dim", "s=40, past = 2"]
    got = outputs(graph, *flags)
    assert set(got["ids"].flat) == {0, 1, 2}
    np.testing.assert_array_equal(got["attention_mask"], np.ones((1, 42), np.int64), strict=True)
    np.testing.assert_array_equal(got["position_ids"], [range(40)])
    assert -1 <= got["x"].min() < -0.5 < 0.5 < got["x"].max() < 1
    np.testing.assert_equal(outputs(graph, *flags), got)
    assert not np.array_equal(outputs(graph, *flags, "--seed", 1)["x"], got["x"])
    np.save("ids.npy", np.zeros((3, 5), np.int64))
    assert outputs(graph, "--random-inputs", "-i", "ids=ids.npy")["attention_mask"].shape == (3, 6)


def test_a_random_mask_spans_the_cache_and_the_new_tokens():
    inputs = "int64[b,s] input_ids, int64[b,total] attention_mask, float[b,2,p,4] past_key"
    got = outputs(f"g ({inputs}) => ({inputs}) {{}}", "--random-inputs", "--dim", "p=5")
    assert got["attention_mask"].shape == (1, 6)


def test_an_image_takes_the_layout_of_the_input():
    Image.fromarray(PIXELS).save("i.png")
    np.testing.assert_array_equal(echo("uint8[1,4,6,3]", "-i", "i.png"), PIXELS[None])
    np.testing.assert_array_equal(echo("uint8[h,w,3]", "-i", "i.png", "--bgr"), PIXELS[..., ::-1])
    got = echo("float[n,c,h,w]", "-i", "i.png", "--mean", "0.1,0.2,0.3", "--deviation", "0.5")
    np.testing.assert_allclose(
        got[0].transpose(1, 2, 0), (PIXELS / 255 - [0.1, 0.2, 0.3]) * 2, atol=1e-6
    )
    grey = echo("float[1,1,4,6]", "-i", "i.png", "--pixel-max", 255)
    np.testing.assert_allclose(grey[0, 0], Image.open("i.png").convert("F"), atol=1e-3)
    np.testing.assert_array_equal(
        echo("uint8[2,2,3]", "-i", "i.png", "--resize", 4), PIXELS[1:3, 2:4]
    )


def test_transparency_is_white_and_unfit_images_are_refused(tmp_path):
    Image.new("RGBA", (2, 2)).save("i.png")
    assert (echo("float[1,3,2,2]", "-i", "i.png") == 1).all()
    assert "channel" in sard("run", "m.onnx", "-i", "i.png", "--mean", "1,2", status=1)
    assert "not the shape of one image" in sard("run", "dense.onnx", "-i", "i.png", status=1)
    (tmp_path / "cut.png").write_bytes((tmp_path / "i.png").read_bytes()[:45])
    assert "truncated" in sard("run", "m.onnx", "-i", "cut.png", status=1)


def test_the_demo_reads_its_digit(tmp_path):
    labels = (DIGITS / "labels.txt").read_text()
    (tmp_path / "labels").write_bytes(("\ufeff" + labels + "\n").replace("\n", "\r\n").encode())
    command = ["run", DIGITS / "digits.onnx", "-i", DIGITS / "digit.png", "--labels"]
    (top,) = report(*command, "labels", "--top", 10)["top"]
    assert top[0]["label"] == "seven"
    assert [best["label"] for best in top] == [labels.split()[best["class"]] for best in top]
    assert "seven" in sard(*command, DIGITS / "labels.txt").splitlines()[2]
    (tmp_path / "labels").write_text("cat\ndog\n")
    assert "each of 2 classes" in sard(*command, "labels", status=1)
    (tmp_path / "labels").write_text(labels.replace("two", "deux é"), "cp1252")
    assert 'line 3: "deux \\xe9" is not UTF-8' in sard(*command, "labels", status=1)


def test_the_demo_model_agrees_with_onnx_runtime_on_held_out_digits():
    digits = load_digits()
    images = (digits.images[-100:, None] / 16).astype(np.float32)
    np.save("images.npy", images)
    sard("run", DIGITS / "digits.onnx", "-i", "images.npy", "-o", "p.npy")
    (expected,) = onnxruntime.InferenceSession(DIGITS / "digits.onnx").run(None, {"image": images})
    np.testing.assert_allclose(np.load("p.npy"), expected, atol=1e-5)
    assert (expected.argmax(axis=1) == digits.target[-100:]).mean() > 0.9


def test_a_string_that_numpy_would_shorten_is_not_saved(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g () => (y) { y = Identity(text) }'
    )
    model.graph.initializer.add(
        name="text", data_type=onnx.TensorProto.STRING, string_data=[b"a\0"]
    )
    onnx.save(model, tmp_path / "m.onnx")
    assert "zero byte" in sard("run", tmp_path / "m.onnx", "-o", tmp_path / "y.npy", status=1)
    assert not (tmp_path / "y.npy").exists()
