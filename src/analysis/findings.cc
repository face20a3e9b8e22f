#include "analysis/findings.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "sard/cancel.h"

namespace sard {
namespace analysis {
namespace {

bool CheckRank(size_t rank, Findings& findings) {
  const int limit = findings.limits().max_rank;
  if (std::cmp_less_equal(rank, limit)) return true;
  findings.Add(Severity::kError, ErrorKind::kLimit,
               Format("it has rank {}, but the limit is {}. Use fewer axes, or raise max_rank.",
                      rank, limit));
  return false;
}

bool CheckDepth(int depth, Findings& findings) {
  if (depth <= findings.limits().max_depth) return true;
  findings.Add(Severity::kError, ErrorKind::kLimit,
               Format("it is nested more than {} deep. Nest it less, or raise max_depth.",
                      findings.limits().max_depth));
  return false;
}

void CheckKeyType(ElementType type, Findings& findings) {
  if (type == kString || (IsKnown(type) && IsInteger(type) && BitWidth(type) >= 8)) return;
  findings.AddError(Format("the map's keys have type {}. Use strings or integers.", type));
}

void CheckTensorType(const ValueType& type, bool must_be_complete, bool needs_rank,
                     Findings& findings) {
  if (type.element_type() == kUndefined) {
    if (must_be_complete) findings.AddError("it has no element type. Declare one, such as float.");
  } else if (!IsKnown(type.element_type())) {
    findings.AddError(Format("its element type is {}, but ONNX's are numbered 1 to {}. Correct it.",
                             static_cast<int>(type.element_type()),
                             static_cast<int>(kLastElementType)));
  }
  if (needs_rank && !type.has_rank()) {
    findings.AddError(
        "it has no shape. Declare at least its rank; `sard infer` does that for outputs.");
  }
  const auto negative = [](const Dim& dim) { return dim.is_number() && dim.number() < 0; };
  if (CheckRank(type.dims().size(), findings) &&
      std::any_of(type.dims().begin(), type.dims().end(), negative)) {
    findings.AddWarning(Format(
        "its type is {}, and a negative size is read as an open one. Give the size a name.", type));
  }
}

void CheckIndices(const SparseTensor& tensor, Findings& findings) {
  const int64_t count = tensor.values.dims[0], rank = std::ssize(tensor.dims);
  const bool flat = tensor.indices.dims == std::vector{count};
  if (tensor.indices.type != kInt64 || (!flat && tensor.indices.dims != std::vector{count, rank})) {
    return findings.AddError(Format("its indices are {}. Use int64[{}] or int64[{}, {}].",
                                    tensor.indices.value_type(), count, count, rank));
  }
  const Dim size = Product(Dims(tensor.dims.begin(), tensor.dims.end()));
  if (!size.is_number()) {
    return findings.AddError(
        Format("its shape {} is too large: the count overflows 64 bits. Correct it.", tensor.dims));
  }
  const std::vector<int64_t> bounds = flat ? std::vector{size.number()} : tensor.dims;
  const Tensor indices = tensor.indices.ToTensor();
  const int64_t* next = indices.data<int64_t>();
  for (int64_t i = 0, previous = -1; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      const int64_t index = *next++;
      if (index < 0 || index >= bound) {
        return findings.AddError(
            Format("element {} has the index {}. Use one from 0 to {}.", i, index, bound - 1));
      }
      position = position * bound + index;
    }
    if (position <= previous) {
      return findings.AddError(Format(
          "element {} is at position {}, after one at {}. Sort the indices, and use each once.", i,
          position, previous));
    }
    previous = position;
  }
}

void CheckKeys(const Value& map, Findings& findings) {
  const Tensor& keys = map.keys();
  const int64_t before = findings.num_errors();
  CheckKeyType(keys.type(), findings);
  if (keys.rank() != 1 || keys.size() != std::ssize(map.items())) {
    findings.AddError(Format("the map has {} values, but its keys have shape {}. Give each a key.",
                             map.items().size(), keys.shape()));
  }
  StringSet seen;
  for (int64_t i = 0; i < keys.size() && findings.num_errors() == before; ++i) {
    const std::string key =
        keys.type() == kString ? keys.At<std::string>(i) : std::to_string(keys.At<int64_t>(i));
    if (!seen.insert(key).second) {
      findings.AddError(Format("the map has the key {} twice. Remove one.", Quoted(key)));
    }
  }
}

void CheckValueAt(const Value& value, int depth, Findings& findings) {
  if (!CheckDepth(depth, findings)) return;
  if (value.kind() == ValueKind::kUnknown)
    return findings.AddError("it is empty. Give it a value.");
  if (value.is_tensor()) {
    if (!IsKnown(value.tensor().type())) findings.AddError("it has no element type. Give it one.");
    CheckRank(value.tensor().rank(), findings);
    return;
  }
  if (value.kind() == ValueKind::kMap) CheckKeys(value, findings);
  const std::span<const Value> items = value.items();
  for (size_t i = 0; i < items.size(); ++i) {
    const bool sound = findings.Within([&] { return Format("item {}", i); },
                                       [&] { CheckValueAt(items[i], depth + 1, findings); });
    if (!sound) return;
    const ValueType first = ValueType::Of(items[0]), type = ValueType::Of(items[i]);
    if (!Union(first, type)) {
      return findings.AddError(
          Format("item 0 is {}, but item {} is {}. Give all the same type.", first, i, type));
    }
  }
}

// One of the lists in which an attribute can hold its value.
struct Slot {
  AttributeType single;
  AttributeType list;
  size_t size;
};

}  // namespace

bool Findings::Within(FunctionRef<std::string()> describe, FunctionRef<void()> check) {
  CheckCancelled();
  const int64_t before = num_errors_;
  path_.push_back(describe);
  try {
    check();
  } catch (...) {
    path_.pop_back();  // It refers to the caller's frame, and findings may yet be added.
    throw;
  }
  path_.pop_back();
  return num_errors_ == before;
}

void Findings::Add(Severity severity, ErrorKind kind, std::string message,
                   const std::vector<std::string>& further_path) {
  std::vector<Finding>& list = severity == Severity::kError ? errors_ : warnings_;
  Finding& finding = list.emplace_back(Finding{severity, kind, {}, std::move(message)});
  for (const auto& describe : path_) finding.path.push_back(describe());
  finding.path.insert(finding.path.end(), further_path.begin(), further_path.end());
  num_errors_ += severity == Severity::kError ? 1 : 0;
  passed_a_limit_ |= kind == ErrorKind::kLimit;
}

void Findings::AddOnce(Severity severity, ErrorKind kind, std::string message) {
  if (said_.insert(message).second) return Add(severity, kind, std::move(message));
  num_errors_ += severity == Severity::kError ? 1 : 0;
}

CheckReport Findings::TakeReport() {
  CheckCancelled();  // A check that was stopped has taken that for a fault.
  std::move(warnings_.begin(), warnings_.end(), std::back_inserter(errors_));
  return {std::move(errors_)};
}

void CheckType(const ValueType& type, bool must_be_complete, Findings& findings) {
  int depth = 0;
  for (const ValueType* part = &type; CheckDepth(depth, findings); part = &part->item(), ++depth) {
    switch (part->kind()) {
      case ValueKind::kUnknown:
        if (!must_be_complete) return;
        return findings.AddError(depth == 0 ? "it has no type. Declare one."
                                            : "its type does not say what it holds. Declare that.");
      case ValueKind::kTensor:
      case ValueKind::kSparseTensor:
        return CheckTensorType(*part, must_be_complete, must_be_complete && depth == 0, findings);
      case ValueKind::kOpaque: return;
      case ValueKind::kMap: CheckKeyType(part->element_type(), findings); break;
      case ValueKind::kSequence:
      case ValueKind::kOptional: break;
    }
  }
}

void CheckTensor(const StoredTensor& tensor, Findings& findings) {
  if (!CheckRank(tensor.dims.size(), findings)) return;
  try {
    tensor.Validate();
  } catch (const Error& error) {
    // One missing file is one fault, however many tensors are in it.
    if (tensor.encoding == StoredTensor::Encoding::kExternal && error.kind() == ErrorKind::kFile) {
      return findings.AddOnce(Severity::kError, error.kind(), tensor.data_fault);
    }
    // The path names the tensor already.
    std::string_view message = error.what();
    const std::string place = (tensor.name.empty() ? "a tensor" : "tensor " + Quoted(tensor.name));
    if (message.starts_with(place + ": ")) message.remove_prefix(place.size() + 2);
    findings.AddError(std::string(message));
  }
}

void CheckSparseTensor(const SparseTensor& tensor, Findings& findings) {
  const int64_t before = findings.num_errors();
  findings.Within([] { return std::string("values"); },
                  [&] { CheckTensor(tensor.values, findings); });
  const bool has_indices = tensor.indices.type != kUndefined;
  if (has_indices) {
    findings.Within([] { return std::string("indices"); },
                    [&] { CheckTensor(tensor.indices, findings); });
  }
  if (tensor.values.dims.size() != 1) {
    findings.AddError(Format("its values have shape {}. Give them one axis.", tensor.values.dims));
  }
  if (CheckRank(tensor.dims.size(), findings) &&
      (tensor.dims.empty() || *std::min_element(tensor.dims.begin(), tensor.dims.end()) < 1)) {
    findings.AddError(
        Format("its shape is {}. Give it at least one axis, and sizes above 0.", tensor.dims));
  }
  if (findings.num_errors() > before) return;
  if (has_indices) return CheckIndices(tensor, findings);
  if (tensor.values.dims[0] > 0) findings.AddError("it has values, but no indices. Add them.");
}

void CheckValue(const Value& value, Findings& findings) { CheckValueAt(value, 0, findings); }

void CheckAttributeContents(const Attribute& attribute, Findings& findings) {
  using enum AttributeType;
  if (attribute.name.empty()) findings.AddError("it has no name. Give it one.");
  if (attribute.type <= kUndefined || attribute.type > kTypes) {
    return findings.AddError("it has no valid type. Set its type to that of its value.");
  }
  const Slot slots[] = {{kInt, kInts, attribute.ints.size()},
                        {kFloat, kFloats, attribute.floats.size()},
                        {kString, kStrings, attribute.strings.size()},
                        {kTensor, kTensors, attribute.tensors.size()},
                        {kSparseTensor, kSparseTensors, attribute.sparse_tensors.size()},
                        {kGraph, kGraphs, attribute.graphs.size()},
                        {kType, kTypes, attribute.types.size()}};
  for (const Slot& slot : slots) {
    if (slot.size == 0) continue;
    if (!attribute.reference.empty()) {
      return findings.AddError(Format("it refers to {} and has a value too. Keep one of the two.",
                                      Quoted(attribute.reference)));
    }
    if (attribute.type != slot.list && (attribute.type != slot.single || slot.size > 1)) {
      return findings.AddError(
          Format("its type is {}, but it holds {}. Correct the type or the value.", attribute.type,
                 slot.size > 1 ? slot.list : slot.single));
    }
  }
  for (const StoredTensor& tensor : attribute.tensors) CheckTensor(tensor, findings);
  for (const SparseTensor& tensor : attribute.sparse_tensors) CheckSparseTensor(tensor, findings);
  for (const ValueType& type : attribute.types) CheckType(type, false, findings);
}

}  // namespace analysis

std::string ToString(Severity severity) {
  return severity == Severity::kError ? "error" : "warning";
}

namespace {

std::string PlacedMessage(const Finding& finding) {
  return finding.path.empty() ? finding.message : Join(finding.path, ": ") + ": " + finding.message;
}

}  // namespace

std::string ToString(const Finding& finding) {
  return Format("{}: {}", finding.severity, PlacedMessage(finding));
}

int64_t CheckReport::Count(Severity severity) const {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const Finding& finding) { return finding.severity == severity; });
}

void CheckReport::ThrowIfFaulty() const {
  constexpr int64_t kMostListed = 50;
  const int64_t count = Count(Severity::kError);
  std::vector<std::string> lines;
  ErrorKind kind = ErrorKind::kModel;
  for (const Finding& finding : findings) {
    if (finding.severity != Severity::kError || std::ssize(lines) == kMostListed) continue;
    if (lines.empty()) kind = finding.kind;
    lines.push_back(PlacedMessage(finding));
  }
  if (count == 0) return;
  if (count > kMostListed) lines.push_back(Format("and {} more.", count - kMostListed));
  Throw(kind, count == 1 ? lines[0] : Format("{} errors:\n  {}", count, Join(lines, "\n  ")));
}

}  // namespace sard
