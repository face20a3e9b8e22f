"""Find the sentence that is closest in meaning to a question.

    python examples/sentence_search.py "How do I keep bread fresh?"

Needs huggingface_hub and tokenizers. The first run downloads the model, which takes 90 MB.
"""

import sys
from typing import Any

import numpy as np
import numpy.typing as npt
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sard

Vectors = npt.NDArray[np.float32]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
BATCH = 4
SENTENCES = [
    "The train to the coast leaves at noon.",
    "Wrap the loaf in a cloth and it will stay soft for days.",
    "Cats sleep a lot.",
    "A compiler turns source code into instructions that a processor can carry out.",
    "It rained all week.",
    "The bank raised its interest rate again.",
]


def model_path() -> str:
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


def load_tokenizer() -> Any:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    # Version 1 needs this step, and transformers still installs an older one.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def tokenize(tokenizer: Any, sentences: list[str]) -> dict[str, npt.NDArray[np.int64]]:
    """The model's inputs, padded to the longest sentence."""
    encodings = tokenizer.encode_batch(sentences)
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    length = mask.sum(axis=1).max()
    ids, mask = ids[:, :length], mask[:, :length]
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def pool(tokens: Vectors, mask: npt.NDArray[np.int64]) -> Vectors:
    """A unit vector for each sentence: the direction of the mean of its tokens' vectors."""
    vectors: Vectors = tokens.sum(axis=1, where=mask[:, :, None] == 1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def embed(session: sard.Session, tokenizer: Any, sentences: list[str]) -> Vectors:
    """One session serves every batch size and length."""
    batches = []
    for first in range(0, len(sentences), BATCH):
        inputs = tokenize(tokenizer, sentences[first : first + BATCH])
        (tokens,) = session.run(["last_hidden_state"], inputs)
        batches.append(pool(tokens, inputs["attention_mask"]))
    return np.concatenate(batches)


def main(question: str) -> None:
    session, tokenizer = sard.Session(model_path()), load_tokenizer()
    scores = embed(session, tokenizer, SENTENCES) @ embed(session, tokenizer, [question])[0]
    for index in np.argsort(-scores):
        print(f"{scores[index]:6.3f}  {SENTENCES[index]}")


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "How do I keep bread fresh?")
