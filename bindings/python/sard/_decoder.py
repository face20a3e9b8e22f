"""The graph of a language model, whatever its exporter calls the inputs."""

from __future__ import annotations

import contextlib
import copy
import re
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from ._errors import UnsupportedError, short_repr
from ._graph import Node, StoredTensor, ValueInfo
from ._model import Model, load
from ._model_folder import ModelFolder
from ._sampling import Scores
from ._session import Session

_BRANCH = "use_cache_branch"
# Each input's elements, from the new tokens and the count of earlier ones.
_FEEDS: dict[str, Callable[[list[int], int], Any]] = {
    "input_ids": lambda tokens, past: tokens,
    "attention_mask": lambda tokens, past: np.ones(past + len(tokens), bool),
    "position_ids": lambda tokens, past: np.arange(past, past + len(tokens)),
    "cache_position": lambda tokens, past: np.arange(past, past + len(tokens)),
    "logits_to_keep": lambda tokens, past: 1,
    "num_logits_to_keep": lambda tokens, past: 1,
    _BRANCH: lambda tokens, past: past > 0,
}


def _caches(model: Model) -> dict[str, str]:
    outputs = {value.name for value in model.graph.outputs}
    return {
        value.name: present
        for value in model.graph.inputs
        for past in ("^past", "^past_key_values")
        if value.name.startswith("past")
        and (present := re.sub(past, "present", value.name)) in outputs
    }


def _rotary_switch(model: Model, config: Mapping[str, Any]) -> int | None:
    """The length past which LongRoPE turns every position by other angles, the earlier ones too."""
    for node in model.graph.nodes:
        if node.op_type == "If" and "cos_cache" in node.outputs:  # The builder's.
            test = next(x for x in model.graph.nodes if node.inputs[0] in x.outputs)
            if test.op_type == "Greater" and (limit := model.infer()[test.inputs[1]].constant):
                return int(limit.numpy().item())
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    return (
        {**config, **rope}.get("original_max_position_embeddings")
        if "long_factor" in rope
        else None
    )


def _keep_last_scores(model: Model) -> None:
    """The engine then computes the scores of no other position."""
    index, last = StoredTensor(np.int64(-1), "sard/last_position"), "sard/last_scores"
    model.graph.initializers.append(index)
    model.graph.nodes.append(Node("Gather", ["logits", index.name], [last], {"axis": 1}))
    model.graph.outputs = [ValueInfo(last)]


class Decoder:
    """A session that keeps the model's caches, and gives the scores of the last position."""

    def __init__(self, folder: ModelFolder, threads: int) -> None:
        model = load(folder.model)
        graph, state = model.graph, _caches(model)
        given = {*state, *(x.name for x in graph.initializers)}
        self._inputs = {x.name: x.type for x in graph.inputs if x.name not in given}
        logits = next((x.type for x in graph.outputs if x.name == "logits"), None)
        unknown = [name for name in self._inputs if name not in _FEEDS]
        if unknown or "input_ids" not in self._inputs:
            cause = f"it needs the inputs {short_repr(unknown or list(self._inputs))}"
        elif logits is None or len(logits.dims or [0] * 3) != 3:
            cause = "it has no output 'logits' of [batch, positions, vocabulary]"
        else:
            cause = ""
        if cause:
            raise UnsupportedError(
                f"{str(folder.model)!r} is not a model that continues a text by itself: {cause}. "
                "Give a decoder-only model, exported for text generation."
            )
        self._has_caches = bool(state)
        # A merged decoder's second branch was traced with one token, and may have no causal mask.
        self._extends_singly = _BRANCH in self._inputs
        self._switches_after = _rotary_switch(model, folder.config())
        _keep_last_scores(model)
        batch = (self._inputs["input_ids"].shape or [1])[0]
        dims = {batch: 1} if isinstance(batch, str) else None
        self._session = Session(model, threads=threads, state=state, dims=dims)
        self._held = 0  # The caches start with this many good positions.
        self._is_exact = True  # Whether they surely have no others.

    def clone(self) -> Self:
        """One with the same weights, and empty caches."""
        other = copy.copy(self)
        other._session, other._held, other._is_exact = self._session.clone(), 0, True
        return other

    def scores_after(self, tokens: list[int], unchanged: int) -> Scores:
        """The first `unchanged` tokens, which are not all, are those of the call before."""
        switch = self._switches_after
        if switch is not None and (self._held > switch) != (len(tokens) > switch):
            unchanged = 0
        self._keep(min(unchanged, self._held))
        while True:
            end = self._held + 1 if self._held and self._extends_singly else len(tokens)
            self._is_exact = False  # Ctrl-C may come just before the run ends, or just after.
            scores = self._run(tokens[self._held : end], self._held)
            self._held = end if self._has_caches else 0
            self._is_exact = True
            if end == len(tokens):
                return scores

    def _keep(self, length: int) -> None:
        if self._is_exact and length == self._held:
            return
        self._is_exact, self._held = False, 0
        # Recurrent layers and sliding windows cannot go back, so their tokens are run again.
        with contextlib.suppress(UnsupportedError):
            if length > 0:
                self._session.truncate_state(length)
                self._held = length
        if self._held == 0:
            self._session.reset_state()

    def _run(self, tokens: list[int], past: int) -> Scores:
        feeds = {}
        for name, declared in self._inputs.items():
            elements = np.asarray(_FEEDS[name](tokens, past), declared.dtype)
            dims = (1, 1) if declared.shape is None else declared.shape
            # Some models take positions once for each of three rotary sections.
            leading = [size if isinstance(size, int) else 1 for size in dims[:-1]]
            if any(size != 1 for size in leading):
                elements = np.tile(elements, (*leading, 1))
            feeds[name] = elements.reshape(*leading, -1) if dims else elements
        return np.asarray(self._session.run(None, feeds)[0][0], np.float32)
