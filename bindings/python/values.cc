#include "values.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/ndarray.h>
#include <numpy/arrayobject.h>

#include <array>
#include <bit>

#include "bindings.h"

namespace sard::python {
namespace {

PyArrayObject* AsArray(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

// Looked up on first use, so that ml_dtypes is imported only if it is needed.
PyArray_Descr* DtypeOf(ElementType type) {
  static std::array<PyObject*, static_cast<size_t>(kLastElementType) + 1> dtypes;
  PyObject*& dtype = dtypes.at(static_cast<size_t>(type));
  if (!dtype) dtype = nb::getattr(ToPython(type), "dtype").release().ptr();
  return reinterpret_cast<PyArray_Descr*>(dtype);
}

ElementType TypeOfArray(PyArrayObject* array) {
  constexpr ElementType kSigned[] = {kInt8, kInt16, kInt32, kInt64};
  constexpr ElementType kUnsigned[] = {kUInt8, kUInt16, kUInt32, kUInt64};
  const int log_size = std::countr_zero(static_cast<size_t>(PyArray_ITEMSIZE(array)));
  if (PyArray_ISSIGNED(array)) return kSigned[log_size];
  if (PyArray_ISUNSIGNED(array)) return kUnsigned[log_size];
  switch (PyArray_TYPE(array)) {
    case NPY_FLOAT: return kFloat32;
    case NPY_DOUBLE: return kFloat64;
    case NPY_BOOL: return kBool;
    case NPY_OBJECT: return kString;
    default: return FromPython<ElementType>(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
  }
}

bool IsPlainArray(nb::handle object) {
  return PyArray_CheckExact(object.ptr()) && PyArray_ISCARRAY_RO(AsArray(object)) &&
         !PyArray_ISSTRING(AsArray(object)) && PyArray_DESCR(AsArray(object))->kind != 'T';
}

Shape ShapeOfArray(PyArrayObject* array) {
  return Shape(std::span<const int64_t>(PyArray_DIMS(array), PyArray_NDIM(array)));
}

Tensor ViewOfArray(nb::handle object, ElementType declared, std::vector<nb::object>& sources) {
  nb::object source = nb::borrow(object);
  if (!IsPlainArray(source)) {
    static const nb::handle plain_array = Import("sard._types", "plain_array");
    source = CallOrPark(plain_array, nb::make_tuple(source, ToPython(declared)));
  }
  PyArrayObject* const array = AsArray(source);
  const ElementType type = TypeOfArray(array);
  sources.push_back(std::move(source));
  if (type != kString) return Tensor::View(type, ShapeOfArray(array), PyArray_DATA(array));

  Tensor strings(kString, ShapeOfArray(array));
  auto* const items = static_cast<PyObject**>(PyArray_DATA(array));
  for (int64_t i = 0; i < strings.size(); ++i) {
    strings.data<std::string>()[i] = FromPython<std::string>(items[i] ? items[i] : Py_None);
  }
  return strings;
}

Value ViewOfMap(nb::handle object, const ValueType& declared, std::vector<nb::object>& sources) {
  nb::list keys;
  std::vector<Value> items;
  for (const nb::handle pair : Pairs(object)) {
    keys.append(pair[0]);
    // A NumPy scalar here is a number that a calculation gave, so it takes the declared type too.
    nb::object item = pair[1];
    if (declared.item().is_known() && PyArray_IsScalar(item.ptr(), Generic)) {
      item = item.attr("item")();
    }
    items.push_back(ViewOfPython(item, declared.item(), sources));
  }
  const bool guess = items.empty() && declared.element_type() == kUndefined;
  return Value::Map(ViewOfArray(keys, guess ? kInt64 : declared.element_type(), sources),
                    std::move(items));
}

// Where no type is declared, a list of numbers is a tensor, and any other list is a sequence.
ValueKind GuessKind(nb::handle object) {
  if (object.is_none()) return ValueKind::kOptional;
  if (PyDict_Check(object.ptr())) return ValueKind::kMap;
  if (!PyList_Check(object.ptr())) return ValueKind::kTensor;
  if (nb::len(object) == 0) return ValueKind::kSequence;
  const nb::object first = object[0];
  const bool nested = PyArray_Check(first.ptr()) || PyDict_Check(first.ptr());
  return nested ? ValueKind::kSequence : ValueKind::kTensor;
}

// Without `data`, NumPy allocates.
nb::object NewArray(ElementType type, const Shape& shape, const int64_t* strides, const void* data,
                    Access access, std::shared_ptr<const void> owner) {
  PyArray_Descr* const dtype = DtypeOf(type);
  Py_INCREF(reinterpret_cast<PyObject*>(dtype));
  const int flags = data && access == Access::kWritable ? NPY_ARRAY_WRITEABLE : 0;
  nb::object array =
      nb::steal(PyArray_NewFromDescr(&PyArray_Type, dtype, shape.rank(), shape.begin(), strides,
                                     const_cast<void*>(data), flags, nullptr));
  if (!array.is_valid()) throw nb::python_error();
  if (!data) return array;
  using Owner = std::shared_ptr<const void>;
  nb::capsule base(new Owner(std::move(owner)),
                   [](void* held) noexcept { delete static_cast<Owner*>(held); });
  PyArray_SetBaseObject(AsArray(array), base.release().ptr());
  return array;
}

nb::object ShareTensor(const Tensor& tensor, Access access) {
  if (tensor.type() != kString) {
    return NewArray(tensor.type(), tensor.shape(), nullptr, tensor.bytes(), access, tensor.owner());
  }
  nb::object array = NewArray(kString, tensor.shape(), nullptr, nullptr, access, nullptr);
  auto* const items = static_cast<PyObject**>(PyArray_DATA(AsArray(array)));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    Py_XDECREF(std::exchange(items[i], ToPython(tensor.data<std::string>()[i]).release().ptr()));
  }
  return array;
}

nb::object KeysOf(const Value& map) {
  return ShareTensor(map.keys(), Access::kWritable).attr("tolist")();
}

nb::object ShareMap(const Value& map, nb::handle keys, Access access) {
  nb::dict result;
  for (size_t i = 0; i < map.items().size(); ++i) {
    const Value& item = map.items()[i];
    const bool is_scalar = item.is_tensor() && item.tensor().rank() == 0;
    if (is_scalar && item.element_type() == kFloat32) {  // ZipMap makes one for each row and class.
      result[keys[i]] = nb::float_(*item.tensor().data<float>());
    } else {
      const nb::object value = ShareWithPython(item, access);
      result[keys[i]] = is_scalar ? value.attr("item")() : value;
    }
  }
  return result;
}

// With the type codes of DLPack 1.1. It packs the types of fewer than 8 bits, and we do not.
std::optional<nb::dlpack::dtype> DlpackType(ElementType type) {
  const auto coded = [&](uint8_t code) {
    return nb::dlpack::dtype{code, static_cast<uint8_t>(BitWidth(type)), 1};
  };
  if (BitWidth(type) < 8) return std::nullopt;
  switch (type) {
    case kBFloat16: return coded(4);
    case kComplex64:
    case kComplex128: return coded(5);
    case kBool: return coded(6);
    case kFloat8E4M3FN: return coded(10);
    case kFloat8E4M3FNUZ: return coded(11);
    case kFloat8E5M2: return coded(12);
    case kFloat8E5M2FNUZ: return coded(13);
    case kFloat8E8M0: return coded(14);
    default: return coded(IsSignedInteger(type) ? 0 : IsUnsignedInteger(type) ? 1 : 2);
  }
}

nb::object FromDlpack(nb::handle object) {
  using Imported = nb::ndarray<nb::ro, nb::device::cpu>;
  Imported source;
  if (!nb::try_cast(object, source, false)) FailToConvert(object, "a DLPack tensor on the CPU");
  for (ElementType type = kFloat32; IsKnown(type);
       type = static_cast<ElementType>(static_cast<int>(type) + 1)) {
    if (DlpackType(type) != source.dtype()) continue;
    Shape strides;
    for (size_t i = 0; i < source.ndim(); ++i)
      strides.push_back(source.stride(i) * ElementSize(type));
    const Shape shape(std::span(source.shape_ptr(), source.ndim()));
    return NewArray(type, shape, strides.begin(), source.data(), Access::kReadOnly,
                    std::make_shared<Imported>(source));
  }
  FailToConvert(object, "a tensor of one of ONNX's element types, with 8 bits or more");
}

nb::object ToDlpack(nb::handle object) {
  std::vector<nb::object> sources;
  Tensor tensor = ViewOfArray(object, kUndefined, sources);
  const auto type = DlpackType(tensor.type());
  if (!type) FailToConvert(object, "an array of numbers with 8 bits or more");
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto exported = [&]<class Array>(Tag<Array>) {
    return nb::cast(Array(tensor.bytes(), shape.size(), shape.data(), sources[0], nullptr, *type,
                          nb::device::cpu::value));
  };
  return PyArray_ISWRITEABLE(AsArray(sources[0]))
             ? exported(Tag<nb::ndarray<nb::array_api>>())
             : exported(Tag<nb::ndarray<nb::array_api, nb::ro>>());
}

nb::object ShareSequence(const Value& sequence, Access access) {
  nb::list items;
  nb::object keys;  // ZipMap's maps share their keys, so they are converted once.
  const Tensor* converted = nullptr;
  for (const Value& item : sequence.items()) {
    if (item.kind() != ValueKind::kMap) {
      items.append(ShareWithPython(item, access));
      continue;
    }
    if (!converted || !Identical(*converted, item.keys())) keys = KeysOf(item);
    converted = &item.keys();
    items.append(ShareMap(item, keys, access));
  }
  return items;
}

int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
  const Bytes& bytes = *nb::inst_ptr<Bytes>(self);
  try {
    char* const data = const_cast<char*>(bytes.empty() ? "" : bytes.data());
    return PyBuffer_FillInfo(view, self, data, static_cast<Py_ssize_t>(bytes.size()), 1, flags);
  } catch (const Error& error) {
    PyErr_SetObject(ToPython(error.kind()).ptr(), ToPython(std::string(error.what())).ptr());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  view->obj = nullptr;
  return -1;
}

void BindBytes(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)}, {}};
  nb::class_<Bytes>(module, "Bytes", nb::type_slots(slots), nb::is_final(),
                    "Read-only bytes. Those of a file are read when they are needed.")
      .def(nb::new_([](nb::handle content) { return FromPython<Bytes>(content); }),
           nb::arg("content"))
      .def("__len__", &Bytes::size)
      .def("__repr__",
           Method(+[](const Bytes& self) { return "<" + std::to_string(self.size()) + " bytes>"; }))
      .def(
          "__eq__",
          [](const Bytes& self, nb::handle other) {
            return PyObject_CheckBuffer(other.ptr()) &&
                   self.Loaded().view() == FromPython<Bytes>(other).Loaded().view();
          },
          nb::is_operator())
      .def("__deepcopy__", [](nb::handle self, nb::handle) { return nb::borrow(self); })
      .def("__reduce__", [](const Bytes& self) {
        return nb::make_tuple(nb::type<Bytes>(),
                              nb::make_tuple(nb::bytes(self.Loaded().data(), self.size())));
      });
}

}  // namespace

