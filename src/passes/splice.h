// Putting nodes that were written elsewhere into a model, under names that clash with none.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/names.h"
#include "sard/schema.h"

namespace sard::passes {

// Whether an attribute of the node takes its value from the call of a function.
bool HasReferences(const Node& node);

// What new names start with, so that they show which node they came from.
std::string PrefixFor(const Node& node);

// The nodes that do what `call` does. What the function declares of its values goes to `declared`.
std::vector<Node> Instantiate(const Function& function, const Node& call, std::string_view prefix,
                              ir::ModelNames& names, std::vector<ValueInfo>& declared);

// The same for an operator's body, in `opset` of the default domain.
std::vector<Node> Instantiate(const Schema::BodyFunction& body, const OpNode& call,
                              std::vector<ValueType> input_types, int64_t opset,
                              std::string_view prefix, ir::ModelNames& names);

}  // namespace sard::passes
