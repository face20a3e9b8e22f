import datetime
import decimal
import json
import math

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model_files import from_text
from sard_command import DIGITS
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

import sard
from sard.scoring import ScoreReport, score

LOOKUP = "g (int64[n] i) => (float[n] y) <float[3] t = {10, 20, 30}> { y = Gather(t, i) }"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(type):
    return f"g ({type} x) => ({type} y) {{ y = Identity(x) }}"


def scored(model, columns, **options):
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=50)
    model = from_text(model).SerializeToString() if isinstance(model, str) else model
    score(model, "in.parquet", "out.parquet", **options)
    return pq.read_table("out.parquet").to_pydict()


def test_a_flat_list_fills_an_image():
    images = np.random.default_rng(0).random((130, 64), np.float32)
    model = DIGITS / "digits.onnx"
    result = scored(model, {"id": range(130), "image": list(images)}, batch_size=4)
    (want,) = onnxruntime.InferenceSession(model).run(None, {"image": images.reshape(-1, 1, 8, 8)})
    assert result["id"] == list(range(130))
    np.testing.assert_allclose(result["probabilities"], want, atol=1e-5)


@pytest.mark.parametrize("classes", [["no", "yes"], [7, 9]])
def test_zip_map_becomes_a_struct(classes):
    x = np.random.default_rng(0).normal(size=(20, 2)).astype(np.float32)
    fitted = LogisticRegression().fit(x, np.take(classes, x[:, 0] > 0))
    result = scored(to_onnx(fitted, x).SerializeToString(), {"a": x[:, 0], "b": x[:, 1]})
    assert result["output_label"] == fitted.predict(x).tolist()
    scores = [[row[str(key)] for key in classes] for row in result["output_probability"]]
    np.testing.assert_allclose(scores, fitted.predict_proba(x), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({"keep": "id"}, {"id": ["007"], "y": [[1, 2, 3]]}),
        ({"inputs": ["f3", "F1", "f2"]}, {"id": ["007"], "y": [[3, 1, 2]]}),
        ({"inputs": {"x": "f1:f3"}, "keep": []}, {"y": [[1, 2, 3]]}),
        ({"inputs": "f*", "keep": "f2", "outputs": {"y": "id"}}, {"f2": [2], "id": [[1, 2, 3]]}),
    ],
)
def test_columns_are_chosen(options, want):
    columns = {"id": ["007"], "f1": [True], "f2": [2], "f3": [decimal.Decimal("3.0")]}
    assert scored(echo("float[n,3]"), columns, **options) == want


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("string[n,1]", ["é", "", "a\0"]),
        ("bool[n]", [True, False]),
        ("uint8[n]", [0, 255]),
        ("uint64[n]", [np.uint64(2**64 - 1)]),
        ("int64[n]", [2**63 - 1, -(2**63)]),
        ("int4[n]", [-8, 7]),
        ("float16[n]", [0.5, math.inf]),
        ("bfloat16[n,2]", [[0.5, 3]]),
        ("float[n,m]", [[1, 2], [3], [], [4, 5], [6]]),
        ("string[n,m]", [["a"], ["b", "c"]]),
        ("float[n,m,2]", [[[1, 2]], [[3, 4], [5, 6]], [[7, 8]]]),
        ("float[1,2]", [[1, 2], [3, 4], [5, 6]]),
        ("float[2,2]", [[1, 2], [3, 4], [5, 6]]),
        ("float[n]", []),
    ],
)
def test_values_pass_through(type, values):
    assert scored(echo(type), {"x": values}) == {"y": values}


def test_inputs_find_their_columns_by_name():
    model = """g (string[n] a, float[n,3] b) => (string[n] c, float[n,3] d) {
        c = StringConcat(a, a) d = Neg(b) }"""
    columns = {"p": [[1, 2]], "q": [3], "a": pa.array(["x"]).dictionary_encode()}
    assert scored(model, columns, inputs={"b": ["q", "p"]}) == {"c": ["xx"], "d": [[-3, -1, -2]]}


