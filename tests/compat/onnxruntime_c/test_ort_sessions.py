"""Environments, options and what a session tells, alike in both libraries."""

import ctypes as c
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from ort_client import (
    FLOAT,
    HANDLE,
    INT,
    INT64,
    INVALID_PROTOBUF,
    LOAD_CANCELED,
    NEWEST,
    NO_SUCH_FILE,
    NOT_IMPLEMENTED,
    QUIET,
    SIZE,
    TEXT,
    Status,
    array,
    at,
    floats,
    parse,
)

NEGATE = "g (float[n] x) => (float[n] y) { y = Neg(x) }"
LOGGER = c.CFUNCTYPE(None)(lambda: None)


def listing(api, session, side):
    def entry(i):
        name = getattr(api, f"SessionGet{side}Name")(session, i, api.allocator, HANDLE)
        info = getattr(api, f"SessionGet{side}TypeInfo")(session, i, HANDLE)
        return api.take_text(name), api.describe(info)

    return [entry(i) for i in range(getattr(api, f"SessionGet{side}Count")(session, SIZE))]


def test_every_way_to_make_an_environment(api):
    threading = api.CreateThreadingOptions(HANDLE)
    api.SetGlobalInterOpNumThreads(threading, 1)
    api.SetGlobalSpinControl(threading, 0)
    # Its version and level of logging share the first word.
    described = array(c.c_uint64, [QUIET << 32 | NEWEST, c.addressof(c.c_char()), 0, 0, 0, 0])
    for env in [
        api.CreateEnv(QUIET, "a", HANDLE),
        api.CreateEnvWithCustomLogger(LOGGER, None, QUIET, "b", HANDLE),
        api.CreateEnvWithCustomLoggerAndGlobalThreadPools(
            LOGGER, None, QUIET, "c", threading, HANDLE
        ),
        api.CreateEnvWithOptions(described, HANDLE),
    ]:
        api.UpdateEnvWithCustomLogLevel(env, QUIET)
        api.SetLanguageProjection(env, 0)
        assert api.GetNumHardwareDevices(env, SIZE) >= 1
        api.release(Env=env)


def test_the_cpu_is_a_provider_and_a_device(api):
    names, count = api.GetAvailableProviders(HANDLE, INT)
    assert at(names, TEXT, count)[-1] == b"CPUExecutionProvider"
    api.ReleaseAvailableProviders(names, count)
    devices, count = api.GetEpDevices(api.env, HANDLE, SIZE)
    device = at(devices, HANDLE, count)[0]
    assert api.plain(TEXT, "EpDevice_EpName", device) == b"CPUExecutionProvider"
    assert api.plain(TEXT, "EpDevice_EpVendor", device)
    hardware = api.plain(HANDLE, "EpDevice_Device", device)
    assert api.plain(INT, "HardwareDevice_Type", hardware) == 0
    assert api.plain(TEXT, "HardwareDevice_Vendor", hardware) is not None
    assert api.plain(c.c_uint32, "HardwareDevice_DeviceId", hardware) == 0
    assert api.plain(c.c_uint32, "HardwareDevice_VendorId", hardware) <= 0xFFFF
    memory = api.plain(HANDLE, "EpDevice_MemoryInfo", device, 0)
    assert api.MemoryInfoGetName(memory or api.cpu, TEXT) == "Cpu"  # Null means the CPU's too.
    with pytest.raises(Status, match="provider"):
        api.SessionOptionsAppendExecutionProvider(api.options(), "No such", None, None, 0)
    all_hardware = (HANDLE * api.GetNumHardwareDevices(api.env, SIZE))()
    api.GetHardwareDevices(api.env, all_hardware, len(all_hardware))
    assert hardware in list(all_hardware)
    for name, of in [
        ("EpDevice_EpMetadata", device),
        ("EpDevice_EpOptions", device),
        ("HardwareDevice_Metadata", hardware),
    ]:
        assert api.plain(TEXT, "GetKeyValue", api.plain(HANDLE, name, of), "no such key") is None

    options = api.options()
    api.SessionOptionsAppendExecutionProvider_V2(options, api.env, devices, 1, None, None, 0)
    session = api.session(NEGATE, options)
    for side in ("Inputs", "Outputs"):
        memory, place = (HANDLE * 1)(), (HANDLE * 1)()
        getattr(api, f"SessionGetMemoryInfoFor{side}")(session, memory, 1)
        getattr(api, f"SessionGetEpDeviceFor{side}")(session, place, 1)
        assert (api.MemoryInfoGetName(memory[0], TEXT), place[0]) == ("Cpu", device)


