"""A process that serves for long does not grow."""

import gc
import resource
from pathlib import Path

import numpy as np
import pytest
from sard_command import DIGITS

import sard

pytestmark = pytest.mark.packaging

MODEL = DIGITS / "digits.onnx"
BATCHES = [{"image": np.zeros((size, 1, 8, 8), np.float32)} for size in (1, 3, 2)]
# One of malloc's smallest blocks lost in each run would come to 3.2 MB.
ALLOWED_BYTES = 1 << 20


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def growth(action, times):
    for i in range(times // 10):
        action(i)
    before = resident_bytes()
    for i in range(times):
        action(i)
    return resident_bytes() - before


def test_runs(times=100_000):
    session = sard.Session(MODEL)
    assert growth(lambda i: session.run(None, BATCHES[i % 3]), times) < ALLOWED_BYTES


def test_loads(times=1_000):
    def load_and_run(i):
        source = (MODEL, MODEL.read_bytes(), sard.load(MODEL))[i % 3]
        sard.Session(source).run(None, BATCHES[0])

    assert growth(load_and_run, times) < ALLOWED_BYTES
