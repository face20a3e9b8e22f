"""Fourier transforms, windows and mel filters."""

import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, assert_close, make_model, run_op

f32, i64 = np.float32, np.int64


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "want"),
    [
        ("DFT", [f32([[0], [1], [0], [0]])], {}, [[1, 0], [0, -1], [-1, 0], [0, 1]]),
        ("DFT", [np.zeros((0, 1), f32), i64(2)], {}, [[0, 0], [0, 0]]),
        ("DFT", [f32([[3, 9], [1, 9]])], {"inverse": 1, "onesided": 1}, [[2], [1]]),
        (
            "STFT",
            [f32([[1, 2, 4]]), i64(1), None, i64(2)],
            {},
            [[[[3, 0], [-1, 0]], [[6, 0], [-2, 0]]]],
        ),
        ("HannWindow", [i64(4)], {}, [0, 0.5, 1, 0.5]),
        ("HammingWindow", [i64(1)], {"periodic": 0}, [1]),
        ("BlackmanWindow", [i64(0)], {}, []),
    ],
)
def test_corner_case(op, inputs, attrs, want):
    assert_close(run_op(op, 20, inputs, attrs), [f32(want)])


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [np.ones((4, 3), f32)], "last axis"),
        ("DFT", [np.ones((4, 1), f32), i64(0)], "dft_length is 0"),
        ("DFT", [np.ones((4, 1), f32), None, i64(-1)], "earlier axis"),
        ("STFT", [np.ones((1, 4, 1), f32), i64(0)], "frame_step is 0"),
        ("STFT", [np.ones((1, 4, 1), f32), i64(1), None, i64(5)], "shorter than one frame"),
        ("HannWindow", [i64(-1)], "size is -1"),
        (
            "MelWeightMatrix",
            [i64(4), i64(16), i64(8000), f32(0), f32(8000)],
            "half the sample rate",
        ),
    ],
)
def test_refusal(op, inputs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 20, inputs)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 15, 64, 400, 1009])
def test_dft_agrees(length):
    rng = np.random.default_rng(length)
    for inverse, onesided, parts in [(0, 0, 1), (0, 0, 2), (0, 1, 1), (1, 0, 2), (1, 1, 2)]:
        axis = int(rng.integers(2))
        x = rng.normal(size=(2, max(length + rng.integers(-2, 3), 1), parts)).swapaxes(1, axis)
        attrs = {"inverse": inverse, "onesided": onesided}
        assert_agrees("DFT", 20, [x, i64(length), i64(axis - 3)], attrs, oracle="reference")


def test_stft_and_mel_agree():
    rng = np.random.default_rng(0)
    for onesided, parts in [(1, 1), (0, 1), (0, 2)]:
        signal, window = rng.normal(size=(2, 50, parts)), rng.random(rng.integers(3, 20))
        inputs = [signal, i64(rng.integers(1, 9)), window]
        assert_agrees("STFT", 17, inputs, {"onesided": onesided}, oracle="reference")
        mel = [i64(rng.integers(1, 40)), i64(400), i64(16000), f32(rng.uniform(0, 99)), f32(8000)]
        assert_agrees("MelWeightMatrix", 17, mel)


@pytest.mark.parametrize(("backend", "bound"), [("reference", 1e-15), ("cpu", 1e-10)])
@pytest.mark.parametrize("length", [16, 20])
def test_negative_real_bins_have_the_phase_pi(length, backend, bound):
    """An exported atan2 asks whether the imaginary part is above 0."""
    signal = -np.tile(np.float32([3, 1]), length // 2).reshape(1, -1, 1)
    model = make_model("STFT", 17, [signal, i64(1), None, i64(length)], constants=(1, 3))
    session = sard.Session(model.SerializeToString(), backend=backend)
    (spectrum,) = session.run(None, {"x0": signal})
    real, imaginary = spectrum[0, 0, [0, -1]].T
    assert real.tolist() == [-2 * length, -length]
    assert np.all((imaginary > 0) & (imaginary < bound))
