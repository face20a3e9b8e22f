// What the functions of the C API share: their handles, the checks of their arguments, and the
// turning of exceptions into statuses.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/format.h"
#include "sard/limits.h"
#include "sard/model.h"
#include "sard/sard.h"

struct sard_value {
  sard::Value value;
};

struct sard_model {
  sard::Model model;
  sard::Limits limits;
};

namespace sard::c {

sard_status ToStatus(ErrorKind kind);
// Within a `catch`: keeps the exception's message for this thread, and gives its status.
sard_status RecordFailure(const char* function) noexcept;

template <class Pointer>
void Clear(Pointer* result) {
  if (result) *result = {};
}

// Runs the body of a C function. The results are cleared first, so the body sets them last.
template <class Body, class... Results>
sard_status Guard(const char* function, const Body& body, Results*... results) noexcept {
  (Clear(results), ...);
  try {
    if ((!results || ...)) Fail<InputError>("a result is NULL. Pass the address of a variable.");
    body();
    return SARD_OK;
  } catch (...) {
    return RecordFailure(function);
  }
}

[[noreturn]] void FailNull(const char* name);

template <class T>
T* NonNull(T* argument, const char* name) {
  if (!argument) FailNull(name);
  return argument;
}

template <class T>
std::span<const T> Array(const T* items, size_t count, const char* name) {
  return {count == 0 ? items : NonNull(items, name), count};
}

void ReadOptions(const void* given, void* known, size_t known_size);

// The caller's options, whichever release's header it was compiled with.
template <class Options>
Options Read(const Options* given) {
  Options options{};
  if (given) ReadOptions(given, &options, sizeof options);
  return options;
}

int64_t InRange(int64_t value, int64_t most, const char* name);  // From 0.
void CheckFlags(uint64_t flags, uint64_t known);
void CheckIndex(size_t index, size_t count, const char* what);

[[noreturn]] void FailRepeated(const char* name);

template <class T>
void AddOnce(std::map<std::string, T>& map, const char* name, T value) {
  if (!map.emplace(NonNull(name, "a name"), std::move(value)).second) FailRepeated(name);
}

std::vector<std::string> ReadNames(const char* const* names, size_t count, const char* name);
std::map<std::string, int64_t> ReadDims(const sard_dim* dims, size_t count);
Shape ReadShape(const int64_t* shape, size_t rank);

}  // namespace sard::c
