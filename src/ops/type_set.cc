#include "sard/type_set.h"

#include <bit>

#include "base/format.h"

namespace sard {
namespace {

// What stands before and after the element type's name, for each form, as ONNX spells it.
constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
    {"tensor(", ")"},           {"sparse_tensor(", ")"},         {"seq(tensor(", "))"},
    {"optional(tensor(", "))"}, {"optional(seq(tensor(", ")))"}, {"map(int64, ", ")"},
    {"map(string, ", ")"},      {"seq(map(int64, ", "))"},       {"seq(map(string, ", "))"},
};

// Whether `type`, which may have unknown parts, can be `member`. Shapes do not count.
bool MightBe(const ValueType& type, const ValueType& member) {
  if (!type.is_known()) return true;
  const auto same = [](ElementType a, ElementType b) {
    return a == b || a == kUndefined || b == kUndefined;
  };
  return type.kind() == member.kind() && same(type.element_type(), member.element_type()) &&
         MightBe(type.item(), member.item());
}

}  // namespace

TypeSet TypeSet::Parse(std::string_view name) {
  for (int form = 0; form < kNumForms; ++form) {
    const auto [before, after] = kSpellings[form];
    if (!name.starts_with(before) || !name.ends_with(after)) continue;
    const auto type =
        ParseElementType(name.substr(before.size(), name.size() - before.size() - after.size()));
    if (type && IsKnown(*type)) return TypeSet(*type).Moved(kTensor, static_cast<Form>(form));
  }
  Fail<InputError>(
      "{} is not a type. Write one such as \"tensor(float)\" or \"seq(tensor(int64))\", or declare "
      "it as a constraint.",
      Quoted(name));
}

ValueType TypeSet::Member(int form, ElementType type) {
  ValueType tensor(type);
  switch (form) {
    case kTensor: return tensor;
    case kSparse: return ValueType::SparseTensor(type);
    case kSequence: return ValueType::Sequence(tensor);
    case kOptional: return ValueType::Optional(tensor);
    case kOptionalSequence: return ValueType::Optional(Member(kSequence, type));
    case kIntMap: return ValueType::Map(kInt64, tensor);
    case kStringMap: return ValueType::Map(kString, tensor);
    case kIntMaps: return ValueType::Sequence(Member(kIntMap, type));
    default: return ValueType::Sequence(Member(kStringMap, type));
  }
}

bool TypeSet::Contains(const ValueType& type) const {
  const ValueType* leaf = &type;
  while (leaf->item().is_known()) leaf = &leaf->item();
  const ElementType element = leaf->kind() == ValueKind::kMap ? kUndefined : leaf->element_type();
  if (element != kUndefined && !IsKnown(element)) return false;
  const uint64_t bit =
      element == kUndefined ? UINT64_MAX : uint64_t{1} << static_cast<int>(element);
  if (type.is_tensor()) return masks_[kTensor] & bit;
  for (int form = 0; form < kNumForms; ++form) {
    if (masks_[form] & bit && MightBe(type, Member(form, kUndefined))) return true;
  }
  return false;
}

ValueType TypeSet::OnlyMember() const {
  int members = 0, found = 0;
  for (int form = 0; form < kNumForms; ++form) {
    members += std::popcount(masks_[form]);
    if (masks_[form]) found = form;
  }
  if (members != 1) return {};
  return Member(found, static_cast<ElementType>(std::countr_zero(masks_[found])));
}

std::vector<std::string> TypeSet::Names() const {
  std::vector<std::string> names;
  for (int form = 0; form < kNumForms; ++form) {
    for (uint64_t mask = masks_[form]; mask != 0; mask &= mask - 1) {
      names.push_back(Format("{}{}{}", kSpellings[form].first,
                             static_cast<ElementType>(std::countr_zero(mask)),
                             kSpellings[form].second));
    }
  }
  return names;
}

}  // namespace sard
