"""ONNX Runtime does not check the shape of an input that is declared as a scalar.

Exporters' sample rates and speeds are often fed as [1], and that axis may show in the outputs. So
the model is compiled once more, for the ranks that were fed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._errors import FileError, ShapeError
from .._session import Session
from .._types import ValueType


class LooseScalars:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.names = [value.name for value in session.inputs if value.type.shape == ()]
        self._variants: dict[tuple[tuple[str, int], ...], Session | None] = {}

    def session_for(self, feeds: dict[str, Any]) -> Session:
        """If the model cannot take those ranks, this turns single numbers in `feeds` to scalars."""
        shaped = {
            name: value
            for name in self.names
            if isinstance(value := feeds.get(name), np.ndarray) and value.ndim
        }
        if not shaped:
            return self._session
        ranks = tuple((name, value.ndim) for name, value in shaped.items())
        if ranks not in self._variants:
            self._variants[ranks] = self._compile(dict(ranks))
        if variant := self._variants[ranks]:
            return variant
        feeds.update((name, x.reshape(())) for name, x in shaped.items() if x.size == 1)
        return self._session

    def _compile(self, ranks: dict[str, int]) -> Session | None:
        try:
            model, options = self._session._recipe()
            for value in model.graph.inputs:
                if value.name in ranks:
                    value.type = ValueType(value.type.element_type, [None] * ranks[value.name])
            return Session(model, **options)
        except ShapeError:
            return None
        except FileError as error:
            raise FileError(f"{list(ranks)} must be fed as scalars now, as {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return LooseScalars, (self._session,)
