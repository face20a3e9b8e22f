"""Programs that use ONNX Runtime through its best-known libraries. None of them knows of sard.

    python bench/application_programs.py NAME FOLDER RESULT REPEATS

applications.py runs them. Each loads its library and returns a task, which gives named answers.
"""

import pickle
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Answers = dict[str, Any]
Task = Callable[[], Answers]

SENTENCES = ["The train leaves at noon.", "It rained all week in the hills.", "What a lovely day!"]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# What optimum exports, once, for the programs that need it.
EXPORTS = {
    "classifier": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "text-classification",
    ),
    "gpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "t5": ("google-t5/t5-small", "text2text-generation-with-past"),
    "whisper": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
}


def download(repository: str, name: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


def rapidocr(_folder: Path) -> Task:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (640, 200), "white")
    font = ImageFont.load_default(32)
    ImageDraw.Draw(page).text((20, 20), "\n".join(SENTENCES), "black", font, spacing=24)
    reader = RapidOCR()

    def task() -> Answers:
        found = reader(np.array(page))
        return {"text": found.txts, "boxes": found.boxes, "scores": np.array(found.scores)}

    return task


def magika(_folder: Path) -> Task:
    from magika import Magika

    root = Path(__file__).parent.parent
    names = "README.md", "CMakeLists.txt", "pyproject.toml", "docs/report.png", "docs/speed.svg"
    judge = Magika()

    def task() -> Answers:
        found = judge.identify_paths([root / name for name in names])
        labels = [str(x.output.label) for x in found]
        return {"labels": labels, "scores": np.array([x.score for x in found])}

    return task


def piper_tts(_folder: Path) -> Task:
    from piper import PiperVoice, SynthesisConfig

    path, settings = (download("rhasspy/piper-voices", x) for x in (VOICE, f"{VOICE}.json"))
    voice = PiperVoice.load(path, settings)
    # The engines draw different random numbers.
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def task() -> Answers:
        parts = voice.synthesize(" ".join(SENTENCES[:2]), quiet)
        return {"sound": np.concatenate([part.audio_float_array for part in parts])}

    return task


def silero_vad(folder: Path) -> Task:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    speech, model = torch.from_numpy(np.load(folder / "speech.npy")), load_silero_vad(onnx=True)
    return lambda: {
        "spans": get_speech_timestamps(speech, model),
        "chances": model.audio_forward(speech, 16000).numpy(),
    }


def fastembed(_folder: Path) -> Task:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    for file in ("config", "tokenizer", "tokenizer_config", "special_tokens_map"):
        download(name, f"{file}.json")
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384)
    files = Path(download(name, "onnx/model.onnx")).parent.parent
    model = TextEmbedding(name, specific_model_path=str(files))
    texts = [" ".join(SENTENCES[: 1 + i % 3] * (1 + i % 5)) for i in range(32)]
    return lambda: {"vectors": np.array(list(model.embed(texts, batch_size=16)))}


def onnx_asr(folder: Path) -> Task:
    import onnx_asr

    model, speech = (
        onnx_asr.load_model("whisper", folder / "whisper"),
        np.load(folder / "speech.npy"),
    )
    # At half the rate, so that its resampler runs too.
    return lambda: {"text": model.recognize(speech[::2].copy(), sample_rate=8000)}


def kokoro_onnx(folder: Path) -> Task:
    from kokoro_onnx import Kokoro

    # The voices are not on the hub beside the model, so the style is a random one.
    style = np.random.default_rng(0).normal(0, 0.1, (510, 1, 256)).astype(np.float32)
    np.savez(folder / "voices.npz", plain=style, nudged=np.nextafter(style, np.float32(np.inf)))
    path = download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    model = Kokoro(path, str(folder / "voices.npz"))
    return lambda: {x: model.create(SENTENCES[0], x, trim=False)[0] for x in ("plain", "nudged")}


def optimum(kind: str, folder: Path, **options: Any) -> tuple[Any, Any]:
    import optimum.onnxruntime
    from transformers import AutoTokenizer

    model = getattr(optimum.onnxruntime, f"ORTModelFor{kind}").from_pretrained(folder, **options)
    return AutoTokenizer.from_pretrained(folder), model


def optimum_classification(folder: Path) -> Task:
    tokenizer, model = optimum("SequenceClassification", folder / "classifier")

    def task() -> Answers:
        inputs, answers = tokenizer(SENTENCES, padding=True, return_tensors="pt"), {}
        for model.use_io_binding in (False, True):
            answers[f"logits, binding {model.use_io_binding}"] = model(**inputs).logits.numpy()
        return answers

    return task


def generating(kind: str, folder: Path, prompt: str) -> Task:
    tokenizer, model = optimum(kind, folder)
    options = {"max_new_tokens": 16, "output_logits": True, "return_dict_in_generate": True}

    def task() -> Answers:
        inputs, answers = tokenizer(prompt, return_tensors="pt"), {}
        for model.use_io_binding, beams in ((False, 1), (True, 2)):
            made = model.generate(**inputs, **options, num_beams=beams)
            answers[f"text, {beams} beams"] = tokenizer.decode(made.sequences[0])
            answers[f"logits, {beams} beams"] = np.array([x.numpy() for x in made.logits])
        return answers

    return task


def optimum_causal(folder: Path) -> Task:
    return generating("CausalLM", folder / "gpt2", SENTENCES[1])


def optimum_seq2seq(folder: Path) -> Task:
    return generating("Seq2SeqLM", folder / "t5", f"translate English to German: {SENTENCES[1]}")


# For each, what its folder must hold.
PROGRAMS: dict[str, tuple[Callable[[Path], Task], list[str]]] = {
    "rapidocr": (rapidocr, []),
    "magika": (magika, []),
    "silero-vad": (silero_vad, ["speech.npy"]),
    "piper-tts": (piper_tts, []),
    "fastembed": (fastembed, []),
    "onnx-asr": (onnx_asr, ["speech.npy", "whisper"]),
    "kokoro-onnx": (kokoro_onnx, []),
    "optimum-classification": (optimum_classification, ["classifier"]),
    "optimum-causal": (optimum_causal, ["gpt2"]),
    "optimum-seq2seq": (optimum_seq2seq, ["t5"]),
}


def prepare(name: str, folder: Path) -> None:
    """Makes one of the things that a folder must hold, whole or not at all."""
    partial = folder / f"partial-{name}"
    if name in EXPORTS:
        from optimum.exporters.onnx import main_export

        repository, task = EXPORTS[name]
        main_export(repository, partial, task, do_validation=False)
    else:
        sound, step = np.pad(piper_tts(folder)()["sound"], 11025), 22050 / 16000
        resampled = np.interp(np.arange(0, sound.size, step), np.arange(sound.size), sound)
        np.save(partial, resampled.astype(np.float32))
    partial.rename(folder / name)


def main(name: str, folder: Path, result: Path, repeats: int) -> None:
    task = PROGRAMS[name][0](folder)
    answers, answered_at = task(), time.monotonic()
    seconds = timeit.repeat(task, number=1, repeat=repeats)
    engine = sys.modules["onnxruntime"].InferenceSession.__module__.partition(".")[0]
    result.write_bytes(pickle.dumps((engine, answers, answered_at, seconds)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
