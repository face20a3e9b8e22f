"""A tiny seeded language model over bytes, in the folders that exporters write, and in NumPy."""

import json

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

import sard

SPECIAL = ["<s>", "</s>", "<turn>"]
START, END, TURN = 256, 257, 258
VOCABULARY, WIDTH, CONTEXT = 260, 16, 400  # The scores have a column that no token has.
TEMPLATE = """{{ bos_token }}
{%- for message in messages %}
    {% if message.role not in ("system", "user", "assistant") %}
        {{ raise_exception("Unknown role " + message.role) }}
    {% endif %}
{{ message.role[0] }}:{% generation %}{{ message.content }}{% endgeneration %}<turn>
{%- endfor %}
{% if add_generation_prompt %}a:{% endif %}"""

_rng = np.random.default_rng(0)
WEIGHTS = {
    name: (_rng.standard_normal(shape) * scale).astype(np.float16).astype(np.float32)
    for name, shape, scale in [
        ("words", (VOCABULARY, WIDTH), 1),
        ("places", (CONTEXT, WIDTH), 1),
        *((name, (WIDTH, WIDTH), 0.3) for name in ("wq", "wk", "wv")),
        ("head", (WIDTH, VOCABULARY), 0.5),
    ]
}
# The model never stops by itself.
WEIGHTS["bias"] = np.where(np.arange(VOCABULARY) < START, 0, -100).astype(np.float32)


def expected_scores(tokens, window=CONTEXT):
    w = {name: array.astype(np.float64) for name, array in WEIGHTS.items()}
    x = w["words"][tokens] + w["places"][: len(tokens)]
    q, k, v = ((x[-window:] @ w[name]).reshape(-1, 2, 8) for name in ("wq", "wk", "wv"))
    weights = np.exp(np.einsum("hd,khd->hk", q[-1], k) / 8**0.5)
    mixed = np.einsum("hk,khd->hd", weights / weights.sum(1, keepdims=True), v)
    return (x[-1] + mixed.ravel()) @ w["head"] + w["bias"]


def greedy(tokens, count):
    tokens = list(tokens)
    for _ in range(count):
        tokens.append(int(expected_scores(tokens).argmax()))
    return tokens[-count:]


PAST = ["past_key_values.0.key", "past_key_values.0.value"]
EMBED = """x0 = Gather(words, input_ids) x1 = Gather(places, position_ids) x = Add(x0, x1)
    q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)"""
HEAD = "y = Add(x, mixed) raw = MatMul(y, head) logits = Add(raw, bias)"
COUNT = """one = Constant<value_int = 1>() zero = Constant<value_int = 0>()
    ends = CumSum(attention_mask, one) all = Sub(ends, one) axis = Constant<value_ints = [1]>()
    total = Shape<start = 1>(attention_mask) new = Shape<start = 1>(input_ids) old = Sub(total, new)
    position_ids = Slice(all, old, total, axis)"""


def grouped(attributes=""):
    return f"""{COUNT} {EMBED} count = Cast<to = 6>(total) less = Sub(total, one)
        last = Cast<to = 6>(less)
        mixed, all_k, all_v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2
            {attributes}>(q, k, v, past_k, past_v, last, count) {HEAD}"""


def spelled(*, past=True, causal=True, out=""):
    heads = "".join(
        f"{x}1 = Reshape({x}, split) {x}2 = Transpose<perm = [0, 2, 1, 3]>({x}1)" for x in "qkv"
    )
    join = "all_{0} = Concat<axis = -2>(past_{0}, {0}2)" if past else "all_{0} = Identity({0}2)"
    mask = """one = Constant<value_int = 1>() ends = CumSum(attention_mask, one)
        last = Constant<value_ints = [1, 3]>() at = Unsqueeze(position_ids, last)
        before = Sub(ends, one) hidden = Greater(before, at) low = Constant<value_float = -1e4>()
        lowest = CastLike(low, s) masked = Where(hidden, lowest, s)"""
    text = f"""{EMBED} split = Constant<value_ints = [0, 0, 2, 8]>() {heads}
        {join.format("k")} {join.format("v")} kt = Transpose<perm = [0, 1, 3, 2]>(all_k)
        dots = MatMul(q2, kt) root = Constant<value_float = {8**0.5}>() size = CastLike(root, dots)
        s = Div(dots, size) {mask if causal else "masked = Identity(s)"}
        p = Softmax(masked) m1 = MatMul(p, all_v) m2 = Transpose<perm = [0, 2, 1, 3]>(m1)
        flat = Constant<value_ints = [0, 0, 16]>() mixed = Reshape(m2, flat) {HEAD}"""
    for name in ("logits", "all_k", "all_v"):
        text = text.replace(name, name + out)
    return text


