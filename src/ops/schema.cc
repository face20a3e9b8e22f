#include "sard/schema.h"

#include <algorithm>

#include "base/format.h"

namespace sard {
namespace {

int MinCount(const std::vector<Port>& ports) {
  int count = 0;
  for (int i = 0; i < static_cast<int>(ports.size()); ++i) {
    if (ports[i].flags & kVariadic) return i + ports[i].min_arity;
    if (!(ports[i].flags & kOptional)) count = i + 1;
  }
  return count;
}

int MaxCount(const std::vector<Port>& ports) {
  return !ports.empty() && ports.back().flags & kVariadic ? INT_MAX
                                                          : static_cast<int>(ports.size());
}

Port MakePort(std::string_view name, std::string_view type, unsigned flags, Versions versions) {
  return {
      .name = std::string(name), .type = std::string(type), .flags = flags, .versions = versions};
}

void AddPort(std::vector<Port>& ports, Port port) {
  if (port.flags & kMayBeEmpty) port.min_arity = 0;
  ports.push_back(std::move(port));
}

void VerifyPorts(std::string_view side, const std::vector<Port>& ports,
                 const std::vector<std::string>& names, std::vector<std::string>& faults) {
  const int least = MinCount(ports), most = MaxCount(ports);
  if (std::ssize(names) < least || std::ssize(names) > most) {
    std::vector<std::string> wanted;
    for (const Port& port : ports) wanted.push_back(port.name);
    const std::string range = least == most     ? Format("{}", least)
                              : most == INT_MAX ? Format("at least {}", least)
                                                : Format("{} to {}", least, most);
    faults.push_back(Format("it has {} {}(s), but the operator takes {}. Its {}s are [{}].",
                            names.size(), side, range, side, Join(wanted)));
    return;
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const Port& port = ports[std::min(i, ports.size() - 1)];
    // A node may skip any of a variadic output, and any of a mixed list of inputs.
    const bool skippable =
        port.flags & (kOptional | kHeterogeneous) || (port.flags & kVariadic && side == "output");
    if (names[i].empty() && !skippable) {
      faults.push_back(Format("{} {} ({}) has an empty name, but it is not optional. Name a value.",
                              side, i, port.name));
    }
  }
}

// Files from before IR version 2 do not state an attribute's type.
AttributeType TypeOf(const Attribute& attribute, AttributeType expected) {
  if (attribute.type != AttributeType::kUndefined) return attribute.type;
  using enum AttributeType;
  const auto pick = [&](AttributeType one, AttributeType many) {
    return expected == many ? many : one;
  };
  if (!attribute.ints.empty()) return pick(kInt, kInts);
  if (!attribute.floats.empty()) return pick(kFloat, kFloats);
  if (!attribute.strings.empty()) return pick(kString, kStrings);
  if (!attribute.tensors.empty()) return pick(kTensor, kTensors);
  return attribute.graphs.empty() ? kUndefined : pick(kGraph, kGraphs);
}

// Numbers and strings may be left out when they are zero or empty. These may not.
bool LacksValue(const Attribute& attribute) {
  using enum AttributeType;
  return attribute.reference.empty() &&
         ((attribute.type == kTensor && attribute.tensors.empty()) ||
          (attribute.type == kSparseTensor && attribute.sparse_tensors.empty()) ||
          (attribute.type == kGraph && attribute.graphs.empty()) ||
          (attribute.type == kType && attribute.types.empty()));
}

}  // namespace

SARD_DEFINE_VALUE_TYPE(Schema);

Schema::Schema(std::string_view name, std::vector<int> versions, std::string_view doc,
               std::source_location location)
    : name_(name),
      doc_(doc),
      location_(location),
      versions_(std::move(versions)),
      since_version_(versions_.empty() ? 0 : versions_.back()) {}

Schema& Schema::Domain(std::string_view domain) {
  domain_ = CanonicalDomain(domain);
  return *this;
}

Schema& Schema::Input(std::string_view name, std::string_view type, unsigned flags,
                      Versions versions) {
  return Input(MakePort(name, type, flags, versions));
}

Schema& Schema::Output(std::string_view name, std::string_view type, unsigned flags,
                       Versions versions) {
  return Output(MakePort(name, type, flags, versions));
}

Schema& Schema::Input(Port port) {
  AddPort(inputs_, std::move(port));
  return *this;
}

Schema& Schema::Output(Port port) {
  AddPort(outputs_, std::move(port));
  return *this;
}

Schema& Schema::Allow(std::string_view constraint, const TypeSet& types, Versions versions) {
  constraints_.push_back({std::string(constraint), types, versions});
  return *this;
}

Schema& Schema::Attr(std::string_view name, int default_value, Versions versions) {
  return Attr(Attribute(std::string(name), default_value), versions);
}

Schema& Schema::Attr(std::string_view name, double default_value, Versions versions) {
  return Attr(Attribute(std::string(name), default_value), versions);
}

Schema& Schema::Attr(std::string_view name, const char* default_value, Versions versions) {
  return Attr(Attribute(std::string(name), default_value), versions);
}

Schema& Schema::Attr(Attribute default_value, Versions versions) {
  Attr(default_value.name, default_value.type, versions);
  attributes_.back().default_value = std::move(default_value);
  return *this;
}

Schema& Schema::Attr(std::string_view name, AttributeType type, Versions versions) {
  return Attr(AttributeSpec{.name = std::string(name), .type = type, .versions = versions});
}

Schema& Schema::RequiredAttr(std::string_view name, AttributeType type, Versions versions) {
  Attr(name, type, versions);
  attributes_.back().required = true;
  return *this;
}

Schema& Schema::Attr(AttributeSpec spec) {
  attributes_.push_back(std::move(spec));
  return *this;
}

Schema& Schema::AllowUncheckedAttributes() {
  unchecked_attributes_ = true;
  return *this;
}

Schema& Schema::Mark(std::initializer_list<std::string_view> ports, unsigned flags,
                     Versions versions) {
  for (const std::string_view port : ports) marks_.push_back({std::string(port), flags, versions});
  return *this;
}

Schema& Schema::Deprecated(Versions versions) {
  deprecated_ = versions;
  return *this;
}

Schema& Schema::Experimental() {
  experimental_ = true;
  return *this;
}

Schema& Schema::Counts(CountRule rule, Versions versions) {
  count_rules_.emplace_back(versions, std::move(rule));
  return *this;
}

Schema& Schema::Infer(ShapeRule rule) {
  shape_rule_ = std::move(rule);
  return *this;
}

Schema& Schema::Propagate(ShapeRule rule) {
  propagation_rule_ = std::move(rule);
  return *this;
}

Schema& Schema::Kernel(KernelFunction kernel) {
  kernel_ = std::move(kernel);
  return *this;
}

Schema& Schema::Body(BodyFunction body, Versions opsets) {
  bodies_.emplace_back(opsets, std::move(body));
  return *this;
}

const AttributeSpec* Schema::FindAttribute(std::string_view name) const {
  for (const AttributeSpec& spec : attributes_) {
    if (spec.name == name) return &spec;
  }
  return nullptr;
}

int Schema::min_inputs() const { return MinCount(inputs_); }
int Schema::max_inputs() const { return MaxCount(inputs_); }
int Schema::min_outputs() const { return MinCount(outputs_); }
int Schema::max_outputs() const { return MaxCount(outputs_); }

const Schema::BodyFunction* Schema::FindBody(int64_t opset) const {
  // Where ranges overlap, the one that starts latest is the most specific.
  const std::pair<Versions, BodyFunction>* best = nullptr;
  for (const auto& body : bodies_) {
    if (body.first.Contains(opset) && (!best || body.first.since >= best->first.since))
      best = &body;
  }
  return best ? &best->second : nullptr;
}

Schema Schema::At(int64_t opset) const {
  Schema result = *this;
  for (const int version : versions_) {
    if (version <= opset) result.since_version_ = version;
  }
  const int version = result.since_version_;
  const auto absent = [version](const auto& part) { return !part.versions.Contains(version); };
  std::erase_if(result.attributes_, absent);
  std::erase_if(result.count_rules_,
                [&](const auto& rule) { return !rule.first.Contains(version); });

  std::vector<TypeConstraint>& merged = result.constraints_;
  const auto find = [&](const std::string& name) {
    return std::find_if(merged.begin(), merged.end(),
                        [&](const TypeConstraint& known) { return known.name == name; });
  };
  merged.clear();
  for (const TypeConstraint& constraint : constraints_) {
    if (absent(constraint)) continue;
    if (find(constraint.name) == merged.end()) merged.push_back({.name = constraint.name});
    TypeSet& allowed = find(constraint.name)->allowed;
    allowed = allowed | constraint.allowed;
  }

  for (std::vector<Port>* ports : {&result.inputs_, &result.outputs_}) {
    std::erase_if(*ports, absent);
    for (Port& port : *ports) {
      for (const PortMark& mark : marks_) {
        if (mark.port == port.name && !absent(mark)) port.flags |= mark.flags;
      }
      const auto constraint = find(port.type);
      port.allowed = constraint == merged.end() ? TypeSet::Parse(port.type) : constraint->allowed;
    }
  }
  return result;
}

std::vector<std::string> Schema::Verify(const Node& node) const {
  std::vector<std::string> faults;
  VerifyPorts("input", inputs_, node.inputs, faults);
  VerifyPorts("output", outputs_, node.outputs, faults);
  for (const auto& [versions, allows] : count_rules_) {
    if (faults.empty() &&
        !allows(static_cast<int>(node.inputs.size()), static_cast<int>(node.outputs.size()))) {
      faults.push_back(
          Format("the operator does not take {} input(s) with {} output(s). Add or remove some.",
                 node.inputs.size(), node.outputs.size()));
    }
  }
  constexpr size_t kMostFaults = 20;  // Each costs a search, so a node cannot take quadratic time.
  for (const Attribute& attribute : node.attributes) {
    if (faults.size() >= kMostFaults) break;
    const AttributeSpec* spec = FindAttribute(attribute.name);
    if (!spec) {
      // ONNX reserves names that start with two underscores for tools.
      if (unchecked_attributes_ || attribute.name.starts_with("__")) continue;
      std::vector<std::string> known;
      for (const AttributeSpec& other : attributes_) known.push_back(other.name);
      faults.push_back(Format("version {} of the operator has no attribute {}, only [{}].{}",
                              since_version_, Quoted(attribute.name), Join(known),
                              DidYouMean(attribute.name, known)));
    } else if (node.FindAttribute(attribute.name) != &attribute) {
      faults.push_back(Format("attribute {} is given twice. Remove one.", Quoted(attribute.name)));
    } else if (TypeOf(attribute, spec->type) != spec->type) {
      faults.push_back(Format("attribute {} has type {}. Give it type {}.", Quoted(attribute.name),
                              attribute.type, spec->type));
    } else if (LacksValue(attribute)) {
      faults.push_back(
          Format("attribute {} has no value. Give it a {}.", Quoted(attribute.name), spec->type));
    }
  }
  for (const AttributeSpec& spec : attributes_) {
    if (spec.required && !node.FindAttribute(spec.name)) {
      faults.push_back(Format("the required attribute {} is missing. Add it, with type {}.",
                              Quoted(spec.name), spec.type));
    }
  }
  return faults;
}

}  // namespace sard