Value ViewOfPython(nb::handle object, const ValueType& declared, std::vector<nb::object>& sources) {
  switch (declared.is_known() ? declared.kind() : GuessKind(object)) {
    case ValueKind::kOptional:
      if (object.is_none()) return Value::EmptyOptional();
      return Value::Optional(ViewOfPython(object, declared.item(), sources));
    case ValueKind::kSequence: {
      if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr())) {
        FailToConvert(object, "a list, as the type is " + ToString(declared));
      }
      std::vector<Value> items;
      for (const nb::handle item : Items(object)) {
        items.push_back(ViewOfPython(item, declared.item(), sources));
      }
      return Value::Sequence(std::move(items), declared.item().element_type());
    }
    case ValueKind::kMap: return ViewOfMap(object, declared, sources);
    default:
      if (object.is_none() || PyDict_Check(object.ptr())) {
        FailToConvert(object, "an array, as the type is " + ToString(declared));
      }
      return ViewOfArray(object, declared.element_type(), sources);
  }
}

std::map<std::string, Value> InputsFor(const Model& model, nb::handle inputs) {
  std::map<std::string, ValueType> declared;
  for (const ValueInfo& input : model.graph.inputs) declared[input.name] = input.type;
  std::map<std::string, Value> values;
  std::vector<nb::object> sources;
  for (const nb::handle pair : Pairs(inputs)) {
    const auto name = FromPython<std::string>(pair[0]);
    values[name] = ViewOfPython(pair[1], declared[name], sources).Owned();
  }
  return values;
}

