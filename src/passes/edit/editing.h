// What the functions of sard/edit.h share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/inference.h"
#include "ir/names.h"

namespace sard::passes {

// A copy with its nodes in order, to be moved back if the edit succeeds.
Model CopyForEditing(const Model& model);

// The inferred types of a model's main graph. The model must stay as it is while this is in use.
class MainTypes {
 public:
  explicit MainTypes(const Model& model);

  const analysis::Scope& scope() const { return scope_; }
  const ValueType& Of(std::string_view name) const;

 private:
  analysis::Environment environment_;
  analysis::Scope scope_;
  ValueType unknown_;
};

// After the inputs have changed: gives the outputs the sizes that follow from them.
void RefreshOutputTypes(Model& model);

StringSet InitializerNames(const Graph& graph);
// The inputs that are there only because, before IR version 4, each weight has to be one.
StringSet ListedWeights(const Model& model);
std::vector<std::string> NamesOf(const std::vector<ValueInfo>& values);

// Finds a graph's inputs or outputs by name. The list must stay as it is while this is in use.
class Ports {
 public:
  // `what` is such as "input".
  Ports(std::vector<ValueInfo>& values, std::string what);

  // Throws, with a likely remedy, if there is none of that name.
  ValueInfo& At(std::string_view name) const;

 private:
  const std::vector<ValueInfo>& values_;
  std::string what_;
  StringMap<ValueInfo*> by_name_;
};

// RenameValues, for a graph whose subgraphs may use the new names for values of their own.
void RenameAvoidingSubgraphs(Graph& graph, const ir::Renames& renames);

}  // namespace sard::passes
