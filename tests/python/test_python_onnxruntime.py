"""ONNX Runtime's interface. Where both engines can do a thing, the real one is the oracle."""

import dataclasses
import enum
import json
import pickle
import queue
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as real_capi

import sard
import sard.onnxruntime as ours
from sard.onnxruntime.capi import onnxruntime_pybind11_state as our_capi

X = np.array([[1, -2, 3]], np.float32)
onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)
both_engines = pytest.mark.parametrize("ort", [onnxruntime, ours], ids=["real", "sard"])
same_release = pytest.mark.skipif(
    onnxruntime.__version__.split(".")[:2] != ours.__version__.split(".")[:2],
    reason="another release of ONNX Runtime has other names",
)


def model(given, result=None, body="y = Identity(x)"):
    header = '<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 1]>'
    text = f"{header} g ({given} x) => ({result or given} y) {{ {body} }}"
    return onnx.parser.parse_model(text).SerializeToString()


ENDLESS = model(
    "int64",
    "float",
    """zero = Constant<value_float = 0.0>()
    y = Loop(x, , zero) <body = b (int64 i, bool c, float u) => (bool d, float v) {
        d = Identity(c) v = Neg(u) }>""",
)


def options_with(ort, entries):
    options = ort.SessionOptions()
    for entry in entries.items():
        options.add_session_config_entry(*entry)
    return options


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@same_release
def test_has_every_public_name():
    modules = {
        name for name in public(onnxruntime) if type(getattr(onnxruntime, name)) is type(ours)
    }
    of_the_alias = {"cuda_version", "package_name", "version", "import_capi_exception"}
    assert public(onnxruntime) - modules - of_the_alias <= public(ours)
    for name in [
        "InferenceSession",
        "SessionOptions",
        "RunOptions",
        "OrtValue",
        "IOBinding",
        "OrtDevice",
    ]:
        assert public(getattr(onnxruntime, name)) <= public(getattr(ours, name)), name
    for name in public(real_capi):
        real = getattr(real_capi, name)
        if isinstance(real, type) and issubclass(real, Exception):
            assert issubclass(getattr(our_capi, name), sard.Error)
    for name in ours.__all__:
        if isinstance(own := getattr(ours, name), enum.EnumType):
            members = getattr(onnxruntime, name).__members__
            assert dict(own.__members__) == {key: int(value) for key, value in members.items()}
    assert sard.InferenceSession is ours.InferenceSession


@same_release
def test_options_start_as_onnx_runtimes_do():
    for name in ("SessionOptions", "RunOptions"):
        real, own = getattr(onnxruntime, name)(), getattr(ours, name)()
        for key in public(real):
            if not callable(value := getattr(real, key)):
                assert getattr(own, key) == getattr(value, "value", value), key


def test_inference_session_answers_as_onnx_runtime_does(mlp):
    mlp.metadata["author"], mlp.doc, mlp.model_version = "me", "A model.", 3
    items = sard.ValueType.sequence(sard.ValueType.map("int64", sard.ValueType("float", [])))
    mlp.graph.inputs.append(sard.ValueInfo("w", sard.ValueType("float", [3, 2])))
    labels = {"classlabels_int64s": [7, 8]}
    mlp.graph.nodes.append(sard.Node("ZipMap", ["y"], ["z"], labels, domain="ai.onnx.ml"))
    mlp.graph.outputs.append(sard.ValueInfo("z", items))
    mlp.opsets.append(sard.Opset("ai.onnx.ml", 1))
    answers = []
    for ort in (onnxruntime, sard):
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = ort.InferenceSession(mlp.to_bytes(), options, providers=["CPUExecutionProvider"])
        values = session.get_inputs() + session.get_outputs()
        values += session.get_overridable_initializers()
        meta = session.get_modelmeta()
        answers.append(
            [
                [(value.name, value.type, value.shape) for value in values],
                [getattr(meta, field.name) for field in dataclasses.fields(sard.ModelMetadata)],
                session.run(output_names=["z"], input_feed={"x": X}),
                session.get_providers(),
            ]
        )
    assert answers[1] == answers[0]


