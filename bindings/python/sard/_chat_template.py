"""A model's own way of writing down a conversation. It is a stranger's code, so it is sandboxed."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from ._errors import InputError, short_repr
from ._model_folder import ModelFolder

Messages: TypeAlias = Sequence[Mapping[str, Any]]


class _GenerationTag(jinja2.ext.Extension):
    """Marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _environment() -> jinja2.Environment:
    """With the settings and the functions that templates expect of transformers."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.globals.update(raise_exception=_refuse, strftime_now=time.strftime)
    return environment


def _source(folder: ModelFolder) -> str | None:
    source = (
        folder.text("chat_template.jinja")
        or folder.settings("tokenizer_config.json").get("chat_template")
        or folder.settings("chat_template.json").get("chat_template")
    )
    if isinstance(source, list):
        return next((x["template"] for x in source if x["name"] == "default"), None)
    return source or None


class ChatTemplate:
    def __init__(self, folder: ModelFolder, special_tokens: Mapping[str, str]) -> None:
        self._model, self._special_tokens = str(folder.model), special_tokens
        source = _source(folder)
        try:
            self._template = _environment().from_string(source) if source else None
        except jinja2.TemplateSyntaxError as error:
            raise folder.damaged("the chat template", f"line {error.lineno}: {error}") from None

    def __bool__(self) -> bool:
        return self._template is not None

    def render(self, messages: Messages) -> str:
        """The conversation, up to where the assistant's next answer starts."""
        if self._template is None:
            raise InputError(
                f"{self._model!r} has no chat template, so it can only continue a text. Give one "
                "text, or use an instruction-tuned model."
            )
        if not (isinstance(messages, Sequence) and messages and all(map(_is_message, messages))):
            raise InputError(
                f"the prompt is {short_repr(messages)}. Give a string, or a list of messages such "
                "as {'role': 'user', 'content': 'Hello'}."
            )
        try:
            return self._template.render(
                self._special_tokens,
                messages=messages,
                add_generation_prompt=True,
                tools=None,
                documents=None,
            )
        except Exception as error:  # Its expressions can fail in any of Python's ways.
            raise InputError(
                f"the chat template of {self._model!r} does not take these messages: {error}. "
                f"Check their roles, which are {short_repr([x['role'] for x in messages])}."
            ) from None


def _is_message(item: object) -> bool:
    return (
        isinstance(item, Mapping) and "role" in item and bool({"content", "tool_calls"} & {*item})
    )
