// The structs that the C API allocates for its caller, and what keeps their pointers valid.
#pragma once

#include <forward_list>
#include <memory>
#include <string>
#include <vector>

#include "sard/model.h"
#include "sard/sard.h"

namespace sard::c {

class OwnedType : public sard_type {
 public:
  explicit OwnedType(const ValueType& type);

 private:
  std::string text_;
  std::vector<int64_t> sizes_;
  std::vector<std::string> dim_texts_;
  std::vector<const char*> dims_;
  std::unique_ptr<OwnedType> item_;
};

sard_report* ReportPorts(const std::vector<ValueInfo>& values);

}  // namespace sard::c

// Only one of the lists has rows.
struct sard_report {
  const char* Keep(std::string text) { return texts.emplace_front(std::move(text)).c_str(); }
  const sard_type* Keep(const sard::ValueType& type) { return &types.emplace_front(type); }
  const char* const* Keep(const std::vector<std::string>& names);

  std::vector<sard_port> ports;
  std::vector<sard_step> steps;
  std::vector<sard_finding> findings;
  std::vector<sard_difference> differences;
  std::vector<sard_comparison> comparisons;
  std::vector<sard_cost> costs;
  std::forward_list<std::string> texts;
  std::forward_list<std::vector<const char*>> lists;
  std::forward_list<sard::c::OwnedType> types;
};
