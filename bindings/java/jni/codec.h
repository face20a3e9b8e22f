// How arguments and results cross between Java and C++. Encoder.java describes the format.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <unordered_map>

#include "fields.h"
#include "jvm.h"

namespace sard::java {

// Refuses more bytes than a Java array holds.
jsize CheckedLength(size_t bytes);

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;
template <class T>
concept Struct = requires(T& x) { Fields(x); };

class Decoder {
 public:
  explicit Decoder(jobjectArray message);

  template <class T>
  T Get() {
    T value{};
    Read(value);
    return value;
  }

 private:
  void Read(float& x);
  void Read(std::string& x);
  void Read(Bytes& x);
  void Read(CopiedBytes& x) { Read(x.bytes); }
  void Read(Dim& x);
  void Read(ValueType& x);
  void Read(Value& x);
  void Read(Tensor& x) { x = Get<Value>().tensor(); }
  void Read(TypeSet& x);
  void Read(Port& x);
  void Read(Registry& x) { x = *Get<std::shared_ptr<Registry>>(); }
  void Read(Ref& x);
  template <Number T>
  void Read(T& x) {
    x = static_cast<T>(Word());
  }
  template <Struct T>
  void Read(T& x) {
    std::apply([&](auto... field) { (Read(field.value), ...); }, Fields(x));
  }
  template <class... T>
  void Read(std::tuple<T...>& x) {
    std::apply([&](auto&... field) { (Read(field), ...); }, x);
  }
  template <class A, class B>
  void Read(std::pair<A, B>& x) {
    Read(x.first);
    Read(x.second);
  }
  template <class T>
  void Read(std::vector<T>& x) {
    for (int64_t left = Word(); left > 0; --left) Read(x.emplace_back());
  }
  template <class T>
  void Read(std::optional<T>& x) {
    if (Word()) x = Get<T>();
  }
  template <class T>
  void Read(std::map<std::string, T>& x) {
    for (int64_t left = Word(); left > 0; --left) x.insert(Get<std::pair<std::string, T>>());
  }
  template <class T>
  void Read(std::shared_ptr<T>& x) {
    x = std::any_cast<std::shared_ptr<T>>(OpenHandle());
  }

  int64_t Word();
  std::string_view Take(size_t size);
  jobject NextObject();
  std::any OpenHandle();
  Tensor ReadTensor();

  jobjectArray message_;
  std::string bytes_;
  size_t position_ = 0;
  jsize next_object_ = 1;
};

class Encoder {
 public:
  template <class... T>
  void Put(const T&... values) {
    (Write(values), ...);
  }
  jobjectArray Finish();

 private:
  void Write(float x);
  void Write(double x);
  void Write(std::string_view x);
  void Write(const std::string& x) { Write(std::string_view(x)); }
  void Write(const Bytes& x);
  void Write(const CopiedBytes& x);
  void Write(const Dim& x);
  void Write(const ValueType& x);
  void Write(const Value& x);
  void Write(const Tensor& x);
  void Write(const TypeSet& x) { Write(x.Names()); }
  void Write(const Port& x);
  template <Number T>
  void Write(const T& x) {
    Word(static_cast<int64_t>(x));
  }
  template <Struct T>
  void Write(const T& x) {
    std::apply([&](auto... field) { Put(field.value...); }, Fields(const_cast<T&>(x)));
  }
  template <class... T>
  void Write(const std::tuple<T...>& x) {
    std::apply([&](const auto&... field) { Put(field...); }, x);
  }
  template <class A, class B>
  void Write(const std::pair<A, B>& x) {
    Put(x.first, x.second);
  }
  template <class T>
  void Write(const std::vector<T>& x) {
    Write(std::span(x));
  }
  template <class T>
  void Write(std::span<T> x) {
    Write(x.size());
    for (const T& item : x) Write(item);
  }
  template <class T>
  void Write(const std::optional<T>& x) {
    Write(x.has_value());
    if (x) Write(*x);
  }
  template <class T>
  void Write(const std::map<std::string, T>& x) {
    Write(x.size());
    for (const auto& entry : x) Write(entry);
  }
  template <class T>
  void Write(const std::shared_ptr<T>& x) {
    objects_.emplace_back([x] { return NewHandle(x); });
  }

  void Word(int64_t x);

  std::string bytes_;
  // Each is made only when its place in the message exists, so few local references are live.
  std::vector<std::function<jobject()>> objects_;
};

// What Native.call can ask for, by name.
class Operations {
 public:
  using Operation = std::function<void(Decoder&, Encoder&)>;

  // The signature of `function` says how to decode its arguments and encode its result.
  template <class F>
  void Add(std::string name, F function) {
    table_.emplace(std::move(name), Wrap(+function));
  }
  const Operation& at(const std::string& name) const { return table_.at(name); }

 private:
  template <class Result, class... Arguments>
  static Operation Wrap(Result (*function)(Arguments...)) {
    return [function](Decoder& in, Encoder& out) {
      auto arguments = in.Get<std::tuple<std::decay_t<Arguments>...>>();
      if constexpr (std::is_void_v<Result>) {
        std::apply(function, arguments);
      } else {
        out.Put(std::apply(function, arguments));
      }
    };
  }

  std::unordered_map<std::string, Operation> table_;
};

void AddModelOperations(Operations& operations);
void AddToolkitOperations(Operations& operations);
void AddSchemaOperations(Operations& operations);
void AddSessionOperations(Operations& operations);
const Operations& AllOperations();

using Name = const std::string&;
using Names = const std::vector<std::string>&;

}  // namespace sard::java
