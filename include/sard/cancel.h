// Stopping work that takes too long: compiling a Program, running a Session, optimising or saving.
//
//   const CancelToken token(2.5);  // Another thread may also call token.Cancel().
//   const CancelScope scope(token);
//   session.Run();                 // Throws a CancelledError after 2.5 seconds.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "sard/export.h"

namespace sard {

// A request to stop, which is never taken back. Copies share it, and any thread may use them.
class SARD_API CancelToken {
 public:
  CancelToken();
  // It also cancels itself, this many seconds from now. With 0 or less, it has already.
  explicit CancelToken(double timeout_seconds);

  // A signal handler may call this.
  void Cancel() const noexcept;
  bool cancelled() const noexcept;

 private:
  friend class CancelScope;
  struct State;
  std::shared_ptr<State> state_;
};

// While one exists, what its thread asks of sard can end early, in a CancelledError. Scopes nest,
// and each of them counts. Make it a local variable.
class SARD_API CancelScope {
 public:
  explicit CancelScope(const CancelToken& token);
  // For a cause that has to be looked for, such as an interpreter's pending signal. `should_stop`
  // is called on this thread, about ten times a second, until it says yes. It must not throw.
  explicit CancelScope(std::function<bool()> should_stop);
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;
  ~CancelScope();

 private:
  friend class ActiveScopes;
  // Null if there is no cause to stop.
  const char* Cause() const noexcept;

  const CancelScope* outer_;
  std::shared_ptr<const CancelToken::State> token_;
  std::function<bool()> should_stop_;
  const void* thread_ = nullptr;
  mutable int64_t next_poll_ = 0;
  mutable std::atomic<bool> stopped_ = false;
};

// Throws a CancelledError if one of this thread's scopes says so. It takes a few nanoseconds. A
// custom kernel that may run for long should call it now and then.
SARD_API void CheckCancelled();

}  // namespace sard
