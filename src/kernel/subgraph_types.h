#pragma once

#include <string_view>
#include <vector>

#include "sard/value_type.h"

namespace sard::kernel {

// What a KernelContext that runs subgraphs can also do. A loop of no iterations needs it, to give
// its empty outputs the shapes that inference has promised.
class SubgraphTypes {
 public:
  SubgraphTypes() = default;
  SubgraphTypes(const SubgraphTypes&) = delete;
  SubgraphTypes& operator=(const SubgraphTypes&) = delete;
  virtual ~SubgraphTypes() = default;

  // As much as the shape rules tell of the outputs, for such inputs and the present outer values.
  virtual std::vector<ValueType> InferSubgraph(std::string_view attribute,
                                               const std::vector<ValueType>& inputs) const = 0;
};

}  // namespace sard::kernel
