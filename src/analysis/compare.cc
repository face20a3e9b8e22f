#include "analysis/compare.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/format.h"
#include "base/late_bytes.h"
#include "sard/cancel.h"

namespace sard::analysis {
namespace {

std::string ElementText(const Tensor& tensor, int64_t index) {
  if (tensor.type() == kString) return Quoted(tensor.At<std::string>(index));
  if (tensor.type() == kUInt64) return Format("{}", tensor.At<uint64_t>(index));
  if (!IsFloat(tensor.type())) return Format("{}", tensor.At<int64_t>(index));
  return tensor.type() == kFloat64 ? Format("{}", tensor.At<double>(index))
                                   : Format("{}", tensor.At<float>(index));
}

// A complex number is seen as its two parts.
Tensor RealElements(const StoredTensor& stored) {
  Tensor tensor = stored.ToTensor();
  if (tensor.type() != kComplex64 && tensor.type() != kComplex128) return tensor;
  return Tensor::View(tensor.type() == kComplex64 ? kFloat32 : kFloat64, {2 * tensor.size()},
                      tensor.bytes(), tensor.owner());
}

}  // namespace

bool SameTensor(const StoredTensor& a, const StoredTensor& b) {
  return a.type == b.type && a.dims == b.dims && a.data_fault.empty() && b.data_fault.empty() &&
         a.strings == b.strings && SameBytes(a.data, b.data);
}

void CompareTensors(const StoredTensor& a, const StoredTensor& b, Difference::Kind kind,
                    const std::string& place, std::vector<Difference>& found) {
  if (a.type != b.type || a.dims != b.dims) {
    return found.push_back({kind, place, ToString(a.value_type()), ToString(b.value_type())});
  }
  a.Validate();  // Data that cannot be read must not pass for equal.
  b.Validate();
  CheckCancelled();
  if (SameTensor(a, b)) return;
  const Tensor x = RealElements(a), y = RealElements(b);
  const size_t width = ElementSize(x.type());
  int64_t count = 0, worst = 0;
  double largest = -1;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (i % 4096 == 0) CheckCancelled();
    const std::byte* bytes = x.bytes() + i * width;
    if (x.type() == kString ? a.strings[i] == b.strings[i]
                            : std::equal(bytes, bytes + width, y.bytes() + i * width)) {
      continue;
    }
    ++count;
    double gap = x.type() == kString ? 0 : std::abs(x.At<double>(i) - y.At<double>(i));
    if (std::isnan(gap)) gap = INFINITY;
    if (gap > largest) std::tie(largest, worst) = std::pair(gap, i);
  }
  if (count == 0) return;  // Only the padding of packed elements differs.
  const std::string where =
      x.size() == 1 ? "" : Format(", {} of {} elements, most at {}", count, x.size(), worst);
  found.push_back({kind, place + where, ElementText(x, worst), ElementText(y, worst)});
}

std::string AttributeText(const Attribute& attribute) {
  if (!attribute.reference.empty()) return "@" + Quoted(attribute.reference);
  std::vector<std::string> parts;
  for (const int64_t number : attribute.ints) parts.push_back(Format("{}", number));
  for (const float real : attribute.floats) parts.push_back(Format("{:#}", real));
  for (const std::string& text : attribute.strings) parts.push_back(Quoted(text));
  for (const ValueType& type : attribute.types) parts.push_back(ToString(type));
  for (const StoredTensor& tensor : attribute.tensors) {
    parts.push_back(ToString(tensor.value_type()));
  }
  for (const SparseTensor& tensor : attribute.sparse_tensors) {
    parts.push_back("sparse" + ToString(tensor.dims));
  }
  parts.insert(parts.end(), attribute.graphs.size(), "a graph");
  if (parts.empty() && attribute.type == AttributeType::kInt) return "0";
  if (parts.empty() && attribute.type == AttributeType::kFloat) return "0.0";
  const bool is_list = ToString(attribute.type).ends_with('s');
  return is_list || parts.empty() ? "[" + Join(parts) + "]" : parts[0];
}

void CompareTables(const Table& a, const Table& b, Difference::Kind kind, const std::string& place,
                   std::vector<Difference>& found) {
  for (const auto& [key, text] : a) {
    const auto other = b.find(key);
    if (other == b.end() || other->second != text) {
      found.push_back({kind, place + key, text, other == b.end() ? "" : other->second});
    }
  }
  for (const auto& [key, text] : b) {
    if (!a.contains(key)) found.push_back({kind, place + key, "", text});
  }
}

}  // namespace sard::analysis