def test_inference_session_options(mlp, tmp_path):
    options = sard.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("absent", 2)
    with pytest.warns(UserWarning, match="CUDA"):
        session = sard.InferenceSession(mlp.to_bytes(), options, [("CUDAExecutionProvider", {})])
    assert session.get_inputs()[0].shape == [2, 3]
    assert sard.verify(mlp, sard.load(tmp_path / "optimized.onnx"))


@pytest.mark.parametrize(
    ("given", "result", "body"),
    [
        ("float[n, 3]", "float[a, b]", "y = Neg(x)"),
        ("float[n, 3]", "float[?, ?]", "y = Neg(x)"),
        ("float[n, 3]", "float[]", "y = Neg(x)"),
        ("float[?, 3]", "float[a, ?]", "y = Neg(x)"),
        ("float[n, 3]", "float[1, 4]", "y = Neg(x)"),
        ("float[-1, 3]", "float[-1, 3]", "y = Neg(x)"),
        ("float[2, 3]", "float[n, m]", "y = Neg(x)"),
        ("float[n]", "float[?]", "y = Concat<axis = 0>(x, x)"),
        ("float[n]", 'float["n + n"]', "y = Concat<axis = 0>(x, x)"),
        ('float["past + 1"]', None, "y = Neg(x)"),
        ("optional(float[n])", None, "y = Identity(x)"),
        ("seq(float[n])", None, "y = Identity(x)"),
    ],
)
def test_describes_values_as_onnx_runtime_does(given, result, body):
    real, own = (ort.InferenceSession(model(given, result, body)) for ort in (onnxruntime, ours))
    own.get_inputs()[0].shape.append(1)
    assert str(own.get_inputs()[0]) == str(real.get_inputs()[0])
    assert str(own.get_outputs()[0]) == str(real.get_outputs()[0])


@pytest.mark.parametrize(
    ("type", "x"),
    [
        ("float", np.float32([1])),
        ("float", np.float32([[1, 2]])),
        ("float", [1.0]),
        ("float[n]", [None, "1", True]),
        ("float[n, 2]", [np.float64([1, 2])]),
        ("int64[n]", [1.5, np.int32(2)]),
        ("bool[n]", [1, 2, 0]),
        ("string[n]", np.array([None, np.nan, 1, b"a", "\u00e9"], object)),
        ("string[n]", ["a", None, 1]),
        ("string[n]", np.array(["ab", "c"])),
        ("optional(float[n])", None),
        ("optional(float[n])", [1]),
        ("seq(float[n])", [np.float32([1]), np.float32([2, 3])]),
    ],
    ids=repr,
)
def test_takes_the_feeds_that_onnx_runtime_takes(type, x):
    feeds = {"x": x, "absent": None}
    real, own = (ort.InferenceSession(model(type)).run(None, feeds) for ort in (onnxruntime, ours))
    assert repr(own).replace(", dtype=int64", "") == repr(real).replace(", dtype=int64", "")


@both_engines
def test_a_scalar_that_must_be_one_may_be_fed_with_an_axis(ort):
    body = "a = Constant<value_int = 0>() b = Constant<value_int = 1>() y = Range(a, x, b)"
    session = ort.InferenceSession(model("int64", "int64[n]", body))
    for x in (np.array([3]), np.array(3)):
        assert session.run(None, {"x": x})[0].tolist() == [0, 1, 2]
    assert ort.InferenceSession(ENDLESS).run(None, {"x": np.array([2])})[0] == 0


@pytest.mark.parametrize("ort", [onnxruntime, sard])
def test_a_map_takes_numpy_scalars(ort):
    body = 'y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)'
    session = ort.InferenceSession(model("map(string, float)", "float[1, 2]", body))
    assert session.run(None, {"x": {"a": np.float64(1.5), "b": np.int64(2)}})[0].tolist() == [
        [1.5, 2]
    ]


