"""Stream a small language model's answer to a question.

    python examples/generate_text.py "Why is the sky blue?"

Needs torch, transformers and onnxscript. The first run downloads the model and exports it, which
takes a few minutes and 800 MB.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, TextStreamer

import sard

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Step(torch.nn.Module):
    """Takes new tokens and the cache, and gives the next token's scores and the longer cache."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(tokens, past_key_values=cache, logits_to_keep=1).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


def model_path() -> Path:
    path: Path = cached_assets_path("sard", *REPOSITORY.split("/")) / "model.onnx"
    if not path.exists():
        step = Step().eval()
        config = step.model.config
        parts = range(2 * config.num_hidden_layers)
        past = [torch.zeros(1, config.num_key_value_heads, 5, config.head_dim) for _ in parts]
        torch.onnx.export(
            step,
            (torch.zeros(1, 3, dtype=torch.int64), past),
            path,
            input_names=["tokens", *(f"past.{i}" for i in parts)],
            output_names=["logits", *(f"present.{i}" for i in parts)],
            dynamic_shapes=({1: "new"}, [{2: "old"} for _ in parts]),
            verbose=False,
        )
    return path


def generate(path: Path, prompt: list[int], limit: int) -> Iterator[int]:
    """The likeliest token, again and again. The session keeps the cache, which grows in place."""
    model = sard.load(path)
    caches = [value.name for value in model.graph.inputs if value.name.startswith("past")]
    session = sard.Session(model, state={name: name.replace("past", "present") for name in caches})
    tokens = prompt
    for _ in range(limit):
        (logits,) = session.run(None, {"tokens": np.array([tokens], np.int64)})
        tokens = [int(logits.argmax())]
        yield tokens[0]


def main(question: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    streamer = TextStreamer(tokenizer)
    for token in generate(model_path(), prompt, limit=256):
        if token == tokenizer.eos_token_id:
            break
        streamer.put(np.array([token]))
    streamer.end()


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "Why is the sky blue?")
