import runpy

import numpy as np
import onnxruntime
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from sard_command import ROOT

import sard

SENTENCE = "The train to the coast leaves at noon."


def load_example(name, download):
    example = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    try:
        return example, example[download]()
    except LocalEntryNotFoundError:
        pytest.skip("the model is not cached, and Hugging Face cannot be reached")


def assert_matches_onnx_runtime(path, inputs):
    (got,) = sard.Session(path).run(None, inputs)
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-3 * np.abs(expected).max())
    return got


def test_the_voice_matches_onnx_runtime_without_its_noise():
    example, path = load_example("text_to_speech", "model_path")
    first, second = example["sentence_inputs"](example["load_settings"](), "Hello. Good day.")
    assert first["input"].size < second["input"].size
    sound = assert_matches_onnx_runtime(path, {**second, "scales": np.float32([0, 1, 0])})
    assert sound.size > 5000 and np.abs(sound).max() > 0.05


@pytest.mark.pytorch
def test_resnet_knows_a_cat_and_a_coffee():
    from PIL import Image
    from skimage import data

    example, path = load_example("photo_classification", "model_path")
    cat, coffee = Image.fromarray(data.chelsea()), Image.fromarray(data.coffee())
    batch = np.concatenate([example["prepare"](cat), example["prepare"](coffee)])
    assert_matches_onnx_runtime(path, {"image": batch})
    session = sard.Session(path)
    assert "cat" in example["classify"](session, cat)[0][1]
    assert "espresso" in example["classify"](session, coffee)[0][1]


@pytest.mark.pytorch
def test_whisper_writes_down_what_piper_says(tmp_path):
    speaker, _ = load_example("text_to_speech", "model_path")
    listener, (encoder, decoder) = load_example("speech_to_text", "model_paths")
    speaker["main"](SENTENCE, str(tmp_path / "speech.wav"))
    transcriber = listener["Transcriber"]()
    assert transcriber.transcribe(tmp_path / "speech.wav") == SENTENCE
    tone = np.sin(np.arange(16000) / 10)
    heard = assert_matches_onnx_runtime(encoder, {"features": transcriber.features(tone)})
    assert_matches_onnx_runtime(decoder, {"tokens": np.array([[50258, 50259]]), "heard": heard})