@pytest.mark.parametrize(
    ("model", "values", "cause"),
    [
        (echo("float[n]"), [1, None, 2], "the value is missing"),
        (echo("int64[n]"), ["1", "NaN", "2"], "the value is missing"),
        (echo("string[n]"), ["a", None, "b"], "the value is missing"),
        (echo("float[n]"), [1, 1e40, 2], r"float cannot hold 1e\+40"),
        (echo("int8[n]"), [1, 128, 2], "int8 cannot hold 128"),
        (echo("int64[n]"), [1, 1.5, 2], "int64 cannot hold 1.5"),
        (echo("int64[n]"), ["1", "0x10", "2"], "'0x10' is not a value of int64"),
        (echo("int64[n]"), ["+1", "1e999999999", "2.0"], "is not a value of int64"),
        (echo("float[n]"), [" 1", "1_0", "2"], "'1_0' is not a number"),
        (echo("float[n,2]"), [[1, 2], [3], [4, 5]], r"the shape \[1\]"),
        (echo("float[n,2]"), [[1, 2], None, [4, 5]], "the list is missing"),
        (echo("float[n,2]"), [[1, 2], [3, None], [4, 5]], "the value is missing"),
        (echo("float[n,a,b]"), [[[1]], [[1], [2, 3]], [[4]]], "inner lists differ"),
        (echo("float[n,2,3]"), [[[1] * 3] * 2, [[1] * 2] * 3, [[2] * 3] * 2], r"shape \[3, 2\]"),
        (LOOKUP, [0, 3, 2], "Gather"),
    ],
)
def test_a_bad_row_stops_the_job_or_is_set_aside(model, values, cause, tmp_path):
    columns = {"id": [1, 2, 3], "v": values}
    (tmp_path / "out.parquet").write_text("old")
    with pytest.raises(sard.InputError, match=f"'in.parquet', row 2: .*{cause}"):
        scored(model, columns, inputs="v")
    assert (tmp_path / "out.parquet").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "out.parquet"]

    good = scored(model, {"id": [1, 3], "v": values[::2]}, inputs="v")
    assert scored(model, columns, inputs="v", rejects="bad.parquet") == good
    (row,) = pq.read_table("bad.parquet").to_pylist()
    assert (row["sard_row"], row["id"], row["v"]) == (2, 2, values[1])


def test_each_row_is_scored_or_rejected_once():
    indices = np.random.default_rng(0).integers(0, 4, 300)
    result = scored(LOOKUP, {"id": range(300), "i": indices}, rejects="bad.arrow", batch_size=5)
    assert result["id"] == np.flatnonzero(indices < 3).tolist()
    assert result["y"] == (10 + 10 * indices[indices < 3]).tolist()
    numbers = pa.ipc.open_file("bad.arrow").read_all()["sard_row"]
    assert numbers.to_pylist() == (np.flatnonzero(indices == 3) + 1).tolist()


def test_nan_is_a_missing_value():
    columns = {"x": [[1, 2], [math.nan, 3]]}
    with pytest.raises(sard.InputError, match=r"row 2: .*missing.*`allow_missing`"):
        scored(echo("float[n,2]"), columns)
    result = scored(echo("float[n,2]"), columns, allow_missing=True)
    np.testing.assert_array_equal(result["y"], columns["x"])


def scored_arrow(model, table, output="out.arrow", **options):
    with pa.ipc.new_file("in.arrow", table.schema) as writer:
        writer.write_table(table)
    return score(from_text(model).SerializeToString(), "in.arrow", output, **options)


def written():
    return pa.ipc.open_file("out.arrow").read_all().to_pydict()


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (1, 2, 0)])
def test_a_tensor_column_has_its_logical_shape(order):
    stored = np.arange(20 * 24).reshape(20, 2, 3, 4)
    storage = pa.array(
        [None if at == 11 else row.ravel() for at, row in enumerate(stored)],
        pa.list_(pa.int64(), 24),
    )
    type = pa.fixed_shape_tensor(pa.int64(), (2, 3, 4), permutation=order)
    table = pa.table({"x": pa.ExtensionArray.from_storage(type, storage)})
    report = scored_arrow(echo("float[n,a,b,c]"), table, rejects="bad.csv", batch_size=1)
    assert "row 12: column 'x': the list is missing" in report.first_fault
    want = [row.transpose(order).tolist() for row in np.delete(stored, 11, axis=0)]
    assert written() == {"y": want}
    with pytest.raises(sard.InputError, match="have the shape"):
        scored_arrow(echo("float[n,4,3,2]"), table.slice(0, 2))