def test_inputs_and_outputs_have_the_declared_names_for_their_sizes(api):
    session = api.session(
        """g (float[batch, 3] x, float[3] bias) => (float[twice, ?] y, int64[?] shape)
        <float[3] bias = {1, 2, 3}> {
        shifted = Add(x, bias)
        y = Concat<axis = 0>(shifted, x)
        shape = Shape(x)
    }"""
    )
    assert listing(api, session, "Input") == [("x", (FLOAT, ["batch", 3]))]
    assert listing(api, session, "OverridableInitializer") == [("bias", (FLOAT, [3]))]
    assert listing(api, session, "Output") == [
        ("y", (FLOAT, ["twice", 3])),
        ("shape", (INT64, [2])),
    ]
    x = np.zeros((1, 3), np.float32)
    assert api.run(session, {"x": x, "bias": floats(4, 5, 6)}, ["y"])[0][0] == [4, 5, 6]
    assert api.run(session, {"x": x}, ["y"])[0][0] == [1, 2, 3]
    with pytest.raises(Status):
        api.SessionGetInputName(session, 1, api.allocator, HANDLE)


def test_metadata_outlives_its_session(api):
    model = parse(NEGATE)
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "of the model"
    model.model_version, model.graph.doc_string = 7, "of the graph"
    onnx.helper.set_model_props(model, {"b": "2", "a": "1"})
    session = api.session(model)
    metadata = api.SessionGetModelMetadata(session, HANDLE)
    api.release(Session=session)
    texts = [
        api.take_text(getattr(api, f"ModelMetadataGet{field}")(metadata, api.allocator, HANDLE))
        for field in ["ProducerName", "Domain", "Description", "GraphName", "GraphDescription"]
    ]
    assert texts == ["maker", "org.example", "of the model", "g", "of the graph"]
    assert api.ModelMetadataGetVersion(metadata, c.c_int64) == 7
    keys, count = api.ModelMetadataGetCustomMetadataMapKeys(metadata, api.allocator, HANDLE, SIZE)
    assert sorted(map(api.take_text, at(keys, HANDLE, count))) == ["a", "b"]
    assert api.ModelMetadataLookupCustomMetadataMap(metadata, api.allocator, "b", TEXT) == "2"
    assert api.ModelMetadataLookupCustomMetadataMap(metadata, api.allocator, "c", HANDLE) is None
    api.release(ModelMetadata=metadata)


def test_a_bad_file_has_its_code(api, tmp_path):
    (tmp_path / "broken.onnx").write_bytes(b"\xff" * 9)
    for name, code in [("absent.onnx", NO_SUCH_FILE), ("broken.onnx", INVALID_PROTOBUF)]:
        with pytest.raises(Status, match=name) as error:
            api.CreateSession(api.env, tmp_path / name, None, HANDLE)
        assert error.value.code == code


def test_tuning_changes_no_answer(api, tmp_path):
    options = api.CreateSessionOptions(HANDLE)
    for name, *arguments in [
        ("SetIntraOpNumThreads", 2),
        ("SetInterOpNumThreads", 1),
        ("SetSessionExecutionMode", 1),
        ("SetSessionGraphOptimizationLevel", 0),
        ("SetSessionLogId", "mine"),
        ("SetSessionLogSeverityLevel", QUIET),
        ("SetSessionLogVerbosityLevel", 0),
        ("SetUserLoggingFunction", LOGGER, None),
        ("SetDeterministicCompute", 1),
        ("EnableCpuMemArena",),
        ("DisableCpuMemArena",),
        ("EnableMemPattern",),
        ("DisableMemPattern",),
        ("SessionOptionsSetEpSelectionPolicy", 1),
        ("AddSessionConfigEntry", "session.intra_op.allow_spinning", "0"),
        ("AddSessionConfigEntry", "session.use_env_allocators", "1"),
        ("AddSessionConfigEntry", "session.load_model_format", "ONNX"),
        ("AddSessionConfigEntry", "session.set_denormal_as_zero", "0"),
        ("AddSessionConfigEntry", "my.own", "entry"),
    ]:
        getattr(api, name)(options, *arguments)
    clone = api.CloneSessionOptions(options, HANDLE)
    api.release(SessionOptions=options)
    assert (api.GetSessionExecutionMode(clone, INT), api.GetMemPatternEnabled(clone, INT)) == (1, 0)
    assert [api.HasSessionConfigEntry(clone, key, INT) for key in ("my.own", "other")] == [1, 0]
    assert api.GetSessionConfigEntry(clone, "my.own", None, SIZE) == 6
    text = c.create_string_buffer(6)
    with pytest.raises(Status):
        api.GetSessionConfigEntry(clone, "my.own", text, c.byref(SIZE(5)))
    api.GetSessionConfigEntry(clone, "my.own", text, c.byref(SIZE(6)))
    entries = api.GetSessionOptionsConfigEntries(clone, HANDLE)
    assert text.value == api.plain(TEXT, "GetKeyValue", entries, "my.own") == b"entry"

    arena = api.CreateArenaCfgV2(array(TEXT, ["max_mem"]), array(SIZE, [0]), 1, HANDLE)
    api.CreateAndRegisterAllocator(api.env, api.cpu, arena)
    container, data = api.CreatePrepackedWeightsContainer(HANDLE), parse(NEGATE).SerializeToString()
    (tmp_path / "m.onnx").write_bytes(data)
    for session in [
        api.CreateSessionWithPrepackedWeightsContainer(
            api.env, tmp_path / "m.onnx", clone, container, HANDLE
        ),
        api.CreateSessionFromArrayWithPrepackedWeightsContainer(
            api.env, data, len(data), clone, container, HANDLE
        ),
    ]:
        assert api.run(session, {"x": floats(1)}, ["y"]) == [[-1]]
        api.release(Session=session)
    api.UnregisterAllocator(api.env, api.cpu)
    api.release(ArenaCfg=arena, PrepackedWeightsContainer=container)
    api.release(ArenaCfg=api.CreateArenaCfg(0, -1, -1, -1, HANDLE))


