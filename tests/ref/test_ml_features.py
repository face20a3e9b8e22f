"""The operators of ai.onnx.ml that prepare features and labels."""

import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, assert_close, run_op

ML = "ai.onnx.ml"
NAN = np.nan
f32, i64, text = np.float32, np.int64, np.array
CATEGORIES = {"cats_strings": ["a", "b"], "cats_int64s": [5, 7]}


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "want"),
    [
        ("ArrayFeatureExtractor", 1, [text(["a", "b"]), i64([[1], [0]])], {}, text([["b", "a"]])),
        ("Binarizer", 1, [i64([1, 2])], {"threshold": 1.5}, i64([0, 1])),
        ("CastMap", 1, [{5: "2.5", 1: "-1"}], {}, f32([[-1, 2.5]])),
        (
            "CastMap",
            1,
            [{2: 7.5}],
            {"cast_to": "TO_STRING", "map_form": "SPARSE", "max_map": 3},
            text([["0", "0", "7.5"]]),
        ),
        ("CategoryMapper", 1, [text(["b", "c"])], CATEGORIES, i64([7, -1])),
        ("CategoryMapper", 1, [i64([5, 6])], CATEGORIES, text(["a", "_Unused"])),
        (
            "DictVectorizer",
            1,
            [{"c": 2.0, "x": 3.0}],
            {"string_vocabulary": ["a", "c"]},
            f32([[0, 2]]),
        ),
        (
            "FeatureVectorizer",
            1,
            [i64([1, 2]), i64([[3]])],
            {"inputdimensions": [1, 2]},
            f32([[1, 3, 0]]),
        ),
        (
            "Imputer",
            1,
            [f32([[NAN, NAN], [0, NAN]])],
            {"imputed_value_floats": [1.0, 2.0], "replaced_value_float": NAN},
            f32([[1, 2], [0, 2]]),
        ),
        ("Imputer", 1, [i64([0, 2**53 + 1])], {"imputed_value_int64s": [9]}, i64([9, 2**53 + 1])),
        ("LabelEncoder", 1, [text(["b", "z"])], {"classes_strings": ["a", "b"]}, i64([1, -1])),
        (
            "LabelEncoder",
            4,
            [f32([NAN, -0.0, 1, 2])],
            {"keys_floats": [NAN, 0.0, 1.0, 1.0], "values_int64s": [1, 2, 3, 4]},
            i64([1, 2, 4, -1]),
        ),
        ("Normalizer", 1, [f32([[3, -4], [0, 0]])], {"norm": "L2"}, f32([[0.6, -0.8], [0, 0]])),
        ("OneHotEncoder", 1, [f32([1.5, NAN])], {"cats_int64s": [0, 1]}, f32([[0, 1], [0, 0]])),
        ("Scaler", 1, [i64([[3, 5]])], {"offset": [1.0], "scale": [2.0, 0.5]}, f32([[4, 2]])),
        (
            "ZipMap",
            1,
            [f32([[1, 2], [3, 4]])],
            {"classlabels_int64s": [9, 4]},
            [{9: 1.0, 4: 2.0}, {9: 3.0, 4: 4.0}],
        ),
        ("ZipMap", 1, [np.zeros((0, 1), f32)], {"classlabels_strings": ["a"]}, []),
    ],
)
def test_corner_case(op, opset, inputs, attrs, want):
    assert_close(run_op(op, opset, inputs, attrs, domain=ML), [want])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("ArrayFeatureExtractor", [f32([[1]]), i64([1])], {}, "index 1 is out of range"),
        ("CastMap", [{3: 1.0}], {"map_form": "SPARSE", "max_map": 3}, "key 3"),
        ("CategoryMapper", [i64([1])], CATEGORIES | {"cats_int64s": [1]}, "one for each key"),
        ("Imputer", [f32([1])], {"imputed_value_int64s": [1]}, "Set imputed_value_floats"),
        ("LabelEncoder", [text(["a"])], {"keys_int64s": [1], "values_int64s": [1]}, "cannot match"),
        ("OneHotEncoder", [text(["c"])], {"cats_strings": ["a"], "zeros": 0}, '"c" is not one of'),
        ("OneHotEncoder", [i64([1])], CATEGORIES, "Keep one"),
        ("Scaler", [f32([[1, 2, 3]])], {"scale": [1.0, 2.0]}, "2 scales"),
        ("ZipMap", [f32([[1, 2]])], {"classlabels_int64s": [1]}, "one score for each label"),
    ],
)
def test_refusal(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 4, inputs, attrs, domain=ML)


def test_agrees():
    rng = np.random.default_rng(0)
    for dtype, norm in zip((f32, np.float64, i64), ("MAX", "L1", "L2"), strict=True):
        x = rng.integers(-2, 9, rng.integers(2, 30, 2)).astype(dtype)
        offset, scale = rng.normal(size=(2, x.shape[1])).tolist()
        assert_agrees("Scaler", 1, [x], {"offset": offset, "scale": scale}, domain=ML)
        assert_agrees("Normalizer", 1, [x], {"norm": norm}, domain=ML)
        assert_agrees("OneHotEncoder", 1, [x], {"cats_int64s": [3, 0, 5]}, domain=ML)
        assert_agrees("ArrayFeatureExtractor", 1, [x, rng.integers(0, 2, 5)], domain=ML)
        assert_agrees("FeatureVectorizer", 1, [x, x], {"inputdimensions": [2, 31]}, domain=ML)
