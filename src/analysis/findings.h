// Collects what the checker finds, and checks the parts of a model that hold no names of values.
#pragma once

#include <string>
#include <vector>

#include "base/format.h"
#include "base/function_ref.h"
#include "base/string_map.h"
#include "sard/check.h"

namespace sard::analysis {

class Findings {
 public:
  explicit Findings(const Limits& limits) : limits_(limits) {}

  // Runs `check` with one more step on the path. The step is described only if it is needed.
  // Returns whether `check` found no error.
  bool Within(FunctionRef<std::string()> describe, FunctionRef<void()> check);

  void Add(Severity severity, ErrorKind kind, std::string message,
           const std::vector<std::string>& further_path = {});
  void AddError(std::string message) {
    Add(Severity::kError, ErrorKind::kModel, std::move(message));
  }
  void AddWarning(std::string message) {
    Add(Severity::kWarning, ErrorKind::kModel, std::move(message));
  }
  // For a cause that shows in many places. Only the first is reported.
  void AddOnce(Severity severity, ErrorKind kind, std::string message);

  int64_t num_errors() const { return num_errors_; }
  bool passed_a_limit() const { return passed_a_limit_; }
  const Limits& limits() const { return limits_; }
  CheckReport TakeReport();

 private:
  Limits limits_;
  std::vector<FunctionRef<std::string()>> path_;
  std::vector<Finding> errors_;
  std::vector<Finding> warnings_;
  StringSet said_;
  int64_t num_errors_ = 0;  // With those that AddOnce left out.
  bool passed_a_limit_ = false;
};

// A complete type has an element type, and a rank for each tensor that is not inside another value.
void CheckType(const ValueType& type, bool must_be_complete, Findings& findings);
void CheckTensor(const StoredTensor& tensor, Findings& findings);
void CheckSparseTensor(const SparseTensor& tensor, Findings& findings);
void CheckValue(const Value& value, Findings& findings);
// All but its graphs, and whether it suits an operator.
void CheckAttributeContents(const Attribute& attribute, Findings& findings);

}  // namespace sard::analysis
