#include "translate.h"

#include <fmt/format.h>

#include <unordered_set>
#include <utility>

#include "dataflow.h"

namespace sard::compat {
namespace {

bool Is(const Node& node, std::string_view op_type) {
  return node.op_type == op_type && CanonicalDomain(node.domain).empty();
}

int64_t IntOf(const Node& node, std::string_view name, int64_t otherwise) {
  const Attribute* attribute = node.FindAttribute(name);
  if (!attribute) return otherwise;
  return attribute->ints.empty() ? 0 : attribute->ints[0];
}

std::string Describe(const Node& node) {
  const std::string& name = node.name.empty() && node.HasOutput(0) ? node.outputs[0] : node.name;
  return fmt::format("node {} ({})", Quoted(name), Quoted(node.op_type));
}

// FC is x * transpose(w) + b, where both x and w are flattened after their first axis.
void MakeGemmOfFc(Node& node) {
  for (const char* name : {"axis", "axis_w"}) {
    if (const int64_t axis = IntOf(node, name, 1); axis != 1) {
      throw Failure(menoh_error_code_failed_to_configure_operator,
                    fmt::format("{}: {} is {}, but FC takes only 1. Reshape its input instead.",
                                Describe(node), name, axis));
    }
    node.RemoveAttribute(name);
  }
  node.op_type = "Gemm";
  node.SetAttribute({"transB", 1});
}

// Whether this is an attribute of an older opset that asks for what newer ones always do.
bool IsObsolete(const Node& node, const Attribute& attribute) {
  return attribute.name == "consumed_inputs" || attribute.name == "is_test" ||
         (attribute.name == "spatial" && IntOf(node, "spatial", 1) == 1) ||
         (attribute.name == "broadcast" && !node.FindAttribute("axis"));
}

void FitAttributes(Node& node, const Schema& schema) {
  // Menoh never trains, and its Gemm always broadcasts the bias.
  if (schema.FindAttribute("is_test")) node.SetAttribute({"is_test", 1});
  if (Is(node, "Gemm") && schema.FindAttribute("broadcast")) node.SetAttribute({"broadcast", 1});
  std::vector<std::string> obsolete;
  for (const Attribute& attribute : node.attributes) {
    const AttributeSpec* spec = schema.FindAttribute(attribute.name);
    if (spec) {
      if (attribute.type == spec->type || attribute.type == AttributeType::kUndefined) continue;
      throw std::invalid_argument(fmt::format("{}: attribute {} has type {}. Give it type {}.",
                                              Describe(node), Quoted(attribute.name),
                                              ToString(attribute.type), ToString(spec->type)));
    }
    if (IsObsolete(node, attribute)) {
      obsolete.push_back(attribute.name);
    } else if (!schema.allows_unchecked_attributes() && !attribute.name.starts_with("__")) {
      throw Failure(menoh_error_code_unsupported_operator_attribute,
                    fmt::format("{}: version {} of the operator has no attribute {}. Remove it.",
                                Describe(node), schema.since_version(), Quoted(attribute.name)));
    }
  }
  for (const std::string& name : obsolete) node.RemoveAttribute(name);
}

// Goes through the nodes in order, since the ranks that it infers decide what it writes.
class Translator {
 public:
  Translator(Model source, const Request& request)
      : request_(request),
        model_(std::move(source)),
        nodes_(Sorted(std::exchange(model_.graph.nodes, {}))) {
    for (const Node& node : nodes_) {
      for (const std::string& name : Reads(node)) read_.insert(name);
      names_.insert(node.outputs.begin(), node.outputs.end());
    }
    names_.insert(read_.begin(), read_.end());
    Graph& graph = model_.graph;
    std::erase_if(graph.initializers,
                  [&](const StoredTensor& tensor) { return request.inputs.contains(tensor.name); });
    for (const StoredTensor& tensor : graph.initializers) {
      variables_[tensor.name] = {.type = tensor.value_type(), .constant = tensor};
    }
    for (const auto& [name, profile] : request.inputs) {
      variables_[name] = {.type = profile.type()};
      graph.inputs.emplace_back(name, profile.type());
    }
  }

  Translation Run() && {
    std::vector<std::string> ends;
    for (Node& node : nodes_) {
      for (std::string& name : node.outputs) {
        if (request_.inputs.contains(name)) {
          name = NewName(name);  // The client feeds this variable.
        } else if (!name.empty() && !read_.contains(name)) {
          ends.push_back(name);
        }
      }
      NoteReshape(node);
      try {
        Convert(node);
      } catch (const std::exception&) {
        for (const std::string& name : node.outputs)
          faults_.emplace(name, std::current_exception());
      }
    }
    for (const std::string& name : request_.outputs.empty() ? ends : request_.outputs) {
      if (const auto fault = faults_.find(name); fault != faults_.end())
        std::rethrow_exception(fault->second);
      if (variables_.contains(name)) continue;
      throw Failure(
          menoh_error_code_output_not_found_error,
          fmt::format("no node makes the output {}. `sard print` shows the model's names.",
                      Quoted(name)));
    }
    for (const std::string& name : request_.outputs)
      model_.graph.outputs.emplace_back(name, variables_.at(name).type);
    DropUnneeded(model_.graph, request_);
    return {std::move(model_), std::move(variables_)};
  }