PLAIN = model("float[n]")
GATHER = model("float[n]", None, "i = Constant<value_ints = [3]>() y = Gather(x, i)")
RESHAPE = model("float[n]", "float[3]", "s = Constant<value_ints = [3]>() y = Reshape(x, s)")


@pytest.mark.parametrize(
    ("source", "names", "feeds", "kind"),
    [
        ("missing.onnx", None, {}, sard.FileError),
        (b"\x08\xff\xff", None, {}, sard.FormatError),
        (model("string", None, "y = Neg(x)"), None, {}, sard.ShapeError),
        (PLAIN, None, {"x": np.float64([1])}, sard.InputError),
        (PLAIN, None, {"x": X}, sard.InputError),
        (PLAIN, None, {"x": X[0], "z": X}, sard.InputError),
        (PLAIN, ["z"], {"x": X[0]}, sard.InputError),
        (GATHER, None, {"x": X[0]}, sard.RunError),
        (RESHAPE, None, {"x": X[0, :2]}, sard.Error),
    ],
    ids=range(9),
)
def test_raises_onnx_runtimes_exception_and_sards(source, names, feeds, kind):
    with pytest.raises(Exception, match="ONNXRuntimeError") as real:
        onnxruntime.InferenceSession(source).run(names, feeds)
    with pytest.raises(getattr(our_capi, real.type.__name__)) as own:
        ours.InferenceSession(source).run(names, feeds)
    assert isinstance(own.value, kind)
    sent = pickle.loads(pickle.dumps(own.value))
    assert (type(sent), str(sent)) == (own.type, str(own.value))


@both_engines
def test_has_the_private_attributes_that_libraries_read(ort, tmp_path):
    (tmp_path / "m.onnx").write_bytes(PLAIN)
    session = ort.InferenceSession(tmp_path / "m.onnx")
    assert (session._model_path, session._model_bytes) == (str(tmp_path / "m.onnx"), None)
    assert ort.InferenceSession(PLAIN)._model_bytes == PLAIN
    assert session._inputs_meta[0].name == session._sess.inputs_meta[0].name == "x"
    assert session._sess.run(["y"], {"x": X[0]}, None)[0].tolist() == [1, -2, 3]
    assert session._providers == ["CPUExecutionProvider"]


def test_a_subclass_may_pickle_itself_its_own_way(tmp_path):
    (tmp_path / "m.onnx").write_bytes(PLAIN)
    content = pickle.dumps(ByPath(tmp_path / "m.onnx"))
    assert pickle.loads(content).run(None, {"x": X[0]})[0].tolist() == [1, -2, 3]


class ByPath(ours.InferenceSession):
    def __getstate__(self):
        return self._model_path

    def __setstate__(self, path):
        self.__init__(path)


@both_engines
def test_a_missing_input_is_a_value_error(ort):
    session = ort.InferenceSession(PLAIN)
    with pytest.raises(ValueError, match="missing"):
        session.run(None, {})
    with pytest.raises(ValueError, match="missing"):
        session.run_async(None, {}, print, None)


