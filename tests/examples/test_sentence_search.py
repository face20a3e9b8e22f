import runpy

import numpy as np
import onnxruntime
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from sard_command import ROOT

import sard


def test_one_session_matches_onnx_runtime_at_several_sizes():
    example = runpy.run_path(ROOT / "examples" / "sentence_search.py")
    try:
        path, tokenizer = example["model_path"](), example["load_tokenizer"]()
    except LocalEntryNotFoundError:
        pytest.skip("the model is not cached, and Hugging Face cannot be reached")
    ours, theirs = sard.Session(path), onnxruntime.InferenceSession(path)
    sentences = example["SENTENCES"]
    question = ["How do I keep bread fresh?"]
    vectors = []
    for batch in (sentences[:4], question, sentences[4:]):
        inputs = example["tokenize"](tokenizer, batch)
        (got,), (expected,) = ours.run(None, inputs), theirs.run(None, inputs)
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)
        vectors.append(example["pool"](got, inputs["attention_mask"]))
    assert "loaf" in sentences[np.argmax(vectors[0] @ vectors[1][0])]
