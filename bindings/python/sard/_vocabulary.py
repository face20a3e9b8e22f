"""From text to a model's tokens, and back."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import tokenizers

from ._errors import FileError, InputError, short_repr
from ._model_folder import ModelFolder


def _load(text: str) -> Any:
    """With no padding and no truncation, which some files have left over from training."""
    tokenizer: Any = tokenizers.Tokenizer.from_str(text)
    if hasattr(tokenizer, "compile"):  # From 1.0. optimum still needs an earlier version.
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Vocabulary:
    def __init__(self, folder: ModelFolder) -> None:
        text = folder.text("tokenizer.json")
        if text is None:
            raise FileError(
                f"there is no tokenizer.json beside {str(folder.model)!r}. Copy it there from the "
                "model that was exported."
            )
        try:
            self._tokenizer = _load(text)
        except Exception as error:  # Before 1.0, it raises nothing narrower.
            raise folder.damaged("tokenizer.json", error) from None
        named = folder.settings("special_tokens_map.json") | folder.settings(
            "tokenizer_config.json"
        )
        self.special_tokens: dict[str, str] = {
            role: token["content"] if isinstance(token, dict) else token
            for role, token in named.items()
            if role.endswith("_token") and isinstance(token, str | dict)
        }
        self.stop_tokens: set[int] = set()
        for settings in (folder.config(), folder.settings("generation_config.json")):
            self._add_stops(settings.get("eos_token_id"))
        if "eos_token" in self.special_tokens:
            self._add_stops(self._tokenizer.token_to_id(self.special_tokens["eos_token"]))

    def _add_stops(self, tokens: int | list[int] | None) -> None:
        self.stop_tokens.update([tokens] if isinstance(tokens, int) else tokens or [])

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeError as error:
            raise InputError(f"{short_repr(text)} is not Unicode: {error}. Use UTF-8.") from None
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def stream(self, tokens: Iterable[int], after: list[int]) -> Iterator[str]:
        """The text of tokens that continue those in `after`, in pieces of whole characters."""
        if hasattr(self._tokenizer, "decode_stream"):
            step = self._tokenizer.decode_stream(after, skip_special_tokens=True).step
        else:
            earlier: Any = tokenizers.decoders.DecodeStream
            step = functools.partial(earlier(after, skip_special_tokens=True).step, self._tokenizer)
        return (text for text in map(step, tokens) if text)
