"""Checks sard.generation against transformers, onnxruntime-genai and ONNX Runtime.

    python generation.py text FOLDER...   Greedy text of fp32 exports of SmolLM2 is transformers'.
    python generation.py families         Small seeded models from the builder give genai's scores.
    python generation.py memory FOLDER    Memory is flat over conversations, and not above genai's.
    python generation.py rounding FOLDER  How far accuracy_level 4 moves the scores. A report only.

The last two take the builder's int4 folder. All need torch, transformers and onnxruntime-genai.
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
THREADS = 2
PROMPTS = [
    "Tell me a long story about a lighthouse.",
    "Explain in detail how a bicycle's gears work.",
    "Write a Python class for a queue, with comments and an example.",
    "Give me a full recipe for crème brûlée, step by step.",
    "List ten things to see in Japan, and say why each is worth it.",
]
SIZES = {
    "vocab_size": 1024,  # The builder takes any layer of this width for the last one.
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "initializer_range": 0.1,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
LONG_ROPE = {"type": "longrope", "short_factor": [1.0] * 16, "long_factor": [4.0] * 16}
# transformers' name for each, and what differs from SIZES. The windows are shorter than the prompt.
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "Qwen2": ("qwen2", {}),
    "Qwen3": ("qwen3", {"head_dim": 64, "tie_word_embeddings": True}),
    "Gemma": ("gemma", {"head_dim": 64}),
    "Gemma 2": ("gemma2", {"head_dim": 64, "sliding_window": 8, "attn_logit_softcapping": 5.0}),
    "Gemma 3": ("gemma3_text", {"head_dim": 64, "sliding_window": 8, "num_hidden_layers": 6}),
    "Phi-2": ("phi", {"num_key_value_heads": 4}),
    "Phi-3": ("phi3", {"max_position_embeddings": 4096}),
    "Phi-3, LongRoPE": ("phi3", {"rope_scaling": LONG_ROPE}),
}
Append = Callable[[list[int]], Any]  # New tokens in, and the last one's scores out.


def open_sard(folder: Path) -> Callable[[], Append]:
    from sard.generation import LanguageModel

    model = LanguageModel(folder, threads=THREADS)
    return lambda: model.context().append


def open_genai(folder: Path, longest: int = 512) -> Callable[[], Append]:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    options = {"session_options": {"intra_op_num_threads": THREADS}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=longest)

    def append(generator: Any, tokens: list[int]) -> Any:
        generator.append_tokens(tokens)
        return generator.get_logits()[0, -1]

    return lambda: functools.partial(append, genai.Generator(model, parameters))


def distance(got: Any, want: Any) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def text(folders: list[Path]) -> bool:
    import transformers

    from sard.generation import LanguageModel

    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
    peer = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype="float32")
    wanted = []
    for prompt in PROMPTS:
        chat = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        tokens = peer.generate(**inputs, max_new_tokens=100, do_sample=False)[0]
        wanted.append(tokens[inputs["input_ids"].shape[1] :])
    print("Tokens in transformers' answers:", *map(len, wanted))
    passed = True
    for folder in folders:
        model = LanguageModel(folder, threads=THREADS)
        same = [
            "".join(model.generate(prompt, max_tokens=100))
            == tokenizer.decode(tokens, skip_special_tokens=True)
            for prompt, tokens in zip(PROMPTS, wanted, strict=True)
        ]
        print(f"{folder}: {sum(same)} of {len(same)} texts are the same")
        passed &= all(same)
    return passed


def build_family(name: str, precision: str, folder: Path) -> Path:
    import torch
    import transformers
    from onnxruntime_genai.models import builder

    source, built = folder / name, folder / f"{name} {precision}"
    if not source.exists():
        kind, settings = FAMILIES[name]
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **(SIZES | settings))
        model = transformers.AutoModelForCausalLM.from_config(config)
        for weights in model.parameters():
            if weights.ndim == 1:  # Biases and scales start as 0 or 1, which would hide faults.
                weights.data += 0.2 * torch.randn_like(weights)
        model.save_pretrained(source)
        transformers.AutoTokenizer.from_pretrained(REPOSITORY).save_pretrained(source)
    if not (built / "tokenizer.json").exists():
        arguments = (None, str(source), str(built), precision, "cpu", str(folder / "cache"))
        options = builder.parse_extra_options(*arguments, ["hf_token=false"])
        read = options["hf_details"]["hf_config"]
        if local := read.rope_parameters.get("sliding_attention"):
            # The builder reads Gemma 3's two rotary bases as transformers 4 gave them.
            read.rope_local_base_freq = local["rope_theta"]
            read.rope_parameters = read.rope_parameters["full_attention"]
        builder.create_model(*arguments, **options)
    return built


def families(folders: list[Path]) -> bool:
    """With 4 bits, the engines round activations in their own ways."""
    tolerances, rows = {"fp32": 1e-4, "int4": 0.1}, []
    pieces = [list(range(10, 40)), [7], [8], list(range(50, 55)), [9]]
    with tempfile.TemporaryDirectory() as temporary:
        for name, precision in itertools.product(FAMILIES, tolerances):
            built = build_family(name, precision, folders[0] if folders else Path(temporary))
            ours, theirs = open_sard(built)(), open_genai(built)()
            rows.append((name, precision, max(distance(ours(x), theirs(x)) for x in pieces)))
    for name, precision, error in rows:
        print(f"{name:18}{precision}  {error:.1e}")
    return all(error < tolerances[precision] for _, precision, error in rows)


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def converse(opener: Callable[[Path], Callable[[], Append]], folder: Path) -> list[float]:
    """The resident memory at the end of each conversation, and then its peak."""
    start, rng, sizes = opener(folder), np.random.default_rng(0), []
    for _ in range(20):
        append = start()
        for _ in range(2):
            scores = append(rng.integers(100, 40000, rng.integers(10, 40)).tolist())
            for _ in range(8):
                scores = append([3 + int(scores[3:].argmax())])  # The first three would end it.
        sizes.append(megabytes("VmRSS"))
        del append
    return [*sizes, megabytes("VmHWM")]


def memory(folders: list[Path]) -> bool:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        ours, theirs = (pool.apply(converse, (x, folders[0])) for x in (open_sard, open_genai))
    for name, sizes in (("sard", ours), ("genai", theirs)):
        print(f"{name:6} MB after 1, 5, 10 and 20:", *(f"{sizes[i]:.0f}" for i in (0, 4, 9, 19)))
        print(f"{name:6} peak: {sizes[-1]:.0f}")
    is_flat = max(ours[10:20]) <= 1.02 * max(ours[:10])
    return is_flat and max(ours[:20]) <= max(theirs[:20]) and ours[-1] <= theirs[-1]


def rounding(folders: list[Path]) -> bool:
    import onnxruntime

    import sard
    from sard.generation import LanguageModel

    tokens = LanguageModel(folders[0]).encode
    # Each prompt, cut at several places, so that the scores are those of all kinds of position.
    prompts = [tokens(x, chat=False)[:end] for x in PROMPTS for end in range(4, 10)]
    prompts += [tokens(x) for x in PROMPTS]
    config = json.loads((folders[0] / "genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, config["num_key_value_heads"], 0, config["head_size"]), np.float32)

    def scores(session: Any) -> list[Any]:
        past = {x.name: empty for x in session.get_inputs() if x.name.startswith("past")}
        feeds = [{"input_ids": [x], "attention_mask": [[1] * len(x)], **past} for x in prompts]
        return [session.run(["logits"], x)[0][0, -1] for x in feeds]

    model = sard.load(folders[0] / "model.onnx")
    for node in model.graph.nodes:
        if "accuracy_level" in node:
            del node["accuracy_level"]
    with tempfile.TemporaryDirectory() as temporary:
        model.save(Path(temporary, "floats.onnx"))
        exact = scores(sard.InferenceSession(Path(temporary, "floats.onnx")))
    for name, engine in (("sard", sard), ("ONNX Runtime", onnxruntime)):
        got = scores(engine.InferenceSession(str(folders[0] / "model.onnx")))
        errors = list(map(distance, got, exact))
        same = sum(a.argmax() == b.argmax() for a, b in zip(got, exact, strict=True))
        print(
            f"{name:13} median {np.median(errors):.2%}, mean {np.mean(errors):.2%}, largest "
            f"{max(errors):.2%}; the same likeliest token for {same} of {len(prompts)} prompts"
        )
    return True


def main() -> int:
    checks = {check.__name__: check for check in (text, families, memory, rounding)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("folders", type=Path, nargs="*", help="for families, where to keep them")
    arguments = parser.parse_args()
    if arguments.check != "families" and not arguments.folders:
        parser.error(f"{arguments.check} needs a folder")
    return int(not checks[arguments.check](arguments.folders))


if __name__ == "__main__":
    sys.exit(main())
