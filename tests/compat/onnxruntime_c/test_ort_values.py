"""Memory, tensors, strings and containers, alike in both libraries."""

import ctypes as c

import numpy as np
import onnx
import pytest
from ort_client import (
    FLOAT,
    HANDLE,
    INT,
    INT4,
    INT64,
    SIZE,
    STRING,
    TEXT,
    Status,
    array,
    at,
    floats,
    parse,
)


class CountingAllocator(c.Structure):
    ALLOCATE = c.CFUNCTYPE(HANDLE, HANDLE, SIZE)
    FREE = c.CFUNCTYPE(None, HANDLE, HANDLE)
    INFO = c.CFUNCTYPE(HANDLE, HANDLE)
    _fields_ = (("version", c.c_uint32), ("alloc", ALLOCATE), ("free", FREE), ("info", INFO))

    def __init__(self, api):
        self.live = {}
        super().__init__(
            11,
            self.ALLOCATE(lambda _, size: self.give(size)),
            self.FREE(lambda _, address: self.live.pop(address, None) and None),
            self.INFO(lambda _: api.cpu),
        )

    def give(self, size):
        buffer = c.create_string_buffer(size)
        self.live[c.addressof(buffer)] = buffer
        return c.addressof(buffer)


def test_memory_info(api):
    info = api.CreateMemoryInfo("Cpu", 1, 0, -1, HANDLE)
    assert api.MemoryInfoGetName(info, TEXT) == "Cpu"
    assert api.MemoryInfoGetType(info, INT) == 1
    assert api.MemoryInfoGetId(info, INT) == 0
    assert api.MemoryInfoGetMemType(info, INT) == -1
    device = INT(9)
    api.plain(None, "MemoryInfoGetDeviceType", info, c.byref(device))
    assert device.value == 0
    assert api.CompareMemoryInfo(info, api.cpu, INT) == -1
    assert api.CompareMemoryInfo(api.AllocatorGetInfo(api.allocator, HANDLE), api.cpu, INT) == 0
    other = api.CreateMemoryInfo_V2("mine", 0, 77, 0, 0, 64, 0, HANDLE)
    assert api.MemoryInfoGetName(other, TEXT) == "mine"
    assert api.plain(c.c_uint32, "MemoryInfoGetVendorId", other) == 77
    assert api.plain(INT, "MemoryInfoGetDeviceMemType", other) == 0
    api.release(MemoryInfo=other)


def test_the_memory_of_other_devices_is_refused(ours):
    with pytest.raises(Status, match='"Cuda" is not the CPU'):
        ours.CreateMemoryInfo("Cuda", 0, 0, 0, HANDLE)
    with pytest.raises(Status, match='"mine" is not the CPU'):
        ours.CreateMemoryInfo_V2("mine", 1, 0, 0, 0, 0, 0, HANDLE)