Tensor WritableViewOfArray(nb::handle object) {
  PyArrayObject* const array = AsArray(object);
  if (!PyArray_Check(object.ptr()) || !PyArray_ISCARRAY(array) || TypeOfArray(array) == kString) {
    FailToConvert(object, "a NumPy array of numbers that is writable, aligned and C-contiguous");
  }
  return Tensor::View(TypeOfArray(array), ShapeOfArray(array), PyArray_DATA(array), Hold(object));
}

nb::object ShareWithPython(const Value& value, Access access) {
  if (value.is_tensor()) return ShareTensor(value.tensor(), access);
  if (value.kind() == ValueKind::kMap) return ShareMap(value, KeysOf(value), access);
  if (value.kind() == ValueKind::kSequence) return ShareSequence(value, access);
  return value.items().empty() ? nb::none() : ShareWithPython(value.items()[0], access);
}

Tensor Converter<Tensor>::From(nb::handle object) {
  std::vector<nb::object> sources;
  return ViewOfArray(object, kUndefined, sources).Clone();
}

nb::object Converter<Tensor>::To(const Tensor& value) { return ToPython(Value(value)); }

Value Converter<Value>::From(nb::handle object) {
  std::vector<nb::object> sources;
  return ViewOfPython(object, {}, sources).Owned();
}

nb::object Converter<Value>::To(const Value& value) {
  return ShareWithPython(value.Clone(), Access::kWritable);
}

void BindValues(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  BindBytes(module);
  module.def("from_dlpack", FromDlpack, nb::arg("tensor"),
             "A read-only NumPy view of another library's tensor, bfloat16 and float8 included.");
  module.def("to_dlpack", ToDlpack, nb::arg("array"),
             "A view for another library's from_dlpack, bfloat16 and float8 included.");
  module.def("type_of_value", Converting(+[](const nb::object& value) {
               std::vector<nb::object> sources;
               return ValueType::Of(ViewOfPython(value, {}, sources));
             }));
}

}  // namespace sard::python
