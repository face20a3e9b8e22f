#include "c_api/boundary.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <stdexcept>

#include "base/per_thread.h"

namespace sard::c {
namespace {

struct MessageStorage : std::string {};
thread_local const char* last_message = "";

sard_status Record(sard_status status, const char* function, const char* cause) noexcept {
  try {
    last_message = PerThread<MessageStorage>().assign(function).append(": ").append(cause).c_str();
  } catch (const std::bad_alloc&) {
    last_message = "memory ran out while a failure was being reported.";
  }
  return status;
}

}  // namespace

sard_status ToStatus(ErrorKind kind) {
  static_assert(static_cast<int>(ErrorKind::kRun) + SARD_FILE_ERROR == SARD_RUN_ERROR);
  if (kind == ErrorKind::kCancelled) return SARD_CANCELLED_ERROR;
  return static_cast<int>(kind) + SARD_FILE_ERROR;
}

sard_status RecordFailure(const char* function) noexcept {
  constexpr const char* kNoMemory = "memory ran out. Use smaller sizes, or free some memory.";
  try {
    throw;
  } catch (const Error& error) {
    return Record(ToStatus(error.kind()), function, error.what());
  } catch (const std::bad_alloc&) {
    return Record(SARD_LIMIT_ERROR, function, kNoMemory);
  } catch (const std::length_error&) {
    return Record(SARD_LIMIT_ERROR, function, kNoMemory);
  } catch (const std::exception& error) {
    return Record(SARD_INTERNAL_ERROR, function, error.what());
  } catch (...) {
    return Record(SARD_INTERNAL_ERROR, function, "an operator threw what is no std::exception.");
  }
}

void FailNull(const char* name) {
  Fail<InputError>("{} is NULL. Pass a valid pointer, and check the status of earlier calls.",
                   name);
}

void FailRepeated(const char* name) {
  Fail<InputError>("{} is given twice. Give each name once.", Quoted(name));
}

void ReadOptions(const void* given, void* known, size_t known_size) {
  // Every struct of options is a few whole words, so any other size is a mistake.
  constexpr size_t kLargestPlausible = 1024;
  const size_t size = *static_cast<const size_t*>(given);
  if (size == 0 || size % sizeof(size_t) != 0 || size > kLargestPlausible) {
    Fail<InputError>("options.size is {}. Set it to sizeof the struct, which is {} here.", size,
                     known_size);
  }
  const size_t shared = std::min(size, known_size);
  const auto* bytes = static_cast<const char*>(given);
  if (std::any_of(bytes + shared, bytes + size, [](char byte) { return byte != 0; })) {
    Fail<UnsupportedError>("an option is set that sard {} lacks. Leave it 0, or upgrade sard.",
                           sard_version());
  }
  std::memcpy(known, given, shared);
}

int64_t InRange(int64_t value, int64_t most, const char* name) {
  if (value < 0 || value > most) {
    Fail<InputError>("{} is {}. Use a number from 0 to {}.", name, value, most);
  }
  return value;
}

void CheckFlags(uint64_t flags, uint64_t known) {
  if (flags & ~known) {
    Fail<InputError>("options.flags is {:#x}. Set only the bits in {:#x}.", flags, known);
  }
}

void CheckIndex(size_t index, size_t count, const char* what) {
  if (index >= count) {
    Fail<InputError>("index is {}, but the number of {} is {}. Use a lower index.", index, what,
                     count);
  }
}

std::vector<std::string> ReadNames(const char* const* names, size_t count, const char* name) {
  std::vector<std::string> result;
  for (const char* item : Array(names, count, name)) result.emplace_back(NonNull(item, "a name"));
  return result;
}

std::map<std::string, int64_t> ReadDims(const sard_dim* dims, size_t count) {
  std::map<std::string, int64_t> result;
  for (const sard_dim& dim : Array(dims, count, "dims")) {
    AddOnce(result, dim.name, InRange(dim.size, INT64_MAX, "the size of a dimension"));
  }
  return result;
}

Shape ReadShape(const int64_t* shape, size_t rank) {
  Shape result;
  for (const int64_t size : Array(shape, rank, "shape")) {
    result.push_back(InRange(size, INT64_MAX, "a size in the shape"));
  }
  return result;
}

}  // namespace sard::c

const char* sard_last_error() { return sard::c::last_message; }
const char* sard_version() { return SARD_VERSION; }
void sard_free(void* bytes) { std::free(bytes); }
