#include "base/format.h"
#include "sard/schema.h"

namespace sard {
namespace {

template <class T>
T FirstOrZero(const std::vector<T>& values) {
  return values.empty() ? T() : values[0];
}

template <class T>
const T& First(const std::vector<T>& values, std::string_view name, std::string_view what) {
  if (values.empty())
    Fail<ModelError>("attribute {} holds no {}. Give it one.", Quoted(name), what);
  return values[0];
}

}  // namespace

const Attribute* OpNode::Find(std::string_view name) const {
  if (const Attribute* given = node_->FindAttribute(name)) return given;
  const AttributeSpec* spec = schema_->FindAttribute(name);
  return spec && spec->default_value ? &*spec->default_value : nullptr;
}

const Attribute& OpNode::Get(std::string_view name) const {
  const Attribute* attribute = Find(name);
  if (!attribute) Fail<ModelError>("attribute {} is missing. Add it.", Quoted(name));
  return *attribute;
}

int64_t OpNode::Int(std::string_view name) const { return FirstOrZero(Get(name).ints); }
float OpNode::Float(std::string_view name) const { return FirstOrZero(Get(name).floats); }
std::string OpNode::String(std::string_view name) const { return FirstOrZero(Get(name).strings); }

const StoredTensor& OpNode::TensorAttr(std::string_view name) const {
  return First(Get(name).tensors, name, "tensor");
}

const Graph& OpNode::GraphAttr(std::string_view name) const {
  return First(Get(name).graphs, name, "graph");
}

int64_t OpNode::Int(std::string_view name, int64_t otherwise) const {
  return Has(name) ? Int(name) : otherwise;
}

float OpNode::Float(std::string_view name, float otherwise) const {
  return Has(name) ? Float(name) : otherwise;
}

std::vector<int64_t> OpNode::Ints(std::string_view name) const {
  return Has(name) ? Get(name).ints : std::vector<int64_t>();
}

std::vector<float> OpNode::Floats(std::string_view name) const {
  return Has(name) ? Get(name).floats : std::vector<float>();
}

std::vector<std::string> OpNode::Strings(std::string_view name) const {
  return Has(name) ? Get(name).strings : std::vector<std::string>();
}

int OpNode::Choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!Has(name)) return 0;
  const std::string given = String(name);
  for (const std::string_view& choice : choices) {
    if (choice == given) return static_cast<int>(&choice - choices.begin());
  }
  Fail<ModelError>("attribute {} is {}. Use one of: {}.", Quoted(name), Quoted(given),
                   Join(std::vector<std::string>(choices.begin(), choices.end())));
}

ElementType OpNode::Type(std::string_view name) const {
  const int64_t number = Int(name, 0);
  if (number < 0 || number > static_cast<int>(kLastElementType)) {
    Fail<ModelError>("attribute {} is {}, which is no element type. Use a number from 1 to {}.",
                     Quoted(name), number, static_cast<int>(kLastElementType));
  }
  return static_cast<ElementType>(number);
}

}  // namespace sard