@pytest.fixture
def external(tmp_path):
    """y = x + w, with w in a file. Returns the model's bytes."""
    proto = onnx.load_from_string(model("float[400]", None, "y = Add(x, w)"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(400, np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    return (tmp_path / "m.onnx").read_bytes()


@both_engines
@pytest.mark.parametrize("way", ["folder", "initializer", "external", "memory"])
def test_weights_come_from_where_the_options_say(ort, way, external, tmp_path):
    sevens, source = np.full(400, 7, np.float32), external
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(sevens)
    if way == "folder":
        sevens.tofile(tmp_path / "w.bin")
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(tmp_path))
    elif way == "initializer":
        source = tmp_path / "m.onnx"
        options.add_initializer("w", value)
    elif way == "external":
        options.add_external_initializers(["w"], [value])
    else:
        options.add_external_initializers_from_files_in_memory(["w.bin"], [sevens], [1600])
    session = ort.InferenceSession(source, options)
    for each in [session, pickle.loads(pickle.dumps(session))] if ort is ours else [session]:
        assert (each.run(None, {"x": sevens})[0] == 14).all()


def test_refuses_weights_that_do_not_fit(external):
    short = ours.OrtValue.ortvalue_from_numpy(X)
    for method, arguments, message in [
        ("add_initializer", ("w", short), r"float\[400\], but the options give float\[1, 3\]"),
        ("add_external_initializers", (["v"], [short]), "'v'.*the model lacks"),
        ("add_external_initializers_from_files_in_memory", (["w.bin"], [b"1"], [1]), "1 bytes"),
    ]:
        options = ours.SessionOptions()
        getattr(options, method)(*arguments)
        with pytest.raises(sard.Error, match=message):
            ours.InferenceSession(external, options)


@both_engines
def test_a_denotation_fixes_a_size(ort):
    proto = onnx.load_from_string(model("float[n, m]"))
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_denotation("data_batch", 2)
    assert ort.InferenceSession(proto.SerializeToString(), options).get_inputs()[0].shape == [
        2,
        "m",
    ]


@both_engines
def test_strict_inference_takes_effect(ort):
    stale = model("float[2]", "float[3]", "y = Neg(x)")
    ort.InferenceSession(stale)
    with pytest.raises(Exception, match="3"):
        ort.InferenceSession(stale, options_with(ort, {"session.strict_shape_type_inference": "1"}))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("session.set_denormal_as_zero", "1"),
        ("optimization.enable_gelu_approximation", "1"),
        ("session.disable_cpu_ep_fallback", "1"),
        ("session.save_model_format", "ORT"),
        ("ep.context_enable", "1"),
        ("session.of_a_later_release", "yes"),
    ],
)
def test_refuses_by_name_an_entry_that_would_matter(key, value):
    with pytest.raises(our_capi.NotImplemented, match=key):
        ours.InferenceSession(PLAIN, options_with(ours, {key: value}))


def test_ignores_entries_that_only_tune():
    keys = "session.intra_op.allow_spinning", "session.use_env_allocators", "ep.cuda.x", "my.own"
    options = options_with(ours, dict.fromkeys(keys, "1") | {"session.set_denormal_as_zero": "0"})
    session = ours.InferenceSession(PLAIN, options, disabled_optimizers=["ConstantSharing"])
    options.add_session_config_entry("my.own", "2")
    assert session.get_session_options().get_session_config_entry("my.own") == "1"


def test_refuses_by_name_what_it_lacks():
    for call, name in [
        (lambda: ours.SessionOptions().register_custom_ops_library("a.so"), "custom_ops"),
        (ours.LoraAdapter, "LoraAdapter"),
        (ours.SparseTensor.sparse_coo_from_numpy, "SparseTensor"),
        (lambda: ours.OrtValue.ortvalue_from_shape_and_type([2], onnx.TensorProto.INT4), "int4"),
    ]:
        with pytest.raises(sard.UnsupportedError, match=name):
            call()


def test_saves_the_optimized_model_where_the_options_say(external, tmp_path):
    key = "session.optimized_model_external_initializers_file_name"
    options = options_with(ours, {key: "out.onnx.data"})
    options.optimized_model_filepath = str(tmp_path / "out.onnx")
    ours.InferenceSession(tmp_path / "m.onnx", options)
    assert (tmp_path / "out.onnx.data").stat().st_size >= 1600
    options.add_session_config_entry(key, "other.bin")
    with pytest.raises(sard.UnsupportedError, match=key):
        ours.InferenceSession(tmp_path / "m.onnx", options)


def test_a_seed_is_for_later_sessions():
    def draw(seed):
        ours.set_seed(seed)
        session = ours.InferenceSession(model("float[n]", None, "y = RandomUniformLike(x)"))
        return session.run(None, {"x": X[0]})[0].tolist()

    assert draw(1) == draw(1) != draw(0)


