"""A graph under construction, beside the steps that work out what it may give."""

import contextlib
import functools
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

import sard
from random_graphs import bounds

OPSET = 21


class Value(NamedTuple):
    name: str
    shape: tuple  # A string stands for a size that changes from run to run.


def make_model(graph):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def typed(name, dtype, dims=None):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, dims)


@functools.lru_cache(512)
def lone_node(op_type, attributes, dtypes):
    inputs = [typed(f"x{i}", dtype) for i, dtype in enumerate(dtypes)]
    node = helper.make_node(op_type, [x.name for x in inputs], ["y"], **dict(attributes))
    model = make_model(helper.make_graph([node], "lone", inputs, [onnx.ValueInfoProto(name="y")]))
    return sard.Session(model.SerializeToString(), backend="reference", threads=1)


def run_alone(op_type, attributes, *arrays):
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    dtypes = tuple(array.dtype for array in feeds.values())
    return lone_node(op_type, attributes, dtypes).run(None, feeds)[0]


class State(dict):
    """Each value's pair, by name. `slack` widens every radius that is not 0, for another engine."""

    slack = 0.0


class Draft:
    def __init__(self, rng):
        self.rng = rng
        self.nodes, self.steps, self.values = [], [], []
        self.constants = {}
        self.names = 0
        self.depth = 0
        self.has_halves = False

    def fresh(self, prefix="v"):
        self.names += 1
        return f"{prefix}{self.names}"

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def constant(self, array, dtype=np.float32):
        name = self.fresh("c")
        self.constants[name] = np.asarray(array, dtype)
        return Value(name, self.constants[name].shape)

    def ints(self, *numbers):
        return self.constant(numbers, np.int64)

    def weights(self, *shape, scale=1.0):
        return self.constant(self.rng.standard_normal(shape) * scale)

    def add(self, op_type, inputs, rule, shape=None, **attributes):
        """Adds a node. A number among its inputs becomes a float constant."""
        inputs = [x if isinstance(x, Value) else self.constant(x) for x in inputs]
        y = Value(self.fresh(), tuple(inputs[0].shape if shape is None else shape))
        self.nodes.append(
            helper.make_node(op_type, [x.name for x in inputs], [y.name], **attributes)
        )
        fields = tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in attributes.items())
        run = functools.partial(run_alone, op_type, fields)

        def step(state):
            pairs = [state[x.name] for x in inputs]
            result = run(*(value for value, _ in pairs))
            radius = rule(run, pairs, result)
            if state.slack and result.dtype.kind == "f":
                slack = state.slack * (1 + bounds.size(result).max(initial=0))
                radius = bounds.either_zero(result, radius + (radius > bounds.UNDERFLOW) * slack)
            state[y.name] = result, np.asarray(radius)

        self.steps.append(step)
        return y

    def loosen(self, x, relative, floor=0.0):
        """For the end of a formula that may be computed in another way."""

        def step(state):
            value, radius = state[x.name]
            size = bounds.size(value)
            more = np.where(size > bounds.OVERFLOW, np.inf, relative * bounds.EPSILON * size)
            state[x.name] = value, radius + more + floor + bounds.UNDERFLOW

        self.steps.append(step)
        return x

    def one_node_for(self, formula, op_type, inputs, **attributes):
        """Adds a node, and judges it by the formula that `formula()` spells out."""
        first = len(self.nodes)
        y = formula()
        self.nodes[first:] = [
            helper.make_node(op_type, [x.name for x in inputs], [y.name], **attributes)
        ]
        return y

    @contextlib.contextmanager
    def subgraph(self):
        """Yields the lists that take the nodes and steps of a branch or a body."""
        outer = self.nodes, self.steps, self.values
        self.nodes, self.steps, self.values = [], [], list(self.values)
        self.depth += 1
        yield self.nodes, self.steps
        self.depth -= 1
        self.nodes, self.steps, self.values = outer
