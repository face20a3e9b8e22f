#pragma once

#include "base/thread_pool.h"
#include "kernel/kernel.h"

namespace sard::kernel {

// A route whose time goes to reading its weights from memory. Threads that are idle before its turn
// start on that.
class StreamingRoute : public Route {
 public:
  ThreadPool::Ahead weights;
};

}  // namespace sard::kernel
