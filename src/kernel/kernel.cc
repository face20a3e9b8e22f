#include "kernel/kernel.h"

#include <unordered_map>
#include <vector>

namespace sard {

KernelContext::~KernelContext() = default;

const Value& KernelContext::InputValue(int index) const {
  if (index < 0 || !HasInput(index))
    Fail<ModelError>("input {} is left out, but it is needed.", index);
  return *inputs_[index];
}

Tensor& KernelContext::Output(int index) {
  if (index < 0 || !HasOutput(index))
    Fail<ModelError>("output {} is left out, but it is needed.", index);
  if (!outputs_[index]->is_tensor()) {
    Fail<ShapeError>(
        "the shape rule left output {} without a size, which is too large or depends on data. A "
        "kernel sizes such an output with AllocateOutput.",
        index);
  }
  return outputs_[index]->tensor();
}

namespace kernel {
namespace {

auto& Factories(Tier tier) {
  static std::unordered_map<std::type_index, std::vector<Factory>> factories[2];
  return factories[static_cast<int>(tier)];
}

}  // namespace

bool Register(Tier tier, std::type_index op, Factory factory) {
  Factories(tier)[op].push_back(factory);
  return true;
}

std::unique_ptr<Kernel> Make(Tier tier, const Request& request) {
  const auto found = Factories(tier).find(request.op.type());
  if (found == Factories(tier).end()) return nullptr;
  for (const Factory factory : found->second) {
    if (std::unique_ptr<Kernel> kernel = factory(request)) return kernel;
  }
  return nullptr;
}

}  // namespace kernel
}  // namespace sard
