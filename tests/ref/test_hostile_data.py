"""Indices and sizes that come from data. Whatever they are, a run gives an answer or an error."""

import re

import numpy as np
import pytest

import sard
from support.onnx_cases import FOLDERS, read_case

LIMITS = sard.Limits(max_memory=4 << 20)
INTEGERS = [0, -1, -1000, 1000, 2**31, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0, -1, 1e-30, 1e30, np.inf, np.nan]
# Their floats are positions or sizes.
POSITIONS = re.compile("resize|upsample|gridsample|roi|deform|range|onehot|melweight|nonmax|loop")
CASES = [f for f in FOLDERS if f.parent.name == "node" and "expanded" not in f.name]


def hostile(array, floats_too):
    if not isinstance(array, np.ndarray) or array.size == 0:
        return
    if array.dtype in (np.int32, np.int64):
        limits = np.iinfo(array.dtype)
        values = {max(min(value, limits.max), limits.min) for value in INTEGERS}
    else:
        values = FLOATS if floats_too and array.dtype == np.float32 else []
    for value in values:
        last = array.copy()
        last.flat[-1] = value
        yield last
        if array.size > 1:
            yield np.full_like(array, value)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_standard_cases_with_extreme_numbers(backend):
    refused = 0
    for folder in CASES:
        feeds, _ = read_case(folder)
        floats_too = POSITIONS.search(folder.name)
        changes = [{name: x} for name in feeds for x in hostile(feeds[name], floats_too)]
        if not changes or "gradient" in folder.name:
            continue
        print(folder.name, flush=True)  # In case it crashes.
        session = sard.Session(folder / "model.onnx", backend=backend, threads=1, limits=LIMITS)
        want = session.run(None, feeds)
        for change in changes:
            try:
                session.run(None, feeds | change, sard.CancelToken(0.1))
            except sard.Error:
                refused += 1
        if "training_dropout" not in folder.name:
            np.testing.assert_equal(session.run(None, feeds), want, folder.name)
    assert refused > 1000


def run(graph, backend, **feeds):
    text = '<ir_version: 10, opset_import: ["": 21]>' + graph
    return sard.Session(text.encode(), backend=backend, limits=LIMITS).run(None, feeds)[0]


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_window_far_larger_than_its_image(backend):
    size = 2**31 - 1
    window = f"kernel_shape = [{size}, {size}], pads = [{size - 1}, {size - 1}, 0, 0]"
    graph = f"g (float[1, 16, 1, 1] x) => (y) {{ y = MaxPool<{window}>(x) }}"
    x = np.arange(16, dtype="f").reshape(1, 16, 1, 1)
    assert run(graph, backend, x=x).tolist() == x.tolist()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_padding_an_axis_that_was_cropped_to_nothing(backend, mode):
    graph = f'g (float[2, 2] x, int64[4] pads) => (y) {{ y = Pad<mode = "{mode}">(x, pads) }}'
    with pytest.raises(sard.Error):
        run(graph, backend, x=np.ones((2, 2), "f"), pads=[-2, 1, 3, 0])
