"""Generates text with a language model. It needs `pip install sard[generation]`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import TypedDict, Unpack

from ._chat_template import ChatTemplate, Messages
from ._decoder import Decoder
from ._errors import InputError, LimitError, short_repr
from ._model import PathLike
from ._model_folder import ModelFolder
from ._sampling import Sampler, Scores, check_count
from ._vocabulary import Vocabulary

__all__ = ["Context", "LanguageModel"]


class GenerationOptions(TypedDict, total=False):
    max_tokens: int | None
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    seed: int | None
    chat: bool


class LanguageModel:
    """The weights, the tokenizer and the chat template. Any number of threads may share one.

    `source` is a folder, an ONNX file in one, or a name on Hugging Face's hub. `file` chooses among
    several ONNX files, as in "onnx/model_q4.onnx". `threads=0` means one for each core.
    """

    def __init__(self, source: PathLike, *, file: str | None = None, threads: int = 0) -> None:
        folder = ModelFolder(source, file)
        self._vocabulary = Vocabulary(folder)
        self._template = ChatTemplate(folder, self._vocabulary.special_tokens)
        self._decoder = Decoder(folder, threads)
        config = folder.config()
        names = ("context_length", "max_position_embeddings", "n_positions", "max_seq_len")
        self._context_length = next((int(config[x]) for x in names if config.get(x)), None)

    @property
    def context_length(self) -> int | None:
        """The most tokens in a context, if the model's files tell."""
        return self._context_length

    def encode(self, prompt: str | Messages, *, chat: bool = True) -> list[int]:
        """The tokens with which `generate` starts.

        A string is a user's message if the model has a chat template and `chat` is true. Otherwise
        it is a text to continue.
        """
        if self._is_plain(prompt, chat):
            return self._vocabulary.encode(str(prompt), add_special_tokens=True)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return self._vocabulary.encode(self._template.render(messages), add_special_tokens=False)

    def decode(self, tokens: Iterable[int]) -> str:
        """Their text, without the special tokens."""
        return self._vocabulary.decode(_token_list(tokens))

    def context(self) -> Context:
        """An empty context, with a cache of its own."""
        return Context(self)

    def generate(
        self, prompt: str | Messages, **options: Unpack[GenerationOptions]
    ) -> Iterator[str]:
        """`Context.generate` in a new context."""
        return self.context().generate(prompt, **options)

    def _is_plain(self, prompt: str | Messages, chat: bool) -> bool:
        return isinstance(prompt, str) and not (chat and self._template)


def _token_list(tokens: Iterable[int]) -> list[int]:
    try:
        numbers = [operator.index(token) for token in tokens]
    except TypeError:
        numbers = [-1]
    if not all(0 <= number < 2**31 for number in numbers):
        raise InputError(
            f"the tokens are {short_repr(tokens)}. Give a list of whole numbers, 0 or more, such "
            "as `encode` returns."
        )
    return numbers


class Context:
    """A sequence of tokens, and the model's caches for them. One thread may use it at a time.

    It stays usable after an error or Ctrl-C, which leave the tokens as they were before that step.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._decoder = model._decoder.clone()
        self._tokens: list[int] = []
        self._changes = 0

    @property
    def tokens(self) -> list[int]:
        return list(self._tokens)

    def append(self, tokens: Iterable[int]) -> Scores:
        """Adds tokens, and returns the score of each token of the vocabulary as the next one."""
        new = _token_list(tokens)
        if not new:
            raise InputError("there are no tokens to go on from. Give a prompt of one or more.")
        everything = self._tokens + new
        self._check_room(len(everything))
        self._changes += 1
        scores = self._decoder.scores_after(everything, len(self._tokens))
        self._tokens = everything
        return scores

    def rewind(self, length: int) -> None:
        """Keeps the first `length` tokens."""
        check_count("length", length)
        if length > len(self._tokens):
            raise InputError(
                f"the context has {len(self._tokens)} token(s), so it cannot keep {length}. Give 0 "
                f"to {len(self._tokens)}."
            )
        self._changes += 1
        del self._tokens[length:]

    def generate(
        self,
        prompt: str | Messages,
        *,
        max_tokens: int | None = None,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        repetition_penalty: float = 1.0,
        seed: int | None = None,
        chat: bool = True,
    ) -> Iterator[str]:
        """The answer, piece by piece, until a stop token or `max_tokens`.

        The prompt replaces the context's tokens, and only those that differ are computed. So give
        the whole conversation in each turn. A temperature of 0 always takes the likeliest token.
        """
        sampler = Sampler(temperature, top_k, top_p, repetition_penalty, seed)
        check_count("max_tokens", 0 if max_tokens is None else max_tokens)
        tokens = self._model.encode(prompt, chat=chat)
        self._check_room(len(tokens))
        answer = itertools.islice(self._answer(tokens, sampler), max_tokens)
        after = tokens if self._model._is_plain(prompt, chat) else []
        return self._model._vocabulary.stream(answer, after)

    def _answer(self, prompt: list[int], sampler: Sampler) -> Iterator[int]:
        # The last token is run in any case, for its scores.
        pairs = zip(self._tokens, prompt[:-1], strict=False)
        self.rewind(sum(itertools.takewhile(bool, itertools.starmap(operator.eq, pairs))))
        new = prompt[len(self._tokens) :]
        while True:
            token = sampler.choose(self.append(new), self._tokens)
            if token in self._model._vocabulary.stop_tokens:
                return
            new, changes = [token], self._changes
            yield token
            if changes != self._changes:
                raise InputError(
                    "the context was changed in the middle of this answer. Give each answer that "
                    "is under way a context of its own."
                )

    def _check_room(self, count: int) -> None:
        limit = self._model.context_length
        if limit is not None and count > limit:
            raise LimitError(
                f"the text has reached {count:,} tokens, but the model's context holds {limit:,}. "
                "Shorten the prompt, drop earlier messages, or end the answer with `max_tokens`."
            )
