#pragma once

#if defined(__MINGW32__)
#include <cxxabi.h>
#endif

namespace sard {

// This thread's own T. Use it in place of a `thread_local` that has a destructor, which MinGW runs
// after it has freed the variable's memory.
template <class T>
T& PerThread() {
#if defined(__MINGW32__)
  thread_local T* const value = [] {
    T* const made = new T;
    abi::__cxa_thread_atexit([](void* dying) { delete static_cast<T*>(dying); }, made, nullptr);
    return made;
  }();
  return *value;
#else
  thread_local T value;
  return value;
#endif
}

}  // namespace sard
