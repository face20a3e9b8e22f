// How C++ values cross into Python and back.
//
// Python never holds a reference into a C++ container. A plain struct is a dataclass there, and is
// copied field by field in each direction, so nothing can dangle. Only tensors share their memory.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <concepts>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sard/cancel.h"
#include "sard/error.h"
#include "sard/model.h"

namespace sard::python {

namespace nb = nanobind;

// Converter<T>::From and ::To. The first throws an InputError that says what was expected.
template <class T>
struct Converter {  // For a class that nanobind wraps.
  static T From(nb::handle object);
  static nb::object To(const T& value) { return nb::cast(value, nb::rv_policy::copy); }
};

template <class T>
T FromPython(nb::handle object) {
  return Converter<T>::From(object);
}
template <class T>
nb::object ToPython(const T& value) {
  return Converter<T>::To(value);
}
// A sard.Model stays in this form until Python first looks inside it. The GIL guards it.
struct PackedModel {
  Model model;
};
nb::object ToPython(Model&& model);
template <class First, class Second>
nb::object ToPython(std::pair<First, Second>&& pair) {
  return nb::make_tuple(ToPython(std::move(pair.first)), ToPython(std::move(pair.second)));
}

// A name in one of the package's modules. Keep it in a static: it is never released.
nb::handle Import(const char* module, const char* name);
std::string Repr(nb::handle object);
[[noreturn]] void FailToConvert(nb::handle object, std::string_view expected);
// Shares the object with C++, which may let go of it on any thread, or after Python has ended.
std::shared_ptr<PyObject> Hold(nb::handle object);

// At exit, Python ends a daemon thread by unwinding it, which C++ frames do not survive. These
// park the thread instead, as Python itself does from 3.14.
[[noreturn]] void Park();
nb::object CallOrPark(nb::handle function, const nb::tuple& arguments);

class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Signal handlers still run. If one raises, as for Ctrl-C, the library's work is cancelled.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  bool SignalHandlerRaised();

  PyThreadState* state_ = PyEval_SaveThread();
  CancelScope signals_{[this] { return SignalHandlerRaised(); }};
};

// Raises what a signal handler raised to cancel this thread's work, if one did.
bool RaiseInterrupt();

template <class T>
T Converter<T>::From(nb::handle object) {
  if (!nb::isinstance<T>(object)) FailToConvert(object, nb::type_name(nb::type<T>()).c_str());
  return nb::cast<const T&>(object);
}

#define SARD_CONVERTER(Type)                 \
  template <>                                \
  struct Converter<Type> {                   \
    static Type From(nb::handle object);     \
    static nb::object To(const Type& value); \
  }

SARD_CONVERTER(std::string);  // Bytes that are not UTF-8 travel as surrogate escapes.
SARD_CONVERTER(Bytes);
SARD_CONVERTER(ErrorKind);  // The exception's class.
SARD_CONVERTER(ElementType);
SARD_CONVERTER(AttributeType);
SARD_CONVERTER(Shape);
SARD_CONVERTER(Dim);
SARD_CONVERTER(ValueType);
SARD_CONVERTER(Metadata);
SARD_CONVERTER(Model);
SARD_CONVERTER(Tensor);  // These two copy. See values.h for the ways that do not.
SARD_CONVERTER(Value);

template <>
struct Converter<nb::object> {
  static nb::object From(nb::handle object) { return nb::borrow(object); }
  static nb::object To(const nb::object& value) { return value; }
};

template <class T>
  requires std::is_arithmetic_v<T>
struct Converter<T> {
  static T From(nb::handle object) {
    if constexpr (std::same_as<T, bool>) {
      return static_cast<bool>(nb::bool_(object));
    } else if constexpr (std::floating_point<T>) {
      double value = 0;
      if (!nb::try_cast(object, value)) FailToConvert(object, "a number");
      return static_cast<T>(value);
    } else {
      T value = 0;
      if (PyIndex_Check(object.ptr()) && nb::try_cast(object, value)) return value;
      FailToConvert(object, "an integer from " + std::to_string(std::numeric_limits<T>::min()) +
                                " to " + std::to_string(std::numeric_limits<T>::max()));
    }
  }
  static nb::object To(T value) { return nb::cast(value); }
};

template <class T>
struct Converter<std::optional<T>> {
  static std::optional<T> From(nb::handle object) {
    if (object.is_none()) return std::nullopt;
    return FromPython<T>(object);
  }
  static nb::object To(const std::optional<T>& value) {
    return value ? ToPython(*value) : nb::none();
  }
};

// A snapshot of any iterable but a string or a dict.
nb::tuple Items(nb::handle object);
// The same for a mapping's items, or an iterable of pairs.
nb::tuple Pairs(nb::handle object);

