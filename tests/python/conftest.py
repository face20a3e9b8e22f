import numpy as np
import pytest

import sard


@pytest.fixture
def mlp():
    """y = relu(x @ w), where w doubles the first two of x's three columns."""
    g = sard.GraphBuilder("mlp", 21)
    x = g.input("x", "float", ["batch", 3])
    w = g.constant(2 * np.eye(3, 2, dtype=np.float32), "w")
    g.add_node("MatMul", [x, w], outputs=["h"], name="product")
    g.add_node("Relu", ["h"], outputs=["y"], name="relu")
    g.output("y")
    return g.build()
