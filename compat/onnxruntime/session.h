#pragma once

#include <memory>
#include <vector>

#include "metadata.h"
#include "runner.h"
#include "sard/model.h"
#include "work_queue.h"

namespace sard::ort {

struct OrtSession {
  OrtModelMetadata metadata;
  std::vector<ValueInfo> inputs, outputs, overridable_weights;
  // Background runs share it, as one's callback may release the session.
  std::shared_ptr<Runner> runner;
  std::unique_ptr<WorkQueue> background;
};

}  // namespace sard::ort