@pytest.mark.parametrize(
    "call",
    [
        ("AddSessionConfigEntry", "optimization.enable_gelu_approximation", "1"),
        ("AddSessionConfigEntry", "session.load_model_format", "ORT"),
        ("AddSessionConfigEntry", "session.of_a_later_release", "1"),
        ("AddSessionConfigEntry", "ep.context_enable", "1"),
        ("SetOptimizedModelFilePath", "model.ort"),
        ("SessionOptionsAppendExecutionProvider", "XNNPACK", None, None, 0),
    ],
    ids=lambda call: call[1],
)
def test_what_would_not_take_effect_is_refused_by_name(ours, call):
    with pytest.raises(Status, match=call[1]) as error:
        getattr(ours, call[0])(ours.options(), *call[1:])
    assert error.value.code == NOT_IMPLEMENTED


def test_sizes_are_fixed_by_name_and_by_denotation(api):
    model = parse("g (float[n, m, 3] x) => (float[n, m, 3] y) { y = Neg(x) }")
    described = model.graph.input[0].type
    described.denotation = "IMAGE"
    described.tensor_type.shape.dim[1].denotation = "DATA_BATCH"
    described.tensor_type.shape.dim[2].denotation = "DATA_CHANNEL"
    options = api.options()
    api.AddFreeDimensionOverrideByName(options, "n", 5)
    api.AddFreeDimensionOverrideByName(options, "of another model", 6)
    api.AddFreeDimensionOverride(options, "data_batch", 2)
    session = api.session(model, options)
    assert listing(api, session, "Input") == [("x", (FLOAT, [5, 2, 3]))]
    assert listing(api, session, "Output") == [("y", (FLOAT, [5, 2, 3]))]
    api.AddFreeDimensionOverride(options, "DATA_CHANNEL", 4)
    with pytest.raises(Status):
        api.session(model, options)
    info = api.SessionGetInputTypeInfo(api.session(model), 0, HANDLE)
    assert api.GetDenotationFromTypeInfo(info, TEXT, SIZE) == ("IMAGE", 5)


WIDTH = 400


