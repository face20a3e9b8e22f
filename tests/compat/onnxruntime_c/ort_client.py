"""A client of ONNX Runtime's C API, which finds each function by its place in our own list.

So a test that passes on ONNX Runtime's library shows that the places are right.
"""

import ctypes as c
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from sard_build import BUILD
from sard_command import ROOT

SOURCES = ROOT / "compat" / "onnxruntime"
SLOTS = re.findall(r"^SARD_ORT_SLOT\((\w+)\)", (SOURCES / "slots.inc").read_text(), re.M)
NEWEST = int(re.search(r"set\(api_version (\d+)\)", (SOURCES / "CMakeLists.txt").read_text())[1])
OURS = BUILD / "lib" / "sard" / "libonnxruntime.so"
(THEIRS,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")

FAIL, INVALID_ARGUMENT, NO_SUCH_FILE, INVALID_PROTOBUF, NOT_IMPLEMENTED = 1, 2, 3, 7, 9
LOAD_CANCELED = 12
TENSOR, SEQUENCE, MAP, OPTIONAL = 1, 2, 3, 6
FLOAT, INT64, STRING, INT4 = 1, 7, 8, 22
QUIET = 4

# An argument that is one of these types stands for a result of that type.
HANDLE, INT, SIZE, TEXT = c.c_void_p, c.c_int, c.c_size_t, c.c_char_p


class Status(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def array(kind, items):
    return (kind * len(items))(*(x.encode() if isinstance(x, str) else x for x in items))


def at(address, kind, count):
    return list((kind * count).from_address(address)) if count else []


def parse(text, opset=21):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1]>{text}'
    )


def to_c(argument):
    if isinstance(argument, str | Path):
        return str(argument).encode()
    if isinstance(argument, np.ndarray):
        return HANDLE(argument.ctypes.data)
    return c.c_int64(argument) if isinstance(argument, int) else argument


