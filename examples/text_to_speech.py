"""Speak a text into a WAV file, with a Piper voice.

    python examples/text_to_speech.py "The train to the coast leaves at noon." speech.wav

Needs huggingface_hub, and piper-tts for the phonemes. The first run downloads the voice, which
takes 64 MB.
"""

import json
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from huggingface_hub import hf_hub_download
from piper.phoneme_ids import phonemes_to_ids
from piper.phonemize_espeak import EspeakPhonemizer

import sard

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

Sound = npt.NDArray[np.float32]


def model_path() -> str:
    return hf_hub_download(REPOSITORY, VOICE)


def load_settings() -> Any:
    return json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())


def sentence_inputs(settings: Any, text: str) -> list[dict[str, npt.NDArray[Any]]]:
    """The model's inputs for each sentence."""
    scales = [settings["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    sentences = EspeakPhonemizer().phonemize(settings["espeak"]["voice"], text)
    return [
        {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        for ids in (phonemes_to_ids(phonemes, settings["phoneme_id_map"]) for phonemes in sentences)
    ]


def speak(session: sard.Session, settings: Any, text: str) -> Sound:
    pause = np.zeros(settings["audio"]["sample_rate"] // 5, np.float32)
    parts = [pause]
    for inputs in sentence_inputs(settings, text):
        parts += [session.run(None, inputs)[0].ravel(), pause]
    return np.concatenate(parts)


def main(text: str, path: str) -> None:
    settings = load_settings()
    sound = speak(sard.Session(model_path()), settings, text)
    with wave.open(path, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(settings["audio"]["sample_rate"])
        file.writeframes((sound.clip(-1, 1) * 32767).astype(np.int16).tobytes())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
