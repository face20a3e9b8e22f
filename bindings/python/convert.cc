#include "convert.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>

namespace sard::python {
namespace {

nb::object Checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// What a signal handler raised, while the library's work unwinds.
thread_local std::unique_ptr<nb::python_error> interrupt;

// `call` calls into Python's C API, which throws nothing else.
template <class Call>
auto OrPark(const Call& call) {
  try {
    return call();
  } catch (...) {
    Park();
  }
}

// A graph that holds itself ends in a RecursionError.
struct RecursionGuard {
  RecursionGuard() {
    if (Py_EnterRecursiveCall(" in a nested graph or type")) throw nb::python_error();
  }
  ~RecursionGuard() { Py_LeaveRecursiveCall(); }
};

}  // namespace

nb::handle Import(const char* module, const char* name) {
  return nb::getattr(nb::module_::import_(module), name).release();
}

std::string Repr(nb::handle object) {
  static const nb::handle shortened = Import("sard._errors", "short_repr");
  return FromPython<std::string>(shortened(object));
}

void FailToConvert(nb::handle object, std::string_view expected) {
  throw InputError("got " + Repr(object) + ", of type " + nb::inst_name(object).c_str() +
                   ". Give " + std::string(expected) + ".");
}

std::shared_ptr<PyObject> Hold(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (!Py_IsInitialized()) return;
            const WithGil locked;
            Py_DECREF(held);
          }};
}

void Park() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

nb::object CallOrPark(nb::handle function, const nb::tuple& arguments) {
  return Checked(OrPark([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); }));
}

WithGil::WithGil() : state_(OrPark(PyGILState_Ensure)) {}

WithoutGil::~WithoutGil() {
  OrPark([&] { PyEval_RestoreThread(state_); });
  if (!interrupt || std::uncaught_exceptions() > 0) return;
  // The work ended before it could be stopped, so the exception comes a moment later.
  const auto raise = [](void* error) {
    const std::unique_ptr<nb::python_error> owned(static_cast<nb::python_error*>(error));
    owned->restore();
    return -1;
  };
  Py_AddPendingCall(raise, interrupt.release());
}

static bool IsMainThread() {
#if defined(__APPLE__)
  return pthread_main_np() != 0;
#else
  return syscall(SYS_gettid) == getpid();  // glibc has gettid only since 2.30.
#endif
}

bool WithoutGil::SignalHandlerRaised() {
  if (!IsMainThread()) return false;  // Only that one runs them.
  const WithGil locked;
  if (PyErr_CheckSignals() == 0) return false;
  interrupt = std::make_unique<nb::python_error>();
  return true;
}

bool RaiseInterrupt() {
  const std::unique_ptr<nb::python_error> raised = std::move(interrupt);
  if (raised) raised->restore();
  return raised != nullptr;
}

