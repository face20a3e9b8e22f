"""Stream a small language model's answer to a question.

    python examples/generate_text.py "Why is the sky blue?" [MODEL]

Needs `pip install ".[generation]"`. MODEL is a folder or a name on the hub.
"""

import sys

from sard.generation import LanguageModel


def main(question: str, source: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    for text in LanguageModel(source).generate(question, max_tokens=256):
        print(text, end="", flush=True)
    print()


if __name__ == "__main__":
    main(*sys.argv[1:] or ["Why is the sky blue?"])
