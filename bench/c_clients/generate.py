"""Generates text with onnxruntime-genai.

    python generate.py FOLDER THREADS TOKENS

It reads JSON, which may have session config "entries", and "tokens" to follow in place of its own
choices. It prints JSON: the text, its tokens, a sample of the scores of those that it followed, and
which files named libonnxruntime.so the process has loaded.
"""

import ctypes
import json
import os
import re
import sys
from importlib.metadata import distribution
from pathlib import Path

if "ORT_LIB_PATH" in os.environ:
    # Its library reads the variable as it loads, as in a C program. Its package would overwrite it.
    package = distribution("onnxruntime-genai")
    ctypes.CDLL(str(package.locate_file("onnxruntime_genai/libonnxruntime-genai.so")))

import onnxruntime_genai as genai

QUESTION = "What is the capital of France?"


def main() -> None:
    folder, threads, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    request = json.load(sys.stdin)
    config = genai.Config(folder)
    options = {"session_options": {"intra_op_num_threads": threads, **request.get("entries", {})}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)
    messages = json.dumps([{"role": "user", "content": QUESTION}])
    prompt = tokenizer.encode(tokenizer.apply_chat_template(messages, add_generation_prompt=True))
    search = genai.GeneratorParams(model)
    length = len(prompt) + count
    search.set_search_options(do_sample=False, min_length=length, max_length=length)
    generator = genai.Generator(model, search)
    generator.append_tokens(prompt)
    scores = []
    for token in request.get("tokens", []):
        scores.append(generator.get_logits().ravel()[::50].tolist())
        generator.append_tokens([token])
    while not scores and not generator.is_done():
        generator.generate_next_token()
    tokens = generator.get_sequence(0)[len(prompt) :].tolist()
    loaded = re.findall(r"/.*/libonnxruntime\.so.*", Path("/proc/self/maps").read_text())
    answer = {"text": tokenizer.decode(tokens), "tokens": tokens, "scores": scores}
    print(json.dumps(answer | {"libraries": sorted(set(loaded))}))


if __name__ == "__main__":
    main()