def with_weights():
    model = parse(f"g (float[{WIDTH}] x) => (float[{WIDTH}] y) {{ y = Sum(x, a, b) }}")
    for name, fill in [("a", 1), ("b", 2)]:
        weight = np.full(WIDTH, fill, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def sum_of_weights(api, session):
    (total,) = set(api.run(session, {"x": np.zeros(WIDTH, np.float32)}, ["y"])[0])
    return total


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in w.bin, in the folder of the test."""
    onnx.save(with_weights(), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    return onnx.load(tmp_path / "m.onnx", load_external_data=False)


def test_the_folder_of_external_data(api, external, tmp_path):
    with pytest.raises(Status):
        api.session(external)
    assert sum_of_weights(api, api.CreateSession(api.env, tmp_path / "m.onnx", None, HANDLE)) == 3
    options, other = api.options(), tmp_path / "other"
    other.mkdir()
    np.full(2 * WIDTH, 5, np.float32).tofile(other / "w.bin")
    api.AddSessionConfigEntry(
        options, "session.model_external_initializers_file_folder_path", other
    )
    assert sum_of_weights(api, api.session(external, options)) == 10
    from_path = api.CreateSession(api.env, tmp_path / "m.onnx", options, HANDLE)
    assert sum_of_weights(api, from_path) == 10


def test_external_data_from_memory(api, external):
    def session_with(content):
        options = api.options()
        file = array(TEXT, ["w.bin"]), array(HANDLE, [content.ctypes.data])
        api.AddExternalInitializersFromFilesInMemory(
            options, *file, array(SIZE, [content.nbytes]), 1
        )
        session = api.session(external, options)
        content[:] = 0
        return session

    assert sum_of_weights(api, session_with(np.repeat(floats(3, 4), WIDTH))) == 7
    with pytest.raises(Status):
        session_with(np.ones(2 * WIDTH - 1, np.float32))


def test_external_weights_from_values(api, external):
    def session_with(**weights):
        options = api.options()
        values = array(HANDLE, [api.value(x) for x in weights.values()])
        api.AddExternalInitializers(options, array(TEXT, list(weights)), values, len(values))
        return api.session(external, options)

    ones = np.ones(WIDTH, np.float32)
    given = ones * 4
    session = session_with(a=ones, b=given)
    given[:] = 0
    assert sum_of_weights(api, session) == 5
    for wrong in [{"b": ones[1:]}, {"b": ones, "c": ones}]:
        with pytest.raises(Status):
            session_with(a=ones, **wrong)


def test_a_shared_weight(api):
    options = api.options()
    api.AddInitializer(options, "a", api.value(np.full(WIDTH, 7, np.float32)))
    api.AddInitializer(options, "of another model", api.value(floats(1)))
    assert sum_of_weights(api, api.session(with_weights(), options)) == 9


@pytest.mark.parametrize(("level", "nodes"), [(0, 2), (99, 1)])
def test_the_optimized_model_is_saved(api, tmp_path, level, nodes):
    options = api.options()
    api.SetOptimizedModelFilePath(options, tmp_path / "out.onnx")
    api.SetSessionGraphOptimizationLevel(options, level)
    api.session("g (float[n] x) => (float[n] y) { same = Identity(x) y = Neg(same) }", options)
    assert len(onnx.load(tmp_path / "out.onnx").graph.node) == nodes
    with pytest.raises(Status):
        api.SetSessionGraphOptimizationLevel(options, 50)


def test_the_saved_models_data_file_is_named_after_it(ours, tmp_path):
    options, key = ours.options(), "session.optimized_model_external_initializers_file_name"
    ours.SetOptimizedModelFilePath(options, tmp_path / "out.onnx")
    ours.AddSessionConfigEntry(options, key, "other.bin")
    with pytest.raises(Status, match=r'"other\.bin", but .* Use "out\.onnx\.data"'):
        ours.session(with_weights(), options)
    ours.AddSessionConfigEntry(options, key, "out.onnx.data")
    ours.session(with_weights(), options)
    assert (tmp_path / "out.onnx.data").stat().st_size >= 4 * WIDTH
    saved = ours.CreateSession(ours.env, tmp_path / "out.onnx", None, HANDLE)
    assert sum_of_weights(ours, saved) == 3


def test_strict_inference_refuses_a_wrong_declaration(api):
    wrong, options = "g (float[2] x) => (float[3] y) { y = Neg(x) }", api.options()
    assert api.run(api.session(wrong, options), {"x": floats(1, 2)}, ["y"]) == [[-1, -2]]
    api.AddSessionConfigEntry(options, "session.strict_shape_type_inference", "1")
    with pytest.raises(Status):
        api.session(wrong, options)


def test_profiling(api, tmp_path):
    options = api.options()
    api.EnableProfiling(options, tmp_path / "ended")
    session = api.session(NEGATE.replace("Neg", "Softmax"), options)
    assert api.SessionGetProfilingStartTimeNs(session, c.c_uint64) > 0
    api.run(session, {"x": floats(1)}, ["y"])
    path = Path(api.take_text(api.SessionEndProfiling(session, api.allocator, HANDLE)))
    assert path.name.startswith("ended_")
    assert "Softmax" in json.dumps(json.loads(path.read_text()))

    api.EnableProfiling(options, tmp_path / "released")
    api.release(Session=api.session(NEGATE, options))
    api.DisableProfiling(options)
    assert api.SessionEndProfiling(api.session(NEGATE, options), api.allocator, TEXT) == ""
    assert sorted(x.name.split("_")[0] for x in tmp_path.iterdir()) == ["ended", "released"]


def test_loading_can_be_cancelled(api):
    options = api.options()
    api.SessionOptionsSetLoadCancellationFlag(options, 1)
    with pytest.raises(Status) as error:
        api.session(NEGATE, options)
    assert error.value.code == LOAD_CANCELED
    api.SessionOptionsSetLoadCancellationFlag(options, 0)
    assert api.run(api.session(NEGATE, options), {"x": floats(1)}, ["y"]) == [[-1]]
