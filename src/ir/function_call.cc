#include "ir/function_call.h"

#include <algorithm>

#include "base/format.h"
#include "base/string_map.h"
#include "ir/graph_walk.h"

namespace sard::ir {
namespace {

const Attribute* FindArgument(const Function& function, const Node& call, std::string_view name) {
  if (const Attribute* given = call.FindAttribute(name)) return given;
  for (const Attribute& fallback : function.attribute_defaults) {
    if (fallback.name == name) return &fallback;
  }
  return nullptr;
}

void LeaveOut(std::vector<Node>& nodes, const StringSet& absent) {
  if (absent.empty()) return;
  for (Node& node : nodes) {
    for (std::string& input : node.inputs) {
      if (absent.contains(input)) input.clear();
    }
    ForEachSubgraph(node, [&](Graph& graph) {
      StringSet visible = absent;
      ForEachDefinition(graph, [&](const std::string& name) { visible.erase(name); });
      LeaveOut(graph.nodes, visible);
    });
  }
}

}  // namespace

std::string DescribeFunction(const Function& function) {
  return "function " +
         Quoted((function.domain.empty() ? "" : function.domain + ".") + function.name +
                (function.overload.empty() ? "" : ":" + function.overload));
}

FunctionTable::FunctionTable(const std::vector<Function>& functions, const Limits& limits)
    : max_depth_(limits.max_depth), max_nodes_(limits.max_nodes) {
  for (const Function& function : functions) {
    by_name_.insert(
        {{function.name, function.overload, CanonicalDomain(function.domain)}, &function});
  }
}

const Function* FunctionTable::Find(const Node& node) const {
  const auto found = by_name_.find({node.op_type, node.overload, CanonicalDomain(node.domain)});
  return found == by_name_.end() ? nullptr : found->second;
}

int64_t FunctionTable::CheckExpansion(const std::vector<Node>& nodes) {
  open_calls_.clear();
  Size size;
  Add(nodes, 1, 0, size);
  return static_cast<int64_t>(size.nodes);
}

int64_t FunctionTable::CheckExpansion(const Function& function) {
  open_calls_.clear();
  return static_cast<int64_t>(Measure(function, 1).nodes);
}

void FunctionTable::Add(const std::vector<Node>& nodes, double times, int depth, Size& size) {
  static const Size kOperator;
  for (const Node& node : nodes) {
    const Function* callee = Find(node);
    const Size& inner = callee ? Measure(*callee, depth + 1) : kOperator;
    // A call of an empty function counts too, as it takes time.
    size.nodes += times * std::max(inner.nodes, 1.0);
    if (size.nodes > static_cast<double>(max_nodes_) || size.nodes >= 0x1p63) {
      Fail<LimitError>(
          "with its functions inlined, the model would expand to more than {} nodes. Make it "
          "smaller, or raise the limit max_nodes.",
          max_nodes_);
    }
    if (callee) size.depth = std::max(size.depth, inner.depth + 1);
    for (const Attribute& attribute : node.attributes) {
      const auto copies = inner.copies.find(attribute.name);
      Add(attribute, times * (copies == inner.copies.end() ? 1 : copies->second), depth, size);
    }
  }
}

void FunctionTable::Add(const Attribute& attribute, double times, int depth, Size& size) {
  if (!attribute.reference.empty()) size.copies[attribute.reference] += times;
  for (const Graph& graph : attribute.graphs) Add(graph.nodes, times, depth, size);
}

const FunctionTable::Size& FunctionTable::Measure(const Function& function, int depth) {
  const auto known = sizes_.find(&function);
  if (known == sizes_.end() &&
      std::find(open_calls_.begin(), open_calls_.end(), &function) != open_calls_.end()) {
    Fail<ModelError>(
        "{} is recursive: it calls itself{}. ONNX forbids that. Use a Loop.",
        DescribeFunction(function),
        open_calls_.back() == &function ? "" : " through " + DescribeFunction(*open_calls_.back()));
  }
  if (depth + (known == sizes_.end() ? 0 : known->second.depth) > max_depth_) {
    Fail<LimitError>(
        "calls of functions nest more than {} deep at {}. Nest them less, or raise the limit "
        "max_depth.",
        max_depth_, DescribeFunction(function));
  }
  if (known != sizes_.end()) return known->second;
  open_calls_.push_back(&function);
  Size size;
  Add(function.nodes, 1, depth, size);
  for (const Attribute& fallback : function.attribute_defaults) {
    const auto copies = size.copies.find(fallback.name);
    if (copies != size.copies.end()) Add(fallback, copies->second, depth, size);
  }
  open_calls_.pop_back();
  return sizes_[&function] = std::move(size);
}

void CheckArity(const Function& function, const Node& call) {
  const auto check = [&](std::string_view what, size_t given, size_t taken) {
    if (given <= taken) return;
    Fail<ModelError>("it has {} {}, but {} has only {}. Remove the extra ones.", given, what,
                     DescribeFunction(function), taken);
  };
  check("inputs", call.inputs.size(), function.inputs.size());
  check("outputs", call.outputs.size(), function.outputs.size());
}

void BindAttributes(std::vector<Node>& body, const Function& function, const Node& call) {
  for (Node& node : body) {
    // Subgraphs come first, so that the call's own graphs are not searched for references.
    ForEachSubgraph(node, [&](Graph& graph) { BindAttributes(graph.nodes, function, call); });
    std::erase_if(node.attributes, [&](const Attribute& attribute) {
      return !attribute.reference.empty() && !FindArgument(function, call, attribute.reference);
    });
    for (Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) continue;
      Attribute bound = *FindArgument(function, call, attribute.reference);
      bound.name = std::move(attribute.name);
      attribute = std::move(bound);
    }
  }
}

std::vector<Node> BoundBody(const Function& function, const Node& call) {
  CheckArity(function, call);
  StringSet absent;
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    if (!call.HasInput(i)) absent.insert(function.inputs[i]);
  }
  std::vector<Node> body = function.nodes;
  LeaveOut(body, absent);
  BindAttributes(body, function, call);
  return body;
}

}  // namespace sard::ir