class Api:
    """`api.Name(...)` calls a function that returns a status, and returns its results."""

    def __init__(self, path):
        self.is_ours = path == OURS
        self.library = c.CDLL(str(path))
        self.library.OrtGetApiBase.restype = c.POINTER(HANDLE)
        base = self.library.OrtGetApiBase()
        self.get_api = c.CFUNCTYPE(HANDLE, c.c_uint32)(base[0])
        self.version = c.CFUNCTYPE(TEXT)(base[1])().decode()
        self.table = dict(zip(SLOTS, at(self.get_api(NEWEST), HANDLE, len(SLOTS)), strict=True))
        self.kept = []
        self.allocator = self.GetAllocatorWithDefaultOptions(HANDLE)
        self.cpu = self.CreateCpuMemoryInfo(0, 0, HANDLE)
        threading = self.CreateThreadingOptions(HANDLE)
        self.SetGlobalIntraOpNumThreads(threading, 1)
        self.env = self.CreateEnvWithGlobalThreadPools(QUIET, "tests", threading, HANDLE)
        self.DisableTelemetryEvents(self.env)
        self.release(ThreadingOptions=threading)

    def plain(self, result, name, *arguments):
        """Calls a function that returns something other than a status."""
        function = c.CFUNCTYPE(result)(self.table[name])
        function.argtypes = None
        return function(*map(to_c, arguments))

    def check(self, status):
        if status:
            code = self.plain(INT, "GetErrorCode", status)
            message = self.plain(TEXT, "GetErrorMessage", status).decode()
            self.release(Status=status)
            raise Status(code, message)

    def __getattr__(self, name):
        def call(*arguments):
            outs = {i: kind() for i, kind in enumerate(arguments) if isinstance(kind, type)}
            given = [c.byref(outs[i]) if i in outs else x for i, x in enumerate(arguments)]
            self.check(self.plain(HANDLE, name, *given))
            results = [x.value.decode() if type(x) is TEXT else x.value for x in outs.values()]
            return results[0] if len(results) == 1 else tuple(results)

        return call

    def release(self, **handles):
        for kind, handle in handles.items():
            self.plain(None, f"Release{kind}", handle)

    def take_text(self, address):
        text = c.string_at(address).decode()
        self.AllocatorFree(self.allocator, address)
        return text

    def options(self):
        options = self.CreateSessionOptions(HANDLE)
        self.DisablePerSessionThreads(options)
        return options

    def session(self, model, options=None):
        data = (parse(model) if isinstance(model, str) else model).SerializeToString()
        buffer = c.create_string_buffer(data, len(data))
        options = options or self.options()
        session = self.CreateSessionFromArray(self.env, buffer, len(data), options, HANDLE)
        c.memset(buffer, 0xFF, len(data))  # The session must not need it any more.
        return session

    def over(self, data, shape, element_type):
        self.kept.append(data)
        sizes = array(c.c_int64, shape)
        return self.CreateTensorWithDataAsOrtValue(
            self.cpu, data, data.nbytes, sizes, len(shape), element_type, HANDLE
        )

    def allocate(self, shape, element_type, allocator=None):
        return self.CreateTensorAsOrtValue(
            allocator or self.allocator, array(c.c_int64, shape), len(shape), element_type, HANDLE
        )

    def value(self, content):
        """An array of numbers is used in place."""
        if isinstance(content, int):
            return content
        if isinstance(content, list):
            items = array(HANDLE, [self.value(item) for item in content])
            return self.CreateValue(items, len(items), SEQUENCE, HANDLE)
        if isinstance(content, dict):
            parts = [self.value(np.array(list(x))) for x in (content.keys(), content.values())]
            return self.CreateValue(array(HANDLE, parts), 2, MAP, HANDLE)
        if content.dtype.kind == "U":
            value = self.allocate(content.shape, STRING)
            self.FillStringTensor(value, array(TEXT, content.ravel().tolist()), content.size)
            return value
        element_type = onnx.helper.np_dtype_to_tensor_dtype(content.dtype)
        return self.over(content, content.shape, element_type)

    def sizes(self, info):
        """The element type, and a number or a name for each axis."""
        rank = self.GetDimensionsCount(info, SIZE)
        sizes, names = (c.c_int64 * rank)(), (TEXT * rank)()
        self.GetDimensions(info, sizes, rank)
        self.GetSymbolicDimensions(info, names, rank)
        shape = [name.decode() or size for size, name in zip(sizes, names, strict=True)]
        return self.GetTensorElementType(info, INT), shape

    def describe(self, info):
        """Takes an OrtTypeInfo, and releases it."""
        kind = self.GetOnnxTypeFromTypeInfo(info, INT)
        if kind == TENSOR:
            result = self.sizes(self.CastTypeInfoToTensorInfo(info, HANDLE))
        elif kind == SEQUENCE:
            part = self.CastTypeInfoToSequenceTypeInfo(info, HANDLE)
            result = "sequence", self.describe(self.GetSequenceElementType(part, HANDLE))
        elif kind == MAP:
            part = self.CastTypeInfoToMapTypeInfo(info, HANDLE)
            values = self.describe(self.GetMapValueType(part, HANDLE))
            result = "map", self.GetMapKeyType(part, INT), values
        else:
            assert kind == OPTIONAL
            part = self.CastTypeInfoToOptionalTypeInfo(info, HANDLE)
            result = "optional", self.describe(self.GetOptionalContainedTypeInfo(part, HANDLE))
        self.release(TypeInfo=info)
        return result

    def raw(self, value):
        size = self.GetTensorSizeInBytes(value, SIZE)
        return c.string_at(self.GetTensorData(value, HANDLE), size)

    def read(self, value):
        """A tensor as nested lists, and a map as its pairs, in order."""
        if not self.HasValue(value, INT):
            return None
        if not self.IsTensor(value, INT):
            count = self.GetValueCount(value, SIZE)
            parts = [self.GetValue(value, i, self.allocator, HANDLE) for i in range(count)]
            contents = [self.take(part) for part in parts]
            is_map = self.GetValueType(value, INT) == MAP
            return list(zip(*contents, strict=True)) if is_map else contents
        info = self.GetTensorTypeAndShape(value, HANDLE)
        element_type, shape = self.sizes(info)
        count = self.GetTensorShapeElementCount(info, SIZE)
        self.release(TensorTypeAndShapeInfo=info)
        if element_type != STRING:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type)
            return np.frombuffer(self.raw(value), dtype).reshape(shape).tolist()
        length = self.GetStringTensorDataLength(value, SIZE)
        text, offsets = c.create_string_buffer(length), (SIZE * count)()
        self.GetStringTensorContent(value, text, length, offsets, count)
        ends = [*offsets[1:], length][:count]
        texts = [text.raw[a:b].decode() for a, b in zip(offsets, ends, strict=True)]
        return np.array(texts).reshape(shape).tolist()

    def take(self, value):
        content = self.read(value)
        self.release(Value=value)
        return content

    def run_arguments(self, feeds, outputs):
        """`outputs` has names, or for each name a tensor to write to, or None."""
        outputs = outputs if isinstance(outputs, dict) else dict.fromkeys(outputs)
        inputs = array(HANDLE, [self.value(x) for x in feeds.values()])
        results = array(HANDLE, [x if x is None else self.value(x) for x in outputs.values()])
        names = array(TEXT, list(feeds)), array(TEXT, list(outputs))
        return names[0], inputs, len(inputs), names[1], len(results), results

    def run_for_values(self, session, feeds, outputs, options=None):
        arguments = self.run_arguments(feeds, outputs)
        self.Run(session, options, *arguments)
        return list(arguments[-1])

    def run(self, session, feeds, outputs, options=None):
        return [self.take(x) for x in self.run_for_values(session, feeds, outputs, options)]


def floats(*values):
    return np.array(values, np.float32)