 private:
  std::string NewName(const std::string& stem) {
    std::string name;
    do {
      name = fmt::format("{}/{}", stem, ++names_made_);
    } while (variables_.contains(name) || !names_.insert(name).second);
    return name;
  }

  const InferredValue& Read(const Node& reader, const std::string& name) const {
    if (const auto fault = faults_.find(name); fault != faults_.end())
      std::rethrow_exception(fault->second);
    if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
    throw Failure(menoh_error_code_variable_not_found,
                  fmt::format("{} reads {}, which has no value by then. Add an input profile, a "
                              "parameter or a node for it.",
                              Describe(reader), Quoted(name)));
  }

  void NoteReshape(const Node& node) {
    if (!node.HasInput(0) || !node.HasOutput(0)) return;
    if (Is(node, "Reshape")) {
      before_reshape_[node.outputs[0]] = node.inputs[0];
    } else if (Is(node, "Dropout") && node.inputs.size() == 1 &&
               before_reshape_.contains(node.inputs[0])) {
      before_reshape_[node.outputs[0]] = before_reshape_.at(node.inputs[0]);
    }
  }

  // Exporters bake the batch size into the Reshape before a Gemm. Menoh skips that Reshape, so any
  // batch runs. Where rows of the right length come out, this agrees with ONNX too.
  void SkipReshape(Node& gemm) const {
    const auto source = before_reshape_.find(gemm.inputs[0]);
    if (source == before_reshape_.end() || IntOf(gemm, "transA", 0) != 0) return;
    const auto x = variables_.find(source->second);
    const ValueType& w = Read(gemm, gemm.inputs[1]).type;
    if (x == variables_.end() || x->second.type.rank() < 2 || w.rank() != 2) return;
    const Dims& dims = x->second.type.dims();
    if (Product(dims, 1, std::ssize(dims)) == w.dim(IntOf(gemm, "transB", 0) != 0 ? 1 : 0)) {
      gemm.inputs[0] = source->second;
    }
  }

  void FlattenInput(Node& node, int index) {
    std::string& name = node.inputs[index];
    if (Read(node, name).type.rank() <= 2) return;
    const Node flatten("Flatten", {name}, {NewName(name)});
    Emit(flatten);
    name = flatten.outputs[0];
  }

  void Convert(Node node) {
    const bool is_fc = Is(node, "FC");
    if (is_fc) MakeGemmOfFc(node);
    if (Is(node, "Gemm") && node.HasInput(0) && node.HasInput(1)) {
      if (is_fc) FlattenInput(node, 1);
      SkipReshape(node);
      FlattenInput(node, 0);
    }
    const std::string_view domain = CanonicalDomain(node.domain);
    const int64_t opset = FindOpset(model_.opsets, domain).value_or(0);
    if (const auto schema = options_.registry.Find(node.op_type, domain, opset))
      FitAttributes(node, *schema);
    Emit(node);
  }

  // The engine has one class of error for shapes and element types. Menoh has two codes.
  bool HasWrongDtypes(const Node& node, std::map<std::string, InferredValue> inputs) const {
    for (auto& [name, input] : inputs) {
      if (input.type.is_tensor()) input = {.type = ValueType(input.type.element_type())};
    }
    try {
      InferNode(node, inputs, model_.opsets, options_);
      return false;
    } catch (const ShapeError&) {
      return true;
    }
  }

  void Emit(const Node& node) {
    std::map<std::string, InferredValue> inputs;
    for (const std::string& name : Reads(node)) inputs[name] = Read(node, name);
    std::vector<InferredValue> results;
    try {
      results = InferNode(node, inputs, model_.opsets, options_);
    } catch (const ShapeError& error) {
      if (HasWrongDtypes(node, inputs)) throw Failure(menoh_error_code_invalid_dtype, error.what());
      throw;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!node.HasOutput(i) || variables_.emplace(node.outputs[i], results[i]).second) continue;
      throw Failure(menoh_error_code_same_named_variable_already_exist,
                    fmt::format("{} makes {}, which already exists. Rename one of them.",
                                Describe(node), Quoted(node.outputs[i])));
    }
    model_.graph.nodes.push_back(node);
  }

  const Request& request_;
  const InferOptions options_ = {.strict = true};
  Model model_;
  std::vector<Node> nodes_;
  std::unordered_set<std::string> read_;
  std::unordered_set<std::string> names_;
  int64_t names_made_ = 0;
  std::unordered_map<std::string, InferredValue> variables_;
  std::unordered_map<std::string, std::exception_ptr> faults_;  // Why a variable has no value.
  std::unordered_map<std::string, std::string> before_reshape_;
};

}  // namespace

Translation Translate(Model source, const Request& request) {
  return Translator(std::move(source), request).Run();
}

}  // namespace sard::compat
