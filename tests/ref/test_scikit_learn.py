"""Pipelines converted by skl2onnx give what scikit-learn gives."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import ensemble, svm
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sard


def table(classes):
    x, y = make_classification(300, 8, n_informative=5, n_classes=classes, random_state=0)
    return np.float32(x), y


def runs(model, x):
    for backend in ("reference", "cpu"):
        yield sard.Session(model.SerializeToString(), backend=backend).run(None, {"X": x})


def assert_classifies_alike(fitted, model, x):
    for labels, maps in runs(model, x):
        assert labels.tolist() == fitted.predict(x).tolist()
        got = [[row[label] for label in fitted.classes_] for row in maps]
        np.testing.assert_allclose(got, fitted.predict_proba(x), atol=1e-5)


CLASSIFIERS = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": lambda: ensemble.RandomForestClassifier(21, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
    "svc": lambda: svm.SVC(probability=True, random_state=0),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier(name, classes):
    x, y = table(classes)
    fitted = CLASSIFIERS[name]().fit(x[:200], np.array(["ant", "bee", "cow"])[y[:200]])
    assert_classifies_alike(fitted, to_onnx(fitted, x), x[200:])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 4])
def test_svc_without_probabilities(classes):
    x, y = table(classes)
    fitted = svm.SVC().fit(x[:200], y[:200])
    for labels, scores in runs(to_onnx(fitted, x, options={"zipmap": False}), x[200:]):
        assert labels.tolist() == fitted.predict(x[200:]).tolist()
        margins = scores[:, 0] if classes == 2 else scores
        np.testing.assert_allclose(margins, fitted.decision_function(x[200:]), atol=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(),
        svm.SVR(),
        ensemble.RandomForestRegressor(10, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_regressor(estimator):
    x, y = table(3)
    estimator.fit(x[:200], y[:200] + x[:200, 0])
    for (got,) in runs(to_onnx(estimator, x), x[200:]):
        np.testing.assert_allclose(got[:, 0], estimator.predict(x[200:]), atol=1e-5)


def test_one_hot_strings():
    x = np.random.default_rng(0).choice(["red", "green", "blå"], (40, 2)).astype(object)
    fitted = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    fitted.fit(x, np.int64(x[:, 0] == "red"))
    x[0, 1] = "unseen"
    model = to_onnx(fitted, initial_types=[("X", StringTensorType([None, 2]))])
    assert_classifies_alike(fitted, model, x)


def test_tf_idf():
    texts = [
        "The cat sat on the mat.",
        "Dogs chase the cat!",
        "Stocks fell; bonds rose.",
        "Buy bonds, sell stocks",
    ]
    fitted = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    fitted.fit(texts, [0, 0, 1, 1])
    model = to_onnx(fitted, initial_types=[("X", StringTensorType([None]))])
    assert_classifies_alike(fitted, model, np.array([*texts, "the CAT, the bonds", ""], object))
