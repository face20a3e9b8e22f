// The inputs on which two runs are compared: other sizes, and data on which shortcuts go wrong.
#pragma once

#include <map>
#include <string>

#include "base/function_ref.h"
#include "sard/verify.h"

namespace sard {

using Feeds = std::map<std::string, Value>;

struct Trial {
  // What the two runs must agree on.
  enum class Judge {
    kAll,
    kStable,  // Outputs that the first run does not change much for a nudge of the inputs.
    kUnread,  // Elements that are the same in the first run as they are for `calm`.
    kFinite,  // That elements which are finite in the first run are so in the second.
  };

  std::string description;  // Such as: with a NaN in each input.
  Feeds feeds;
  Judge judge = Judge::kAll;
  Feeds calm = {};  // The inputs before their elements were changed.
};

// Random inputs, with a size of 2 where the model and the options leave one open.
Feeds DrawInputs(const Model& model, const VerifyOptions& options);
// Other random inputs of the same shapes, in which masks hide some positions.
Feeds Redrawn(const Model& model, const Feeds& feeds, uint64_t seed);
// Each float is moved away from 0 by a few steps of rounding.
Feeds Nudged(const Feeds& feeds, uint64_t seed);

// Varies what `options` does not give, starting from `usual`. `run` returns whether the model took
// the inputs, as it need not take all that its types allow. `other` is what it is compared with.
void ForEachTrial(const Model& model, const Model& other, const Feeds& usual,
                  const VerifyOptions& options, FunctionRef<bool(const Trial&)> run);

}  // namespace sard