@pytest.mark.parametrize("view", [pa.ListViewArray, pa.LargeListViewArray])
@pytest.mark.parametrize("copy", ["copy.csv", "copy.parquet"])
def test_list_views_may_overlap_and_come_in_any_order(view, copy):
    table = pa.table({"x": view.from_arrays([3, 0, 1, 4], [2, 3, 2, 0], [1, 2, 3, 4, 5])})
    scored_arrow(echo("float[n,m]"), table)
    assert written() == {"y": [[4, 5], [1, 2, 3], [2, 3], []]}
    assert scored_arrow(echo("float[n,m]"), table, copy, keep="x").scored == 4


@pytest.mark.parametrize(("name", "listed"), [("id", ["id"]), ("__index_level_0__", [])])
def test_the_index_of_pandas_is_kept_and_is_no_feature(name, listed):
    table = pa.table({"a": [1], "b": [2], name: [7]})
    table = table.replace_schema_metadata({"pandas": json.dumps({"index_columns": listed})})
    assert scored(echo("float[n,m]"), table) == {name: [7], "y": [[1, 2]]}
    assert scored(echo("float[n,m]"), table, inputs="*") == {"y": [[1, 2, 7]]}
    with pytest.raises(sard.FormatError, match="notes from pandas are damaged"):
        scored_arrow(echo("float[n,m]"), table.replace_schema_metadata({"pandas": "{"}))


def test_missing_values_may_be_allowed():
    result = scored(echo("float[n,2]"), {"a": [None, 1], "b": ["2", "NA"]}, allow_missing=True)
    np.testing.assert_array_equal(result["y"], [[math.nan, 2], [1, math.nan]])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (echo("float[n]"), {"inputs": "incme"}, "no column 'incme'. Did you mean 'income'"),
        (echo("float[n]"), {"inputs": {"z": "y"}}, "no input 'z'"),
        (echo("float[n,3]"), {"keep": "day"}, "does not fit 2 column"),
        (echo("float[n]"), {"inputs": "day"}, "'day' holds 'date32"),
        (echo("string[n]"), {"inputs": "y"}, "Convert it to text"),
        (echo("float[n]"), {"inputs": "income"}, "two columns named 'y'"),
        (echo("float"), {}, "rows on its first axis"),
        (LOOKUP, {"inputs": "y", "rejects": "bad.csv"}, "every row is bad"),
        (LOOKUP, {"inputs": "y", "rejects": "./in.parquet"}, "different files"),
        (LOOKUP, {"inputs": "y", "rejects": "bad.xlsx"}, "ending is unknown"),
        (LOOKUP, {"inputs": "y", "rejects": "none/bad.csv"}, "No such file"),
        ("g (float[n] y) => (float[1] s) { s = ReduceSum(y) }", {}, "does not hold the rows"),
    ],
)
def test_refusals(model, options, message, tmp_path):
    columns = {"income": [1, 2], "y": [5, 6], "day": [datetime.date(2020, 1, 1)] * 2}
    with pytest.raises(sard.Error, match=message):
        scored(model, columns, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


@pytest.mark.parametrize("open_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_files(open_writer, tmp_path):
    table = pa.table({"i": [2, 0, 1] * 7, "kind": pa.array(list("abc") * 7).dictionary_encode()})
    with open_writer("in.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=10)
    model = from_text(LOOKUP).SerializeToString()
    assert score(model, "in.arrow", "out.arrow", batch_size=1) == ScoreReport(21, 0, None)
    want = {"kind": list("abc") * 7, "y": [30, 10, 20] * 7}
    assert pa.ipc.open_file("out.arrow").read_all().to_pydict() == want

    (tmp_path / "cut.arrow").write_bytes((tmp_path / "in.arrow").read_bytes()[:-30])
    with pytest.raises(sard.FormatError, match=r"cut\.arrow"):
        score(model, "cut.arrow", "out.arrow")
