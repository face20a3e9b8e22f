"""Draws a random valid graph from a seed, with inputs of several sizes and kinds."""

from typing import NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from random_graphs import formulas, layers
from random_graphs.draft import Draft, State, Value, make_model, typed

# For each kind of input, the sizes that each axis may have. Those with a name change between runs.
INPUTS = [
    [("n", 1, 2), (1, 3, 8), ("h", 1, 2, 5, 7), ("w", 1, 3, 6, 9)],
    [("n", 1), (16, 16, 32), ("h", 8, 9, 11), ("w", 8, 12)],
    [("n", 1, 2), (1, 4, 16), ("w", 1, 4, 17, 41)],
    [("n", 1), (32,), ("w", 5, 130, 141)],
    [("n", 1, 3), ("s", 1, 5, 13), (8, 16, 33)],
    [("n", 1, 2, 7), (2, 16, 41, 64)],
    [("n", 1, 2, 7), (2, 16, 41, 64)],
    [("n", 1, 3), (300, 1025, 5000)],
]
ORDINARY = ("normal", "integers")
HARD = ("not finite", "outliers", "offset", "constant", "zeros")


def draw_data(rng, shape, kind):
    x = rng.standard_normal(shape)
    some = tuple(rng.integers(size, size=2) for size in shape)
    if kind == "integers":
        x = np.round(3 * x)
    elif kind == "not finite":
        x[some] = rng.choice([np.nan, np.inf, -np.inf], 2)
    elif kind == "outliers":
        x[some] *= 10.0 ** rng.choice([3, 4, 6, 8, 12, 25])
    elif kind == "offset":
        offset = rng.choice([1000, 1.7e9])
        x = offset + x * (1 + offset * 1e-6)
    elif kind == "constant":
        x[...] = rng.choice([1, 0.1, 200.7, -3])
    elif kind == "zeros":
        x *= rng.random(shape) < rng.choice([0, 0.02, 0.5])  # Half of these are -0.
    return x.astype(np.float32)


class Run(NamedTuple):
    kind: str
    feeds: dict


class Case:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        g = self.draft = Draft(self.rng)
        self.choices = {}
        self.inputs = [self.draw_input(name) for name in ("x", "z")[: g.pick(1, 1, 2)]]
        g.values += self.inputs
        ends = []
        for _ in range(g.pick(1, 1, 2)):
            start = g.pick(*g.values)
            pieces = formulas.FORMULAS + layers.LAYERS * g.pick(0, 1, 1, 2)
            ends.append(layers.extend(g, start, pieces, g.pick(1, 2, 3, 4)))
        ends += [y for y in g.values[len(self.inputs) :] if g.chance(0.15)]
        self.outputs = {y.name: len(y.shape) for y in ends}
        self.model = self.make_model()
        self.runs = [self.draw_run(g.pick(*kinds)) for kinds in (ORDINARY, HARD, HARD)]

    def draw_input(self, name):
        g, shape = self.draft, []
        for sizes in g.pick(*INPUTS):
            if not isinstance(sizes[0], str):
                shape.append(g.pick(*sizes))
            elif g.chance(0.2):
                shape.append(g.pick(*sizes[1:]))
            else:
                shape.append(f"{name}_{sizes[0]}")
                self.choices[shape[-1]] = sizes[1:]
        return Value(name, tuple(shape))

    def make_model(self):
        g = self.draft
        # Exporters often give one name to sizes that differ.
        naming = g.pick(lambda size: size, lambda size: size[2:], lambda _: "any", lambda _: None)
        inputs = [
            typed(x.name, np.float32, [naming(s) if isinstance(s, str) else s for s in x.shape])
            for x in self.inputs
        ]
        return make_model(
            helper.make_graph(
                g.nodes,
                "random",
                [*inputs, typed("flag", bool, [])],
                [typed(name, np.float32, [None] * rank) for name, rank in self.outputs.items()],
                [numpy_helper.from_array(array, name) for name, array in g.constants.items()],
            )
        )

    def draw_run(self, kind):
        sizes = {name: self.draft.pick(*choices) for name, choices in self.choices.items()}
        feeds = {
            x.name: draw_data(self.rng, [sizes.get(size, size) for size in x.shape], kind)
            for x in self.inputs
        }
        return Run(kind, feeds | {"flag": np.array(self.draft.chance(0.5))})

    def as_written(self, feeds, slack=0.0):
        """Every value with its radius, from running each node alone."""
        known = self.draft.constants | feeds
        state = State({name: (array, np.zeros(array.shape)) for name, array in known.items()})
        state.slack = slack
        with np.errstate(all="ignore"):
            for step in self.draft.steps:
                step(state)
        return state
