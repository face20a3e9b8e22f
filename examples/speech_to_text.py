"""Write down English speech, with Whisper tiny.

    python examples/speech_to_text.py speech.wav

Needs torch, transformers, onnxscript, soundfile and scipy. The first run downloads the weights,
which take 151 MB, and exports them with PyTorch to ~/.cache/sard-examples.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import soundfile
from scipy.signal import resample_poly
from transformers import WhisperProcessor

import sard

REPOSITORY = "openai/whisper-tiny"
FOLDER = Path.home() / ".cache" / "sard-examples" / "whisper-tiny"
RATE, WINDOW_SECONDS, MOST_TOKENS = 16000, 30, 448
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def export() -> None:
    """The encoder hears 30 seconds. The decoder scores the token that follows those so far."""
    import torch
    from transformers import WhisperForConditionalGeneration

    whisper = WhisperForConditionalGeneration.from_pretrained(REPOSITORY).eval()

    class Decoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.layers, self.head = whisper.model.decoder, whisper.proj_out

        def forward(self, tokens: torch.Tensor, heard: torch.Tensor) -> Any:
            states = self.layers(tokens, encoder_hidden_states=heard, use_cache=False)
            return self.head(states.last_hidden_state[:, -1])

    def save(name: str, part: Any, inputs: dict[str, Any], sizes: Any = None) -> None:
        program = torch.onnx.export(
            part, (*inputs.values(),), input_names=[*inputs], dynamic_shapes=sizes, verbose=False
        )
        sard.load(program.model_proto.SerializeToString()).save(FOLDER / f"{name}.onnx")

    FOLDER.mkdir(parents=True, exist_ok=True)
    save("encoder", whisper.model.encoder, {"features": torch.zeros(1, 80, 3000)})
    inputs = {"tokens": torch.ones(1, 4, dtype=torch.int64), "heard": torch.zeros(1, 1500, 384)}
    save("decoder", Decoder().eval(), inputs, [{1: "length"}, None])


def model_paths() -> tuple[Path, Path]:
    if not (FOLDER / "decoder.onnx").exists():
        export()
    return FOLDER / "encoder.onnx", FOLDER / "decoder.onnx"


class Transcriber:
    def __init__(self) -> None:
        self.encoder, self.decoder = map(sard.Session, model_paths())
        self.processor = WhisperProcessor.from_pretrained(REPOSITORY)

    def features(self, sound: npt.NDArray[Any]) -> Any:
        """The log-mel spectrogram of one window."""
        extract = self.processor.feature_extractor
        return extract(sound, sampling_rate=RATE, return_tensors="np").input_features

    def transcribe_window(self, sound: npt.NDArray[Any]) -> str:
        tokenizer = self.processor.tokenizer
        (heard,) = self.encoder.run(None, {"features": self.features(sound)})
        tokens, end = tokenizer.convert_tokens_to_ids(PROMPT), tokenizer.eos_token_id
        while tokens[-1] != end and len(tokens) < MOST_TOKENS:
            (scores,) = self.decoder.run(None, {"tokens": np.array([tokens]), "heard": heard})
            tokens.append(int(scores[0, : end + 1].argmax()))  # Tokens after the end are not text.
        return str(tokenizer.decode(tokens, skip_special_tokens=True))

    def transcribe(self, path: str | Path) -> str:
        channels, rate = soundfile.read(path, always_2d=True)
        sound = resample_poly(channels.mean(axis=1), RATE, rate)
        step = RATE * WINDOW_SECONDS
        windows = (sound[first : first + step] for first in range(0, len(sound), step))
        return "".join(map(self.transcribe_window, windows)).strip()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(Transcriber().transcribe(sys.argv[1]))
