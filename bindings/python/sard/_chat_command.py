"""The sard-chat command, which the native `sard chat` hands over to."""

from __future__ import annotations

import argparse
import contextlib
import io
import re
import signal
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ._commands import lacks_extra, with_flags
from ._errors import Error, LimitError

if TYPE_CHECKING:
    from .generation import Context, GenerationOptions

_EXAMPLES = """\
In a conversation, Ctrl-C stops an answer, /undo takes back the last turn, /reset starts afresh, and
Ctrl-D ends it.

Example:
  sard chat smollm2
  sard chat smollm2 "Why is the sky blue?" --temperature 0.7 --seed 1
  sard chat onnx-community/Qwen2.5-0.5B-Instruct --file onnx/model_q4.onnx"""

_INTERRUPTED = 128 + signal.SIGINT
# Controls but for tab and newline, and the marks that reorder the text around them.
_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sard chat",
        usage="%(prog)s MODEL [QUESTION] [OPTIONS]",
        description="Holds a conversation with a language model, or answers one question.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a folder, an ONNX file in one, or a name on the hub")
    add("question", metavar="QUESTION", nargs="?", help="answers this, and ends")
    add("--file", metavar="NAME", help="which ONNX file of MODEL to use (model.onnx)")
    add("--system", metavar="TEXT", help="an instruction that starts the conversation")
    add("--max-tokens", metavar="N", type=int, help="the longest answer (until the model stops)")
    add("--temperature", metavar="T", type=float, default=0.0, help="(0: the likeliest token)")
    add("--top-k", metavar="N", type=int, default=0, help="draws among the N likeliest (all)")
    add("--top-p", metavar="P", type=float, default=1.0, help="or those that add up to P (1)")
    add("--repetition-penalty", metavar="R", type=float, default=1.0, help="(1: none)")
    add("--seed", metavar="N", type=int, help="makes the draws repeatable")
    add("--threads", metavar="N", type=int, default=0, help="(one for each core)")
    return parser


def _as_text(text: str) -> str:
    """So that a model cannot send commands to the terminal."""
    return _NOT_TEXT.sub(lambda found: ascii(found[0])[1:-1], text)


def _complain(error: Error) -> None:
    print(_as_text(f"{type(error).__name__}: {with_flags(str(error), {})}"), file=sys.stderr)


def _show(pieces: Iterable[str], shown: list[str]) -> None:
    try:
        for piece in pieces:
            shown.append(piece)
            print(_as_text(piece), end="", flush=True)
    finally:
        print(flush=True)


def _lines() -> Iterator[str]:
    on_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if on_terminal:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  (It gives input() editing and history.)
    with contextlib.suppress(EOFError):
        while True:
            if line := input("> " if on_terminal else "").strip():
                yield line


def _converse(context: Context, opening: list[dict[str, str]], options: GenerationOptions) -> int:
    turns: list[dict[str, str]] = []
    status = 0
    for line in _lines():
        if line in ("/undo", "/reset"):
            turns = turns[:-2] if line == "/undo" else []
            continue
        question = {"role": "user", "content": line}
        answer: list[str] = []
        try:
            _show(context.generate([*opening, *turns, question], **options), answer)
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
        except LimitError as error:
            _complain(error)
            print("That turn is dropped. /undo and /reset make room.", file=sys.stderr)
            status = 1
            continue
        turns += [question, {"role": "assistant", "content": "".join(answer)}]
    return status


def _chat(arguments: argparse.Namespace) -> int:
    from .generation import GenerationOptions, LanguageModel

    options = GenerationOptions(
        max_tokens=arguments.max_tokens,
        temperature=arguments.temperature,
        top_k=arguments.top_k,
        top_p=arguments.top_p,
        repetition_penalty=arguments.repetition_penalty,
        seed=arguments.seed,
    )
    model = LanguageModel(arguments.model, file=arguments.file, threads=arguments.threads)
    opening = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
    if arguments.question is None:
        # This runs nothing, but finds a wrong option or a missing template before the user types.
        model.generate([*opening, {"role": "user", "content": "Hello"}], **options)
        return _converse(model.context(), opening, options)
    messages = [*opening, {"role": "user", "content": arguments.question}]
    _show(model.generate(messages if opening else arguments.question, **options), [])
    return 0


def main() -> int:
    arguments = _parser().parse_intermixed_args()
    if lacks_extra("generation", ["huggingface_hub", "jinja2", "tokenizers"]):
        return 1
    if isinstance(sys.stdout, io.TextIOWrapper) and isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
        sys.stdin.reconfigure(errors="surrogateescape")  # The tokenizer's refusal is clearer.
    try:
        return _chat(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
        return 1
    except Error as error:
        _complain(error)
        return 1
