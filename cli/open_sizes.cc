#include "cli/open_sizes.h"

#include <algorithm>
#include <set>

#include "cli/common_options.h"
#include "cli/terminal.h"

namespace sard::cli {
namespace {

bool IsOpen(const Dim& size) { return !size.is_number() || size.number() < 0; }

// Empty for a size with no name. Exporters write "?" for any open size.
std::string NameOf(const Dim& size) {
  return size.is_number() || size.has_unknown() || ToString(size) == "?" ? "" : ToString(size);
}

// The axis that is called so, or else the first. In a model with an open batch, an input whose
// first size is fixed and whose last is too has it in between, as a recurrent state does.
int BatchAxis(const ValueType& type, bool has_open_batch) {
  for (int axis = 0; axis < type.rank(); ++axis) {
    const std::string name = NameOf(type.dim(axis));
    if (name.starts_with("batch") || name.starts_with("Batch")) return axis;
  }
  const bool is_state =
      has_open_batch && type.rank() == 3 && !IsOpen(type.dim(0)) && !IsOpen(type.dim(2));
  return is_state ? 1 : 0;
}

}  // namespace

OpenSizes::OpenSizes(const Arguments& arguments, const Model& model,
                     std::vector<ValueInfo> declared)
    : model_(model),
      options_{.seed = static_cast<uint64_t>(arguments.Int("--seed", 0)),
               .dims = ReadDims(arguments),
               .given = ReadInputFiles(arguments, model),
               .limits = ReadLimits(arguments)} {
  model_.graph.inputs = std::move(declared);
  std::set<std::string> made_up;
  bool has_open_batch = false;
  for (const ValueInfo& input : RequiredInputs(model_.graph)) {
    has_open_batch |= input.type.rank() > 0 && IsOpen(input.type.dim(0));
    const auto given = options_.given.find(input.name);
    if (given == options_.given.end()) {
      made_up.insert(input.name);
    } else if (given->second.is_tensor() && given->second.tensor().rank() == input.type.rank()) {
      for (int axis = 0; axis < input.type.rank(); ++axis) {
        const std::string name = NameOf(input.type.dim(axis));
        if (!name.empty()) options_.dims.emplace(name, given->second.tensor().shape()[axis]);
      }
    }
  }
  for (ValueInfo& input : model_.graph.inputs) {
    if (!made_up.contains(input.name) || !input.type.is_tensor()) continue;
    AddInput(input, BatchAxis(input.type, has_open_batch));
  }
}

void OpenSizes::AddInput(ValueInfo& input, int batch_axis) {
  int axis = -1, others = 0;
  input.type = input.type.MapDims([&](const Dim& size) -> Dim {
    ++axis;
    const std::string name = NameOf(size);
    if (!IsOpen(size) || options_.dims.contains(name)) return size;
    open_.push_back({input.name, axis,
                     name.empty() ? Format("axis {} of {}", axis, Quoted(input.name)) : name});
    if (axis != batch_axis) {
      ++others;
      return size;
    }
    if (!name.empty()) options_.dims.emplace(name, 1);
    return 1;
  });
  most_in_an_input_ = std::max(most_in_an_input_, others);
}

int64_t OpenSizes::usual_size() const {
  // A sequence, an image and a volume. Powers of two survive a network's strides.
  constexpr int64_t kSizes[] = {1, 128, 256, 32};
  return most_in_an_input_ < std::ssize(kSizes) ? kSizes[most_in_an_input_] : 8;
}

Inputs OpenSizes::MakeInputs(int64_t size) const {
  RandomInputOptions options = options_;
  options.default_size = size;
  return RandomInputs(model_, options);
}

ChosenSizes OpenSizes::ChosenIn(const Inputs& inputs) const {
  ChosenSizes chosen;
  std::set<std::string> seen;
  for (const auto& [input, index, label] : open_) {
    if (!seen.insert(label).second) continue;
    chosen.emplace_back(label, inputs.at(input).tensor().shape()[index]);
  }
  return chosen;
}

}  // namespace sard::cli
