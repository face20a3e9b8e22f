#pragma once

#include "sard/cancel.h"

namespace sard {

// Replaces this thread's cancel scopes for a while. A worker takes on those of the loop's caller.
// Brief work whose errors are caught and reported as findings runs with none.
class ActiveScopes {
 public:
  explicit ActiveScopes(const CancelScope* scopes);
  ActiveScopes(const ActiveScopes&) = delete;
  ActiveScopes& operator=(const ActiveScopes&) = delete;
  ~ActiveScopes();

  static const CancelScope* Innermost();
  // Why this thread should stop, or null.
  static const char* Cause() noexcept;

 private:
  const CancelScope* before_;
};

}  // namespace sard
