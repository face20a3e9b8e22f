"""Models for the tests of the report and the profile."""

from model_files import dense

MARKUP = '</script><!--<img src=x onerror="document.title=1">&amp;\\N"];'

IMAGE = "g (float[n,3,h,w] x) => (float[n,3,h,w] y) { [rectify] y = Relu(x) }"

# The branches use the same name for a value.
LOOP = """
g (float[4,4] x) => (float[4,4] y) <int64 turns = {1000}, int64 some = {300}> {
  [loop] end = Loop(turns, , x) <body = b (int64 i, bool go, float[4,4] v) => (bool on, w) {
    [test] early = Less(i, some)
    [choice] u = If(early) <
      then_branch = yes () => (a) { [product] a = MatMul(v, v) },
      else_branch = no () => (a) { [sine] a = Sin(v) }>
    [last] w = Softmax(u)
    [keep] on = Identity(go)
  }>
  [after] y = Neg(end)
}
"""


def write(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def with_odd_names():
    model = dense()
    model.graph.name = model.graph.node[0].name = MARKUP
    model.graph.input[0].name = model.graph.node[0].input[0] = MARKUP + "x"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "<b>n"
    model.graph.node[1].name = "模型\u202e\nBROKEN"
    model.metadata_props.add(key=MARKUP, value=MARKUP)
    return model.SerializeToString().replace(b"BROKEN", b"\xff\xc0\xaf\xed\xa0\x80")
