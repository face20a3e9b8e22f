"""com.microsoft's MoE and QMoE, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import sard
from support.contrib_case import DOMAIN, assert_contrib, contrib_model, floats, run_onnxruntime
from support.op_case import assert_close, make_feeds, make_model, run_op, run_oracle

EXPERTS, HIDDEN, INNER = 5, 32, 48
X, SCORES = floats(2, 6, HIDDEN), floats(12, EXPERTS)
SWIGLU = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def float_inputs(outputs):
    first = [floats(EXPERTS, outputs, HIDDEN) / 5, floats(EXPERTS, outputs)]
    return [X, SCORES, *first, floats(EXPERTS, HIDDEN, INNER) / 5, floats(EXPERTS, HIDDEN)]


def pack(codes, bits):
    count = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % count)])
    return sum(codes[..., i::count] << bits * i for i in range(count)).astype("u1")


def coded_inputs(bits, block, has_zeros=False):
    rng = np.random.default_rng(bits)
    inputs, zeros = [X, SCORES], []
    for outputs, depth in [(2 * INNER, HIDDEN), (HIDDEN, INNER)]:
        shape = (EXPERTS, outputs, depth // block) if block else (EXPERTS, outputs)
        codes = pack(rng.integers(0, 2**bits, (EXPERTS, outputs, depth)), bits)
        inputs += [codes, floats(*shape) / 2 ** (bits + 1), floats(EXPERTS, outputs)]
        zeros.append(pack(rng.integers(0, 2**bits, shape), bits) if has_zeros else None)
    return [*inputs, None, None, None, *zeros]


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
def test_plain_activations(activation, normalize):
    attrs = {"k": 3, "activation_type": activation, "normalize_routing_weights": normalize}
    assert_contrib("MoE", float_inputs(INNER), attrs, opsets=[23])


@pytest.mark.parametrize("attrs", [{}, CLAMPED, {"k": EXPERTS}])
def test_swiglu(attrs):
    assert_contrib("MoE", float_inputs(2 * INNER), SWIGLU | attrs)


def test_flat_tokens_with_no_biases_and_tied_scores():
    _, _, first, _, second, _ = float_inputs(INNER)
    assert_contrib("MoE", [X[0], np.round(SCORES[:6] / 2), first, None, second], {"k": 2})


def test_gates_that_come_first():
    inputs = float_inputs(2 * INNER)
    want = run_onnxruntime("MoE", inputs, SWIGLU)
    inputs[2:4] = [np.concatenate([x[:, ::2], x[:, 1::2]], 1) for x in inputs[2:4]]
    assert_contrib("MoE", inputs, SWIGLU | {"swiglu_fusion": 2}, oracle=want)


@pytest.mark.parametrize("activation", ["geglu", "relu2"])
def test_activations_that_onnxruntime_has_only_on_gpus(activation):
    inputs = float_inputs(2 * INNER if activation == "geglu" else INNER)
    w1, b1, w2, b2 = (x[SCORES.argmax(1)].astype("f8") for x in inputs[2:])
    z = np.einsum("tnh,th->tn", w1, X.reshape(12, -1)) + b1
    if activation == "geglu":
        gate = z[:, ::2]
        z = gate / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) * z[:, 1::2]
    else:
        z = np.maximum(z, 0) ** 2
    want = (np.einsum("thn,tn->th", w2, z) + b2).reshape(X.shape).astype("f4")
    attrs = {"activation_type": activation, "swiglu_fusion": 1, "normalize_routing_weights": 1}
    assert_contrib("MoE", inputs, attrs, oracle=[want])


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("block", [None, 16])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_quantized(bits, block, has_zeros):
    attrs = SWIGLU | CLAMPED | {"expert_weight_bits": bits, "block_size": block}
    assert_contrib("QMoE", coded_inputs(bits, block, has_zeros), attrs, opsets=[17])


@pytest.mark.parametrize("normalize", [0, 1])
def test_other_weights_mix_than_choose(normalize):
    mixing = np.abs(floats(2, 12, EXPERTS)[0])
    mixing[3] = 0
    attrs = SWIGLU | {"normalize_routing_weights": normalize}
    assert_contrib("QMoE", [*coded_inputs(4, None), None, mixing], attrs, opsets=[23])


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("tokens", [1, 40])
@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("MoE", float_inputs(2 * INNER), {}),
        ("QMoE", coded_inputs(4, 16, has_zeros=True), {"block_size": 16}),
        ("QMoE", coded_inputs(8, None), {"expert_weight_bits": 8}),
    ],
)
def test_the_tuned_kernel_keeps_the_weights_packed(op_type, inputs, attrs, tokens, dtype):
    inputs = [floats(tokens, HIDDEN), floats(tokens, EXPERTS), *inputs[2:]]
    inputs = [x.astype(dtype) if x is not None and x.dtype == "f4" else x for x in inputs]
    model = contrib_model(op_type, inputs, SWIGLU | attrs, constants=range(2, len(inputs)))
    content, feeds = model.SerializeToString(), make_feeds(model, inputs)
    session = sard.Session(content)
    assert_close(
        session.run(None, feeds), sard.Session(content, backend="reference").run(None, feeds)
    )
    assert [step.kernel for step in session.profile(feeds) if step.op_type == op_type] == [
        "packed experts"
    ]


def test_an_expert_that_no_token_chose_is_not_read():
    inputs = float_inputs(INNER)
    inputs[1] = SCORES - np.float32([99, 0, 0, 0, 0])
    want = run_onnxruntime("MoE", inputs, {"k": 2})
    inputs[2][0] = np.nan
    assert_contrib("MoE", inputs, {"k": 2}, oracle=want)


def test_onnxruntime_runs_the_rewrite():
    inputs = coded_inputs(4, 16, has_zeros=True)
    model = make_model("QMoE", 1, inputs, SWIGLU | {"block_size": 16}, 1, DOMAIN)
    feeds = make_feeds(model, inputs)
    rewritten = sard.load(model.SerializeToString())
    rewritten.convert(21, standard=True)
    got = run_oracle(onnx.load_from_string(rewritten.to_bytes()), feeds)
    assert_close(got, run_oracle(model, feeds))


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("MoE", float_inputs(INNER), {"k": 6}, "only 5 experts"),
        ("MoE", float_inputs(INNER), SWIGLU, r"the shape \[5, 96\]"),
        ("MoE", [X[0], *float_inputs(INNER)[1:]], {}, r"the shape \[6, 5\]"),
        ("MoE", float_inputs(INNER), {"use_sparse_mixer": 1}, "uses use_sparse_mixer"),
        ("MoE", [*float_inputs(INNER), float_inputs(INNER)[2]], {}, "uses fc3_experts_weights"),
        ("QMoE", coded_inputs(4, 16), SWIGLU, r"the shape \[5, 96, 1\]"),
        ("QMoE", coded_inputs(4, None), SWIGLU | {"quant_type": "fp4"}, "quant_type"),
        (
            "QMoE",
            coded_inputs(4, None),
            SWIGLU | {"weights_prepacked": 1},
            "uses weights_prepacked",
        ),
        ("QMoE", coded_inputs(4, None), SWIGLU | {"expert_weight_bits": 3}, "bits is 3"),
    ],
)
def test_refusals(op_type, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op_type, 1, inputs, attrs, 1, DOMAIN)