# As in old exports, the branch with a past is right only for one token at a time.
MERGED = f"""logits, all_k, all_v = If<
    then_branch = later () => (logits_1, all_k_1, all_v_1) {{ {spelled(causal=False, out="_1")} }},
    else_branch = first () => (logits_0, all_k_0, all_v_0) {{ {spelled(past=False, out="_0")} }}
    >(use_cache_branch)"""
POSITIONS = ", int64[batch, new] position_ids"
WINDOW = 4
# For each: the file, its nodes, its other inputs and its type.
EXPORTS = {
    "builder": ("model.onnx", grouped(), "", "float"),
    "optimum": ("model.onnx", spelled(), POSITIONS, "float"),
    "transformers.js": ("onnx/model.onnx", spelled(), POSITIONS, "float16"),
    "merged": (
        "onnx/decoder_model_merged.onnx",
        MERGED,
        POSITIONS + ", bool[1] use_cache_branch",
        "float",
    ),
    "no cache": ("decoder_model.onnx", spelled(past=False), POSITIONS, "float"),
    "sliding": (
        "model.onnx",
        grouped(f", local_window_size = {WINDOW}, sliding_window_cache = 1"),
        "",
        "float",
    ),
}


def graph(nodes, inputs="", kind="float", weights=WEIGHTS):
    caches = "past_k" in nodes
    size = "head_size" if "GroupQueryAttention" in nodes else 8
    inputs += "".join(f", {kind}[batch, 2, old, {size}] past_{x}" for x in "kv" if caches)
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (int64[batch, new] input_ids, int64[batch, total] attention_mask {inputs})
        => ({kind}[batch, new, {VOCABULARY}] logits {", all_k, all_v" * caches}) {{ {nodes} }}"""
    )
    dtype = np.float16 if kind == "float16" else np.float32
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(dtype), name))
    return model


def write_json(path, fields):
    path.write_text(json.dumps(fields))


def write_tokenizer(folder):
    """Token n is the byte n, which the file spells as a printable character."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = iter(range(256, 512))
    vocabulary = {chr(n if n in printable else next(others)): n for n in range(256)}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    fields = {
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [
            {"id": START + i, "content": token, "special": True, **flags}
            for i, token in enumerate(SPECIAL)
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    write_json(folder / "tokenizer.json", fields)


def write_folder(folder, export="builder", model=None):
    name, *parts = EXPORTS[export]
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    saved = sard.load((model or graph(*parts)).SerializeToString())
    if any(value.name == "past_k" for value in saved.graph.inputs):
        present = [x.replace("past_key_values", "present") for x in PAST]
        saved.rename(dict(zip(["past_k", "past_v", "all_k", "all_v"], PAST + present, strict=True)))
    saved.save(path, weights="external")
    write_tokenizer(folder)
    named = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "add_bos_token": False}
    if export in ("builder", "sliding"):
        built = {"context_length": CONTEXT, "eos_token_id": [TURN]}
        write_json(folder / "genai_config.json", {"model": built})
        (folder / "chat_template.jinja").write_text(TEMPLATE)
    else:
        write_json(folder / "config.json", {"max_position_embeddings": CONTEXT})
        write_json(folder / "generation_config.json", {"eos_token_id": TURN})
        named["chat_template"] = TEMPLATE
    write_json(folder / "tokenizer_config.json", named)
    return folder


def write_reciter(folder, tokens):
    """A model that answers with these tokens, which must differ, and then with the same again."""
    table = np.zeros((VOCABULARY, VOCABULARY))
    table[:, tokens[0]] = 1
    table[tokens[:-1], tokens[1:]] = 2
    return write_scorer(folder, table)


def write_scorer(folder, table):
    """A model whose scores are the table's row for the last token."""
    model = graph("logits = Gather(table, input_ids)", weights={"table": table})
    return write_folder(folder, "optimum", model)