std::string Converter<std::string>::From(nb::handle object) {
  nb::object bytes = nb::borrow(object);
  if (PyUnicode_Check(object.ptr())) {
    bytes = Checked(PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape"));
  }
  if (!PyBytes_Check(bytes.ptr())) FailToConvert(object, "a string");
  return {PyBytes_AsString(bytes.ptr()), static_cast<size_t>(PyBytes_Size(bytes.ptr()))};
}

nb::object Converter<std::string>::To(const std::string& value) {
  return Checked(PyUnicode_DecodeUTF8(value.data(), std::ssize(value), "surrogateescape"));
}

Bytes Converter<Bytes>::From(nb::handle object) {
  if (nb::isinstance<Bytes>(object)) return nb::cast<const Bytes&>(object);
  if (!PyObject_CheckBuffer(object.ptr())) FailToConvert(object, "bytes");
  // This copies only what could change under us, such as a bytearray.
  const nb::bytes bytes(Checked(PyBytes_FromObject(object.ptr())));
  return {bytes.data(), bytes.size(), Hold(bytes)};
}

nb::object Converter<Bytes>::To(const Bytes& value) { return nb::cast(value, nb::rv_policy::copy); }

ErrorKind Converter<ErrorKind>::From(nb::handle object) {
  for (int i = 0; i <= static_cast<int>(ErrorKind::kCancelled); ++i) {
    const auto kind = static_cast<ErrorKind>(i);
    if (PyErr_GivenExceptionMatches(object.ptr(), To(kind).ptr())) return kind;
  }
  FailToConvert(object, "one of the subclasses of sard.Error");
}

nb::object Converter<ErrorKind>::To(const ErrorKind& value) {
  return nb::module_::import_("sard._errors").attr(std::string(ToString(value)).c_str());
}

ElementType Converter<ElementType>::From(nb::handle object) {
  static const nb::handle type = Import("sard._types", "ElementType");
  return static_cast<ElementType>(FromPython<int>(type.attr("of")(object)));
}

nb::object Converter<ElementType>::To(const ElementType& value) {
  static const nb::handle type = Import("sard._types", "ElementType");
  return type(static_cast<int>(value));
}

AttributeType Converter<AttributeType>::From(nb::handle object) {
  static const nb::handle type = Import("sard._types", "AttributeType");
  return static_cast<AttributeType>(FromPython<int>(type.attr("of")(object)));
}

nb::object Converter<AttributeType>::To(const AttributeType& value) {
  static const nb::handle type = Import("sard._types", "AttributeType");
  return type(static_cast<int>(value));
}

Shape Converter<Shape>::From(nb::handle object) { return FromPython<std::vector<int64_t>>(object); }

nb::object Converter<Shape>::To(const Shape& value) {
  return nb::tuple(ToPython(value.ToVector()));
}

Dim Converter<Dim>::From(nb::handle object) {
  if (nb::isinstance<Dim>(object)) return nb::cast<const Dim&>(object);
  if (object.is_none()) return Dim::Unknown();
  if (PyUnicode_Check(object.ptr())) return Dim::Symbol(FromPython<std::string>(object));
  if (!PyIndex_Check(object.ptr())) FailToConvert(object, "an integer, a name, a Dim or None");
  return FromPython<int64_t>(object);
}

nb::object Converter<Dim>::To(const Dim& value) {
  return value.is_number() ? ToPython(value.number()) : nb::cast(value, nb::rv_policy::copy);
}

Metadata Converter<Metadata>::From(nb::handle object) {
  Metadata entries;
  for (const nb::handle pair : Pairs(object)) {
    std::string key = FromPython<std::string>(pair[0]);
    entries.emplace_back(std::move(key), FromPython<std::string>(pair[1]));
  }
  return entries;
}

// A faulty model may repeat a key, which a dict would hide from the checker.
nb::object Converter<Metadata>::To(const Metadata& value) {
  if (value.empty()) return nb::dict();
  nb::list pairs;
  for (const auto& [key, text] : value) pairs.append(nb::make_tuple(ToPython(key), ToPython(text)));
  nb::object entries = nb::handle(&PyDict_Type)(pairs);
  return nb::len(entries) == value.size() ? entries : pairs;
}

nb::tuple Items(nb::handle object) {
  PyObject* const raw = object.ptr();
  const bool iterable =
      PyType_GetSlot(Py_TYPE(raw), Py_tp_iter) != nullptr || PySequence_Check(raw);
  if (!iterable || PyUnicode_Check(raw) || PyBytes_Check(raw) || PyDict_Check(raw)) {
    FailToConvert(object, "a list");
  }
  return nb::tuple(object);
}

nb::tuple Pairs(nb::handle object) {
  if (nb::hasattr(object, "items")) return Items(object.attr("items")());
  if (!PyList_Check(object.ptr())) FailToConvert(object, "a dict");
  nb::tuple pairs = Items(object);
  for (const nb::handle pair : pairs) {
    if (!PyTuple_Check(pair.ptr()) || nb::len(pair) != 2) FailToConvert(object, "a dict");
  }
  return pairs;
}

size_t PositionAmong(nb::handle name, const std::vector<std::string>& names) {
  const auto found = std::find(names.begin(), names.end(), FromPython<std::string>(name));
  if (found == names.end()) FailToConvert(name, "one of " + Repr(ToPython(names)));
  return found - names.begin();
}

Record::Record(const char* class_name, std::initializer_list<Field> fields)
    : class_name_(class_name), fields_(fields) {
  if (class_name) class_ = Import("sard", class_name);
  for (const Field& field : fields) {
    keys_.push_back(Checked(PyUnicode_InternFromString(field.name)).release());
  }
}

nb::object Record::Build(const void* record) const {
  const RecursionGuard guard;
  // This goes round __init__, which is for people, and round a frozen class's __setattr__.
  nb::object object =
      Checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(class_.ptr()), 0));
  for (size_t i = 0; i < fields_.size(); ++i) {
    const nb::object value = fields_[i].get(record);
    if (PyObject_GenericSetAttr(object.ptr(), keys_[i].ptr(), value.ptr()) != 0) {
      throw nb::python_error();
    }
  }
  return object;
}

void Record::Fill(void* record, nb::handle object) const {
  const RecursionGuard guard;
  if (class_name_ && !nb::isinstance(object, class_)) {
    FailToConvert(object, std::string("a sard.") + class_name_);
  }
  for (size_t i = 0; i < fields_.size(); ++i) {
    const nb::object value =
        class_name_ ? nb::getattr(object, keys_[i]) : object.attr("get")(keys_[i]);
    try {
      if (!value.is_none()) fields_[i].set(record, value);
    } catch (Error& error) {
      error.AddPlace((class_name_ ? std::string(class_name_) + "." : "") + fields_[i].name);
      throw;
    }
  }
}

}  // namespace sard::python
