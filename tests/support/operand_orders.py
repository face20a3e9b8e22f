"""One model in every order of its commutative nodes' operands."""

import itertools

import onnx

import sard

COMMUTING = {"Add", "Mul", "Max", "Min", "And", "Or"}


def every_order(model):
    proto = onnx.load_from_string(model.to_bytes())
    nodes = [n for n in proto.graph.node if n.op_type in COMMUTING and len(set(n.input)) == 2]
    orders = [itertools.permutations(node.input[:]) for node in nodes]
    for choice in itertools.product(*orders):
        for node, inputs in zip(nodes, choice, strict=True):
            node.input[:] = inputs
        yield sard.load(proto.SerializeToString())
