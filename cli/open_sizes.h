// Sizes at which to time a model that leaves them open. At 1 x 1, an image says nothing of where
// the time goes.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "cli/inputs.h"
#include "sard/random_inputs.h"

namespace sard::cli {

// By the name of a dimension or, if it has none, as: axis 2 of "x".
using ChosenSizes = std::vector<std::pair<std::string, int64_t>>;

class OpenSizes {
 public:
  // Reads the files that -i names. Those, and --dim, decide what they can. `declared` are the
  // model's inputs from before --dim fixed their sizes.
  OpenSizes(const Arguments& arguments, const Model& model, std::vector<ValueInfo> declared);

  // For each open size but the batch's, which is 1. It is 1 too if there is no other.
  int64_t usual_size() const;
  // Every required input. A size that the operators decide is not set to `size`.
  Inputs MakeInputs(int64_t size) const;
  ChosenSizes ChosenIn(const Inputs& inputs) const;

 private:
  struct Axis {
    std::string input;
    int index;
    std::string label;
  };

  void AddInput(ValueInfo& input, int batch_axis);

  Model model_;
  RandomInputOptions options_;
  std::vector<Axis> open_;
  int most_in_an_input_ = 0;  // Of open sizes besides the batch's.
};

}  // namespace sard::cli