def test_a_flag_cancels_the_load():
    options = ours.SessionOptions()
    options.set_load_cancellation_flag(True)
    with pytest.raises(our_capi.ModelLoadCanceled):
        ours.InferenceSession(PLAIN, options)


@both_engines
def test_terminate_stops_a_run_until_it_is_cleared(ort):
    session, options = ort.InferenceSession(ENDLESS), ort.RunOptions()
    threading.Timer(0.01, setattr, (options, "terminate", True)).start()
    for _ in range(2):
        with pytest.raises((real_capi if ort is onnxruntime else our_capi).Fail):
            session.run(None, {"x": np.array(2**62)}, options)
    options.terminate = False
    assert session.run(None, {"x": np.array(2)}, options)[0] == 0


@both_engines
def test_run_async_calls_back(ort):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session, good, bad = ort.InferenceSession(PLAIN, options), X[0], np.float64([1])
    session.run_async(None, {"x": good}, lambda *given: calls.put(given), 7)
    (y,), data, error = calls.get(timeout=60)
    assert (y.tolist(), data, error) == ([1, -2, 3], 7, "")
    session.run_async(["y"], {"x": bad}, lambda *given: calls.put(given), 8)
    outputs, data, error = calls.get(timeout=60)
    assert (outputs, data) == ([], 8) and "double" in error


@both_engines
def test_an_ort_value_shares_its_memory(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    facts = value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    assert facts == ([1, 3], "tensor(float)", 1, 12)
    assert (value.data_ptr(), value.device_name(), value.is_tensor()) == (
        x.ctypes.data,
        "cpu",
        True,
    )
    ort.OrtValue.from_dlpack(x).update_inplace(2 * X)
    assert value.numpy().tolist() == np.from_dlpack(value).tolist() == [[2, -4, 6]]
    with pytest.raises(RuntimeError):
        value.update_inplace(X[:, :2])
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(x, "cuda")
    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
        np.uint16([1]), onnx.TensorProto.BFLOAT16
    )
    assert bits.data_type() == "tensor(bfloat16)"
    assert ort.OrtValue.ortvalue_from_shape_and_type([2], np.int32).data_type() == "tensor(int32)"
    session = ort.InferenceSession(
        model("float[1, 3]", "seq(float[1, 3])", "y = SequenceConstruct(x)")
    )
    (items,) = session.run_with_ort_values(None, {"x": value})
    assert (items.is_tensor_sequence(), items.data_type()) == (True, "seq(tensor(float))")


@both_engines
def test_a_binding_reads_and_writes_the_callers_memory(ort, mlp):
    session, x, y = ort.InferenceSession(mlp.to_bytes()), X.copy(), np.zeros((1, 2), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    x *= 2
    session.run_with_iobinding(binding)
    assert y.tolist() == [[4, 0]]
    binding.bind_cpu_input("x", np.ones((2, 3), np.float32))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="z"):
        binding.bind_cpu_input("z", x)


@both_engines
def test_a_binding_keeps_the_outputs_that_it_allocates(ort, mlp):
    session, x = ort.InferenceSession(mlp.to_bytes()), ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding = ort.IOBinding(session)
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    (held,), (copied,) = binding.get_outputs(), binding.copy_outputs_to_cpu()
    x.update_inplace(-X)
    session.run_with_iobinding(binding)
    assert (held.numpy().tolist(), copied.tolist()) == ([[0, 4]], [[2, 0]])


@both_engines
def test_writes_a_profile(ort, mlp, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    session = ort.InferenceSession(mlp.to_bytes(), options)
    for _ in range(2):
        assert session.run(None, {"x": X})[0].tolist() == [[2, 0]]
    with open(session.end_profiling()) as file:
        events = json.load(file)
    assert [event["name"] for event in events].count("model_run") == 2
    nodes = [event for event in events if event["cat"] == "Node"]
    assert nodes[-1]["name"].endswith("_kernel_time") and nodes[-1]["args"]["op_name"]
    assert nodes[-1]["args"]["output_type_shape"] == [{"float": [1, 2]}]
    assert session.end_profiling() == ""
