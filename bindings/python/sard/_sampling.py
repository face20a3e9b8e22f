"""Choosing the next token by its score."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from ._errors import InputError, RunError, short_repr

Scores: TypeAlias = npt.NDArray[np.float32]


def check_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or value < 0:
        raise InputError(f"`{name}` is {short_repr(value)}. Give a whole number, 0 or more.")


def _check(name: str, value: object, fits: Callable[[float], bool], remedy: str) -> None:
    if not isinstance(value, Real) or not fits(float(value)):
        raise InputError(f"`{name}` is {short_repr(value)}. Give a number, {remedy}.")


class Sampler:
    """It applies the settings in transformers' order: penalty, temperature, top-k, top-p."""

    def __init__(
        self,
        temperature: float,
        top_k: int,
        top_p: float,
        repetition_penalty: float,
        seed: int | None,
    ) -> None:
        _check("temperature", temperature, lambda x: 0 <= x < math.inf, "0 or more")
        _check("top_p", top_p, lambda x: 0 < x <= 1, "above 0, and at most 1")
        _check("repetition_penalty", repetition_penalty, lambda x: 0 < x < math.inf, "above 0")
        check_count("top_k", top_k)
        check_count("seed", 0 if seed is None else seed)
        if temperature == 0 and (top_k > 1 or top_p < 1):
            raise InputError(
                "`top_k` and `top_p` narrow a random choice, but `temperature` is 0, which always "
                "takes the likeliest token. Give a temperature, such as 0.7."
            )
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._penalty = repetition_penalty
        self._random = np.random.default_rng(seed)

    def choose(self, given: Scores, earlier: Sequence[int]) -> int:
        if not np.isfinite(best := given.max()):
            raise RunError(
                f"the model gives a score of {best} after {len(earlier)} tokens. Export it again, "
                "in float32 if it overflows in float16."
            )
        scores = given.astype(np.float64)
        if self._penalty != 1:
            seen = [token for token in set(earlier) if token < scores.size]
            scores[seen] *= np.where(scores[seen] < 0, self._penalty, 1 / self._penalty)
        if self._temperature == 0:
            return int(scores.argmax())
        tokens = np.arange(scores.size)
        if 0 < self._top_k < scores.size:
            tokens = np.flatnonzero(scores >= np.partition(scores, -self._top_k)[-self._top_k])
        with np.errstate(over="ignore"):
            weights = np.exp((scores[tokens] - scores.max()) / self._temperature)
        if self._top_p < 1:
            # Tokens under this weight cannot add up to the share that is cut, so need no sorting.
            total = weights.sum()
            order = np.flatnonzero(weights >= (1 - self._top_p) * total / weights.size)
            order = order[np.argsort(-weights[order], kind="stable")]
            order = order[: np.searchsorted(weights[order].cumsum(), self._top_p * total) + 1]
            tokens, weights = tokens[order], weights[order]
        return int(self._random.choice(tokens, p=weights / weights.sum()))