template <class T>
struct Converter<std::vector<T>> {
  static std::vector<T> From(nb::handle object) {
    const nb::tuple items = Items(object);
    std::vector<T> values;
    values.reserve(items.size());
    for (const nb::handle item : items) values.push_back(FromPython<T>(item));
    return values;
  }
  static nb::object To(const std::vector<T>& values) {
    nb::list items;
    for (const T& value : values) items.append(ToPython(value));
    return items;
  }
};

template <class T>
struct Converter<std::map<std::string, T>> {
  static std::map<std::string, T> From(nb::handle object) {
    std::map<std::string, T> values;
    for (const nb::handle pair : Pairs(object)) {
      values.insert_or_assign(FromPython<std::string>(pair[0]), FromPython<T>(pair[1]));
    }
    return values;
  }
  static nb::object To(const std::map<std::string, T>& values) {
    nb::dict items;
    for (const auto& [key, value] : values) items[ToPython(key)] = ToPython(value);
    return items;
  }
};

// The overloads that describe a type take this, so that they are found wherever they are declared.
template <class T>
struct Tag {};

// An enum is a string in Python, if `Names(Tag<T>)` lists its names in order.
size_t PositionAmong(nb::handle name, const std::vector<std::string>& names);

template <class T>
  requires requires { Names(Tag<T>()); }
struct Converter<T> {
  static T From(nb::handle object) {
    return static_cast<T>(PositionAmong(object, Names(Tag<T>())));
  }
  static nb::object To(T value) { return ToPython(Names(Tag<T>()).at(static_cast<size_t>(value))); }
};

// How a struct maps to a dataclass of the package.
class Record {
 public:
  struct Field {
    const char* name;
    nb::object (*get)(const void* record);
    void (*set)(void* record, nb::handle value);
  };

  Record(const char* class_name, std::initializer_list<Field> fields);
  nb::object Build(const void* record) const;
  // Reads an instance. Options have no class, and come in a dict. None leaves a field as it is.
  void Fill(void* record, nb::handle object) const;

 private:
  const char* class_name_;
  nb::handle class_;
  std::vector<Field> fields_;
  std::vector<nb::handle> keys_;
};

template <class T, auto Member>
constexpr Record::Field FieldOf(const char* name) {
  return {name, [](const void* record) { return ToPython(static_cast<const T*>(record)->*Member); },
          [](void* record, nb::handle value) {
            auto& member = static_cast<T*>(record)->*Member;
            member = FromPython<std::remove_reference_t<decltype(member)>>(value);
          }};
}

// Defines `Describe(Tag<Type>)`. The fields are written as SARD_FIELD(member).
#define SARD_RECORD(Type, class_name, ...)                 \
  const Record& Describe(Tag<Type>) {                      \
    using Self = Type;                                     \
    static const Record record(class_name, {__VA_ARGS__}); \
    return record;                                         \
  }
#define SARD_FIELD(member) FieldOf<Self, &Self::member>(#member)

template <class T>
  requires requires { Describe(Tag<T>()); }
struct Converter<T> {
  static T From(nb::handle object) {
    T record{};
    Describe(Tag<T>()).Fill(&record, object);
    return record;
  }
  static nb::object To(const T& record) { return Describe(Tag<T>()).Build(&record); }
};

// An argument of any type, None included.
using Argument = std::optional<nb::handle>;

template <class Parameter>
std::decay_t<Parameter> FromArgument(const Argument& argument) {
  return FromPython<std::decay_t<Parameter>>(argument.value_or(Py_None));
}

template <class>
using ArgumentFor = Argument;

template <class Call>
nb::object ResultOf(const Call& call) {
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
    return nb::none();
  } else {
    return ToPython(call());
  }
}

// These wrap a function for nanobind's `def`, converting its arguments and its result.
template <class Result, class... Parameters>
auto Converting(Result (*function)(Parameters...)) {
  return [function](ArgumentFor<Parameters>... arguments) {
    return ResultOf([&] { return function(FromArgument<Parameters>(arguments)...); });
  };
}

template <class Result, class Self, class... Parameters>
auto Method(Result (*function)(Self&, Parameters...)) {
  return [function](Self& self, ArgumentFor<Parameters>... arguments) {
    return ResultOf([&] { return function(self, FromArgument<Parameters>(arguments)...); });
  };
}

// For long work, during which other Python threads may run.
template <class Result, class... Parameters>
auto Unlocked(Result (*function)(Parameters...)) {
  return [function](ArgumentFor<Parameters>... arguments) {
    const auto call = [function](std::decay_t<Parameters>&&... values) {
      const WithoutGil unlocked;
      return function(std::move(values)...);
    };
    return ResultOf([&] { return call(FromArgument<Parameters>(arguments)...); });
  };
}

}  // namespace sard::python
