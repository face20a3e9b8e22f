#pragma once

#include <mutex>

#include "sard/cancel.h"

namespace sard::ort {

// A request to stop that any thread may make, and take back for work that has yet to start.
class StopFlag {
 public:
  StopFlag() = default;
  StopFlag(const StopFlag& other) { Set(other.token().cancelled()); }
  StopFlag& operator=(const StopFlag&) = delete;

  void Set(bool stop) {
    const std::lock_guard lock(mutex_);
    if (stop) {
      token_.Cancel();
    } else if (token_.cancelled()) {
      token_ = CancelToken();  // Any sooner, and running work would miss the next request.
    }
  }

  CancelToken token() const {
    const std::lock_guard lock(mutex_);
    return token_;
  }

 private:
  mutable std::mutex mutex_;
  CancelToken token_;
};

}  // namespace sard::ort
