#include "ir/newest_versions.h"

#include <algorithm>

#include "base/format.h"

namespace sard::ir {
namespace {

int64_t KnownVersion(const Opset& opset) {
  for (const auto& [domain, newest] : kNewestOpsets) {
    if (CanonicalDomain(opset.domain) == domain) return std::min(opset.version, newest);
  }
  return opset.version;
}

template <class AnyModel, class Visit>
void ForEachOpset(AnyModel& model, const Visit& visit) {
  for (auto& opset : model.opsets) visit(opset);
  for (auto& function : model.functions) {
    for (auto& opset : function.opsets) visit(opset);
  }
}

}  // namespace

std::string DescribeIfNewer(const Opset& opset) {
  const int64_t known = KnownVersion(opset);
  if (known == opset.version) return {};
  return Format(
      "the model imports opset {} of {}, but the newest that sard knows is {}, and an operator may "
      "have changed since. To run or convert it, upgrade sard, or load it with assume_newest_opset "
      "(--assume-newest-opset), which reads it as opset {}.",
      opset.version, opset.domain.empty() ? "ai.onnx" : opset.domain, known, known);
}

std::string DescribeIfNewer(const Model& model) {
  std::string first;
  ForEachOpset(model, [&](const Opset& opset) {
    if (first.empty()) first = DescribeIfNewer(opset);
  });
  return first;
}

void AssumeNewestVersions(Model& model) {
  model.ir_version = std::min(model.ir_version, kNewestIrVersion);
  ForEachOpset(model, [](Opset& opset) { opset.version = KnownVersion(opset); });
}

}  // namespace sard::ir