def test_the_librarys_allocators(api):
    session = api.session("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    own = api.CreateAllocator(session, api.cpu, HANDLE)
    for allocator in (api.allocator, own, api.GetSharedAllocator(api.env, api.cpu, HANDLE)):
        memory = api.AllocatorAlloc(allocator, 100, HANDLE)
        assert memory % 64 == 0
        CountingAllocator.from_address(allocator).free(allocator, memory)
    api.release(KeyValuePairs=api.AllocatorGetStats(api.allocator, HANDLE), Allocator=own)


def test_the_callers_allocator_gets_its_memory_back_at_once(api):
    session = api.session("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    allocator = CountingAllocator(api)
    x, y = (api.allocate([2], FLOAT, c.addressof(allocator)) for _ in range(2))
    c.memmove(api.GetTensorMutableData(x, HANDLE), floats(1, 2).tobytes(), 8)
    assert len(allocator.live) == 2
    assert api.run(session, {"x": x}, {"y": y}) == [[-1, -2]]
    api.release(Value=x)
    assert allocator.live == {}


def test_an_allocator_for_names_needs_only_alloc(api):
    session = api.session("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    allocator = CountingAllocator(api)
    allocator.free, allocator.info = allocator.FREE(), allocator.INFO()
    assert api.SessionGetInputName(session, 0, c.addressof(allocator), TEXT) == "x"


def test_a_deleter_frees_only_what_a_tensor_took(api):
    deleter = CountingAllocator(api)
    memory = deleter.give(8)

    def create(size):
        return api.CreateTensorWithDataAndDeleterAsOrtValue(
            c.addressof(deleter), memory, 8, array(c.c_int64, [size]), 1, FLOAT, HANDLE
        )

    with pytest.raises(Status):
        create(3)
    value = create(2)
    assert list(deleter.live) == [memory]
    assert api.take(value) == [0, 0]
    assert deleter.live == {}


def test_a_tensor_over_the_callers_memory(api):
    data = np.arange(6, dtype=np.int64).reshape(2, 3)
    value = api.value(data)
    assert api.GetTensorMutableData(value, HANDLE) == data.ctypes.data
    assert api.TensorAt(value, array(c.c_int64, [1, 1]), 2, HANDLE) == data[1, 1:].ctypes.data
    assert api.describe(api.GetTypeInfo(value, HANDLE)) == (INT64, [2, 3])
    kind, shape, rank = api.GetTensorElementTypeAndShapeDataReference(value, INT, HANDLE, SIZE)
    assert (kind, at(shape, c.c_int64, rank)) == (INT64, [2, 3])
    assert api.CompareMemoryInfo(api.GetTensorMemoryInfo(value, HANDLE), api.cpu, INT) == 0
    assert not api.IsSparseTensor(value, INT)


def test_copying_tensors(ours):
    def copy(source, target):
        pair = [array(HANDLE, [ours.value(x)]) for x in (source, target)]
        ours.CopyTensors(ours.env, *pair, None, 1)
        return target.tolist()

    assert copy(floats(1, 2), floats(0, 0)) == [1, 2]
    with pytest.raises(Status, match=r"source 0 is float\[2\], but its target is float\[1\]"):
        copy(floats(1, 2), floats(0))


MISTAKES = {
    "a short buffer": lambda api: api.over(floats(1), [2], FLOAT),
    "a negative size": lambda api: api.over(floats(1), [-1], FLOAT),
    "a size that overflows": lambda api: api.over(floats(1), [2**40, 2**40], FLOAT),
    "more bytes than there are": lambda api: api.allocate([2**62], FLOAT),
    "no such type": lambda api: api.allocate([1], 99),
    "outside the shape": lambda api: api.TensorAt(
        api.value(floats(1)), array(c.c_int64, [1]), 1, HANDLE
    ),
    "too few strings": lambda api: api.FillStringTensor(api.allocate([2], STRING), None, 0),
    "no such string": lambda api: api.FillStringTensorElement(api.allocate([2], STRING), "a", 2),
    "no room for a string": lambda api: api.GetStringTensorElement(
        api.value(np.array(["abc"])), 2, 0, c.create_string_buffer(2)
    ),
    "numbers as strings": lambda api: api.GetStringTensorDataLength(api.value(floats(1)), SIZE),
    "the parts of a tensor": lambda api: api.GetValueCount(api.value(floats(1)), SIZE),
    "the data of a sequence": lambda api: api.GetTensorData(api.value([floats(1)]), HANDLE),
    "no such item": lambda api: api.GetValue(api.value([floats(1)]), 1, api.allocator, HANDLE),
    "mixed items": lambda api: api.value([floats(1), np.array([1])]),
    "no items": lambda api: api.value([]),
    "floats as keys": lambda api: api.value({0.5: 1}),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused(api, mistake):
    with pytest.raises(Status):
        MISTAKES[mistake](api)


def test_a_description_of_the_callers(api):
    info = api.CreateTensorTypeAndShapeInfo(HANDLE)
    assert not api.plain(c.c_bool, "TensorTypeAndShape_HasShape", info)
    api.SetTensorElementType(info, INT64)
    api.SetDimensions(info, array(c.c_int64, [-1, 3]), 2)
    api.SetSymbolicDimensions(info, array(TEXT, ["n", ""]), 2)
    assert api.plain(c.c_bool, "TensorTypeAndShape_HasShape", info)
    assert api.sizes(info) == (INT64, ["n", 3])


def test_strings(api):
    value = api.value(np.array(["a", "", "größe"]))
    api.FillStringTensorElement(value, "first", 0)
    c.memmove(api.GetResizedStringTensorElementBuffer(value, 1, 3, HANDLE), b"two", 3)
    assert api.GetStringTensorElementLength(value, 2, SIZE) == 7
    buffer = c.create_string_buffer(b"....", 4)
    api.GetStringTensorElement(value, 4, 1, buffer)
    assert buffer.raw == b"two."
    session = api.session("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }")
    expected = [["firstfirst", "twotwo", "größegröße"]]
    assert api.run(session, {"x": value}, ["y"]) == expected
    assert api.run(session, {"x": value}, {"y": api.allocate([3], STRING)}) == expected


@pytest.mark.parametrize(
    ("name", "number", "data", "expected"),
    [
        ("int4", INT4, [0xF1, 0x07], [1, -1, 7]),
        ("uint4", 21, [0xF1, 0x07], [1, 15, 7]),
        ("uint2", 24, [0b00_11_10_01], [1, 2, 3]),
        ("int2", 25, [0b00_11_10_01], [1, -2, -1]),
        ("float8e8m0", 26, [127, 128, 126], [1, 2, 0.5]),
    ],
)
def test_narrow_types_keep_onnx_runtimes_numbers_and_packing(api, name, number, data, expected):
    onnx_number = onnx.TensorProto.DataType.Value(name.upper())
    graph = f"""g ({name}[3] x) => (float[3] wide, {name}[3] back) {{
        wide = Cast<to = 1>(x)
        back = Cast<to = {onnx_number}>(wide)
    }}"""
    session = api.session(parse(graph, opset=25))
    assert api.describe(api.SessionGetInputTypeInfo(session, 0, HANDLE)) == (number, [3])
    feeds = {"x": api.over(np.uint8(data), [3], number)}
    for given in (None, api.over(np.zeros(len(data), np.uint8), [3], number)):
        wide, back = api.run_for_values(session, feeds, {"wide": None, "back": given})
        assert (api.read(wide), api.raw(back)) == (expected, bytes(data))


def test_sequences(api):
    session = api.session(
        """g (seq(float[]) items, float[1] x) => (seq(float[]) more, seq(int64[]) none) {
        more = SequenceInsert(items, x)
        none = SequenceEmpty<dtype = 7>()
    }"""
    )
    first = floats(0, 2)
    feeds = {"items": api.value([first]), "x": floats(3)}
    first[0] = 1  # A sequence shares its items.
    more, none = api.run_for_values(session, feeds, ["more", "none"])
    assert (api.read(more), api.read(none)) == ([[1, 2], [3]], [])
    assert api.describe(api.GetTypeInfo(none, HANDLE)) == ("sequence", (INT64, []))


def test_maps_have_sorted_keys(api):
    session = api.session(
        """g (map(string, float) x) => (seq(map(string, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["c", "a", "b"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "x", "y"]>(row)
    }"""
    )
    x = api.value({"c": np.float32(3), "a": np.float32(1)})
    assert api.read(x) == [("a", 1), ("c", 3)]
    (y,) = api.run_for_values(session, {"x": x}, ["y"])
    assert api.read(y) == [[("x", 1), ("y", 0), ("z", 3)]]
    expected = ("sequence", ("map", STRING, (FLOAT, [])))
    assert api.describe(api.GetTypeInfo(y, HANDLE)) == expected
    assert api.describe(api.SessionGetOutputTypeInfo(session, 0, HANDLE)) == expected
    assert api.read(api.value({10: 1, 9: 2})) == [(9, 2), (10, 1)]


def test_optionals(api):
    session = api.session(
        """g (optional(float[2]) x) => (bool has, optional(float[2]) y) {
        has = OptionalHasElement(x)
        y = Identity(x)
    }"""
    )
    type_of_x = api.describe(api.SessionGetInputTypeInfo(session, 0, HANDLE))
    assert type_of_x == ("optional", (FLOAT, [2]))
    assert api.run(session, {"x": floats(1, 2)}, ["has", "y"]) == [True, [1, 2]]
    assert api.run(session, {}, ["has"]) == [False]


def test_an_empty_optional_comes_out_and_goes_back_in(ours):
    source = ours.session("g () => (optional(float[2]) y) { y = Optional<type = float[2]>() }")
    sink = ours.session("g (optional(float[2]) x) => (bool has) { has = OptionalHasElement(x) }")
    (none,) = ours.run_for_values(source, {}, ["y"])
    assert not ours.HasValue(none, INT)
    assert ours.run(sink, {"x": none}, ["has"]) == [False]


def test_key_value_pairs(api):
    pairs, keys, values, count = HANDLE(), HANDLE(), HANDLE(), SIZE()
    api.plain(None, "CreateKeyValuePairs", c.byref(pairs))
    for key, value in [("a", "old"), ("b", "2"), ("a", "new")]:
        api.plain(None, "AddKeyValuePair", pairs, key, value)
    api.plain(None, "RemoveKeyValuePair", pairs, "b")
    assert [api.plain(TEXT, "GetKeyValue", pairs, key) for key in "ab"] == [b"new", None]
    api.plain(None, "GetKeyValuePairs", pairs, *map(c.byref, (keys, values, count)))
    assert [at(x.value, TEXT, count.value) for x in (keys, values)] == [[b"a"], [b"new"]]
    api.release(KeyValuePairs=pairs)
