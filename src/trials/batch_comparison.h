// Comparing a model whose batch size was changed with its source, which takes the samples in turn.
#pragma once

#include <optional>
#include <vector>

#include "base/string_map.h"
#include "trials/trial_inputs.h"

namespace sard {

class BatchComparison {
 public:
  using Run = FunctionRef<std::vector<Value>(const Feeds&)>;

  // Nothing unless `second` has another size where `first` has what may be a fixed batch.
  static std::optional<BatchComparison> Find(const Model& first, const Model& second,
                                             const VerifyOptions& options);

  // Whether the second model refuses the first one's size.
  bool is_fixed() const { return is_fixed_; }
  // The second model, declared to take what the first does.
  Model AtOldSize(Model second) const;
  // One for each output. `feeds` suit `first`. Nothing if the first model relates the positions on
  // that axis to each other, so that they are no samples.
  std::optional<std::vector<Comparison>> Compare(const Model& first, const Feeds& feeds,
                                                 Run run_first, Run run_second,
                                                 const VerifyOptions& options) const;

 private:
  // The first `size` samples of the parts.
  Feeds Stacked(const std::vector<Feeds>& parts, int64_t size) const;

  StringMap<int> axes_;  // By input.
  int64_t old_size_ = 0;
  int64_t new_size_ = 0;
  bool is_fixed_ = false;
};

}  // namespace sard
