#include "c_api/report.h"

#include "c_api/boundary.h"

namespace sard::c {
namespace {

size_t NumRows(const sard_report& report) {
  return report.ports.size() + report.steps.size() + report.findings.size() +
         report.differences.size() + report.comparisons.size() + report.costs.size();
}

template <class Row>
sard_status GetRow(const char* function, const sard_report* report,
                   std::vector<Row> sard_report::* list, size_t index, const Row** row) {
  const auto body = [&] {
    CheckIndex(index, NumRows(*NonNull(report, "report")), "rows");
    if ((report->*list).empty()) {
      Fail<InputError>("the report has rows of another kind. Use the function for that kind.");
    }
    *row = &(report->*list)[index];
  };
  return Guard(function, body, row);
}

}  // namespace

OwnedType::OwnedType(const ValueType& type) : sard_type{}, text_(ToString(type)) {
  static_assert(static_cast<int>(ValueKind::kOpaque) == SARD_KIND_OPAQUE);
  static_assert(static_cast<int>(kLastElementType) == SARD_FLOAT6E3M2);
  for (const Dim& dim : type.dims()) {
    sizes_.push_back(dim.is_number() && dim.number() >= 0 ? dim.number() : -1);
    dim_texts_.push_back(ToString(dim));
  }
  for (const std::string& dim : dim_texts_) dims_.push_back(dim.c_str());
  text = text_.c_str();
  kind = static_cast<sard_kind>(type.kind());
  element_type = static_cast<sard_element_type>(type.element_type());
  rank = type.has_rank() ? type.rank() : -1;
  sizes = sizes_.data();
  dims = dims_.data();
  if (kind == SARD_KIND_SEQUENCE || kind == SARD_KIND_MAP || kind == SARD_KIND_OPTIONAL) {
    item_ = std::make_unique<OwnedType>(type.item());
    item = item_.get();
  }
}

sard_report* ReportPorts(const std::vector<ValueInfo>& values) {
  auto report = std::make_unique<sard_report>();
  for (const ValueInfo& value : values) {
    report->ports.push_back({report->Keep(value.name), report->Keep(value.type)});
  }
  return report.release();
}

}  // namespace sard::c

using namespace sard::c;

const char* const* sard_report::Keep(const std::vector<std::string>& names) {
  std::vector<const char*>& list = lists.emplace_front();
  for (const std::string& name : names) list.push_back(Keep(name));
  return list.data();
}

void sard_type_free(sard_type* type) { delete static_cast<OwnedType*>(type); }

sard_status sard_report_num_rows(const sard_report* report, size_t* num_rows) {
  return Guard(__func__, [&] { *num_rows = NumRows(*NonNull(report, "report")); }, num_rows);
}

sard_status sard_report_port(const sard_report* report, size_t index, const sard_port** row) {
  return GetRow(__func__, report, &sard_report::ports, index, row);
}

sard_status sard_report_step(const sard_report* report, size_t index, const sard_step** row) {
  return GetRow(__func__, report, &sard_report::steps, index, row);
}

sard_status sard_report_finding(const sard_report* report, size_t index, const sard_finding** row) {
  return GetRow(__func__, report, &sard_report::findings, index, row);
}

sard_status sard_report_difference(const sard_report* report, size_t index,
                                   const sard_difference** row) {
  return GetRow(__func__, report, &sard_report::differences, index, row);
}

sard_status sard_report_comparison(const sard_report* report, size_t index,
                                   const sard_comparison** row) {
  return GetRow(__func__, report, &sard_report::comparisons, index, row);
}

sard_status sard_report_cost(const sard_report* report, size_t index, const sard_cost** row) {
  return GetRow(__func__, report, &sard_report::costs, index, row);
}

void sard_report_free(sard_report* report) { delete report; }
