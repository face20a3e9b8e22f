#include "fuzz/model_mutator.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/split_mix.h"
#include "ir/graph_walk.h"
#include "sard/convert.h"
#include "sard/registry.h"

namespace sard::fuzz {
namespace {

constexpr int64_t kMostElements = 2048;

class Mutator {
 public:
  Mutator(Model& model, uint64_t seed) : model_(model), graph_(model.graph), state_(seed) {
    ir::ForEachNode(graph_.nodes, [&](Node& node) { Note(node); });
    for (Function& function : model.functions)
      ir::ForEachNode(function.nodes, [&](Node& node) { Note(node); });
    for (StoredTensor& tensor : graph_.initializers) tensors_.push_back(&tensor);
  }

  void Mutate() {
    if (OneIn(3)) model_.model_version = Below(1 << 20);
    if (nodes_.empty()) return AppendNode();
    Node& node = *Pick(nodes_);
    const int64_t roll = Below(100);
    if (roll < 28) return ChangeAttribute(node);
    if (roll < 46) return ChangeElements();
    if (roll < 54) return ChangeShape();
    if (roll < 69) return ChangeSizeEverywhere();
    if (roll < 74) return ChangeType();
    if (roll < 81) return ChangeFeeding();
    if (roll < 87) return ChangePorts(node);
    if (roll < 90) return ChangeOpset(node);
    if (roll < 93) return ChangeOperator(node);
    AppendNode();
  }

  void Chain(Model tail) {
    if (graph_.outputs.empty() || tail.graph.nodes.empty()) return;
    const std::string suffix = NewName(), source = Pick(graph_.outputs).name;
    const std::string replaced = tail.graph.inputs.empty() ? "" : tail.graph.inputs[0].name;
    const auto rename = [&](std::string& name) {
      if (!name.empty()) name = name == replaced ? source : name + suffix;
    };
    const auto rename_values = [&](Graph& graph) {
      for (ValueInfo& value : graph.inputs) rename(value.name);
      for (ValueInfo& value : graph.outputs) rename(value.name);
      for (StoredTensor& tensor : graph.initializers) rename(tensor.name);
    };
    rename_values(tail.graph);
    ir::ForEachNode(tail.graph.nodes, [&](Node& node) {
      std::for_each(node.inputs.begin(), node.inputs.end(), rename);
      std::for_each(node.outputs.begin(), node.outputs.end(), rename);
      ir::ForEachSubgraph(node, rename_values);
    });
    for (const ValueInfo& input : tail.graph.inputs) {
      if (input.name != source) graph_.inputs.push_back(input);
    }
    for (const StoredTensor& tensor : tail.graph.initializers) {
      if (tensor.name != source) graph_.initializers.push_back(tensor);
    }
    graph_.nodes.insert(graph_.nodes.end(), tail.graph.nodes.begin(), tail.graph.nodes.end());
    graph_.outputs = tail.graph.outputs;
    for (const Opset& opset : tail.opsets) Import(opset.domain, opset.version);
  }

 private:
  // The strings that attributes of each name have held in any model, since a schema does not list
  // an attribute's choices.
  static std::set<std::string>& Words(const std::string& attribute) {
    static auto& words = *new std::map<std::string, std::set<std::string>>;
    return words[attribute];
  }

  void Note(Node& node) {
    nodes_.push_back(&node);
    for (Attribute& attribute : node.attributes) {
      for (StoredTensor& tensor : attribute.tensors) tensors_.push_back(&tensor);
      for (const std::string& word : attribute.strings) {
        if (Words(attribute.name).size() < 32) Words(attribute.name).insert(word);
      }
    }
  }

  int64_t Below(size_t count) { return static_cast<int64_t>(NextRandomBits(state_) % count); }
  bool OneIn(size_t count) { return Below(count) == 0; }
  template <class Items>
  decltype(*std::begin(std::declval<Items&>())) Pick(Items& items) {
    return *std::next(std::begin(items), Below(std::size(items)));
  }
  std::string NewName() { return "v" + std::to_string(Below(10000)); }

  int64_t Int() {
    static constexpr int64_t kEdges[] = {
        INT64_MIN, INT64_MIN + 1, INT32_MIN, -129,      255,       65536,         INT32_MAX,
        1LL << 31, 1LL << 32,     1LL << 40, 1LL << 61, 1LL << 62, INT64_MAX - 1, INT64_MAX};
    return OneIn(3) ? Pick(kEdges) : OneIn(4) ? Below(34) : Below(8) - 3;
  }
  double Float() {
    static constexpr double kEdges[] = {0,    -0.0,  1e-42, 1e-9,  0.5,      1,         3e9, -3e9,
                                        1e19, -1e19, 3e38,  -3e38, INFINITY, -INFINITY, NAN};
    return OneIn(2) ? Pick(kEdges) : static_cast<double>(Below(65) - 32) / 8;
  }
  std::string String(const std::string& attribute) {
    static constexpr const char* kOdd[] = {"",    " ",    "a", "-1",   "1e999",
                                           "NaN", "\xff", "é", "(a*)*"};
    if (Words(attribute).empty() || OneIn(8)) return Pick(kOdd);
    std::string word = Pick(Words(attribute));
    // Equations and patterns are not choices.
    if (!word.empty() && OneIn(4)) word.replace(Below(word.size()), Below(2), Below(2), Pick(word));
    return word;
  }
  // Around the widths of vectors and tiles. A huge size can stand only beside a 0.
  int64_t Size() {
    static constexpr int64_t kSizes[] = {0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 64};
    return Pick(kSizes);
  }

  template <class T, class Draw>
  void ChangeList(std::vector<T>& items, Draw draw) {
    if (items.empty()) {
      for (int64_t count = 1 + Below(4); count > 0; --count) items.push_back(draw());
    } else if (OneIn(8)) {
      items.resize(Below(items.size() + 3), T(Pick(items)));
    } else if (OneIn(5)) {
      std::fill(items.begin(), items.end(), draw());
    } else {
      Pick(items) = OneIn(6) ? T(Pick(items)) : draw();
    }
  }

  // Tensors

  static bool IsSmall(const std::vector<int64_t>& dims) {
    double count = 1;
    for (const int64_t size : dims) count *= size < 0 ? INFINITY : static_cast<double>(size);
    return count <= kMostElements;
  }

  // Keeps the elements, and repeats them to fill the new shape.
  void Refill(StoredTensor& stored, ElementType type, const std::vector<int64_t>& dims) {
    if (!IsSmall(dims)) return;
    Tensor tensor(type, dims);
    const Tensor old = stored.type == kUndefined ? Tensor() : stored.ToTensor();
    if (type == old.type() && type != kString && old.size() > 0) {
      for (size_t i = 0; i < tensor.byte_size(); ++i)
        tensor.bytes()[i] = old.bytes()[i % old.byte_size()];
    } else if (type == kString) {
      for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<std::string>()[i] = String("");
    } else if (type != kComplex64 && type != kComplex128) {
      std::vector<int64_t> values(tensor.size());
      for (int64_t& value : values) value = Below(3);
      tensor.Assign(values);
    }
    stored = StoredTensor(tensor, stored.name);
    Declare(stored);
  }

  ValueInfo* FindInput(const std::string& name) {
    const auto found = std::find_if(graph_.inputs.begin(), graph_.inputs.end(),
                                    [&](const ValueInfo& input) { return input.name == name; });
    return found == graph_.inputs.end() ? nullptr : &*found;
  }

  // Makes the declared types follow a changed feed.
  void Declare(const StoredTensor& tensor) {
    if (ValueInfo* input = FindInput(tensor.name)) {
      Dims dims = tensor.value_type().dims();
      for (int axis = 0; axis < std::min<int>(input->type.rank(), dims.size()); ++axis) {
        if (!input->type.dim(axis).is_number()) dims[axis] = input->type.dim(axis);
      }
      input->type = ValueType(tensor.type, dims);
    }
    if (OneIn(8)) return;  // Stale types are worth a try too.
    graph_.value_info.clear();
    for (ValueInfo& output : graph_.outputs) output.type = {};
  }

  void ChangeElements() {
    if (tensors_.empty()) return;
    // Small tensors tend to be the shapes, axes and indices.
    StoredTensor *first = Pick(tensors_), *second = Pick(tensors_);
    ChangeElements(*(first->data.size() < second->data.size() ? first : second));
  }

  void ChangeElements(StoredTensor& stored) {
    Tensor tensor = stored.ToTensor().Clone();
    const auto change = [&]<class T>(std::vector<T> values, auto draw) {
      ChangeList(values, draw);
      values.resize(tensor.size());
      tensor.Assign(values);
    };
    if (tensor.type() == kString) {
      change(tensor.ToVector<std::string>(), [&] { return String(""); });
    } else if (IsFloat(tensor.type())) {
      change(tensor.ToVector<double>(), [&] { return Float(); });
    } else {
      change(tensor.ToVector<int64_t>(), [&] { return Int(); });
    }
    stored = StoredTensor(tensor, stored.name);
  }

  void ChangeShape() {
    if (tensors_.empty()) return;
    StoredTensor& tensor = *Pick(tensors_);
    std::vector<int64_t> dims = tensor.dims;
    if (dims.empty() || OneIn(5)) {
      dims.insert(dims.begin() + Below(dims.size() + 1), OneIn(2) ? 1 : Size());
    } else if (OneIn(4)) {
      dims.erase(dims.begin() + Below(dims.size()));
    } else {
      Pick(dims) = Size();
    }
    Refill(tensor, tensor.type, dims);
  }

  // Sizes that were equal stay equal, so the model tends to stay valid.
  void ChangeSizeEverywhere() {
    std::vector<int64_t> sizes;
    for (const StoredTensor* tensor : tensors_)
      sizes.insert(sizes.end(), tensor->dims.begin(), tensor->dims.end());
    for (const ValueInfo& input : graph_.inputs) {
      for (const Dim& dim : input.type.dims()) sizes.push_back(dim.is_number() ? dim.number() : 1);
    }
    if (sizes.empty()) return;
    const bool has_empty = std::count(sizes.begin(), sizes.end(), 0) > 0;
    const int64_t from = Pick(sizes), to = has_empty && OneIn(2) ? Int() & INT64_MAX : Size();
    for (ValueInfo& input : graph_.inputs)
      input.type = input.type.MapDims([&](const Dim& dim) { return dim.Is(from) ? to : dim; });
    for (StoredTensor* tensor : tensors_) {
      std::vector<int64_t> dims = tensor->dims;
      std::replace(dims.begin(), dims.end(), from, to);
      if (dims != tensor->dims) Refill(*tensor, tensor->type, dims);
      Declare(*tensor);
    }
  }

  ElementType Type(const TypeSet& allowed) {
    if (allowed.Contains(ValueType(kFloat32)) && !OneIn(3)) return kFloat32;
    std::vector<ElementType> types;
    for (auto type = kFloat32; IsKnown(type); type = ElementType(static_cast<int>(type) + 1)) {
      if (allowed.Contains(ValueType(type))) types.push_back(type);
    }
    return types.empty() ? kFloat32 : Pick(types);
  }

  void ChangeType() {
    const std::shared_ptr<const Schema> schema = SchemaOf(*Pick(nodes_));
    if (tensors_.empty() || !schema || schema->inputs().empty()) return;
    const ElementType from = Pick(tensors_)->type, to = Type(Pick(schema->inputs()).allowed);
    const bool all = !OneIn(4);
    for (StoredTensor* tensor : tensors_) {
      if (tensor->type != from || (!all && OneIn(2))) continue;
      *tensor = StoredTensor(tensor->ToTensor().Cast(to), tensor->name);
      Declare(*tensor);
    }
  }

  // A constant becomes a feed, or the reverse, or less is known about a feed before the run.
  void ChangeFeeding() {
    if (graph_.initializers.empty()) return;
    const StoredTensor& tensor = Pick(graph_.initializers);
    ValueInfo* input = FindInput(tensor.name);
    if (!input) {
      graph_.inputs.emplace_back(tensor.name, tensor.value_type());
    } else if (OneIn(2)) {
      graph_.inputs.erase(graph_.inputs.begin() + (input - graph_.inputs.data()));
    } else if (OneIn(4)) {
      input->type.clear_dims();
    } else {
      input->type = tensor.value_type().MapDims([&](const Dim& dim) {
        return OneIn(3) ? dim : OneIn(4) ? Dim::Unknown() : Dim::Symbol("n" + ToString(dim));
      });
    }
  }

  // Nodes

  std::shared_ptr<const Schema> SchemaOf(const Node& node) const {
    return Registry::Global().Find(node.op_type, node.domain,
                                   FindOpset(model_.opsets, node.domain).value_or(INT64_MAX));
  }

  void Import(const std::string& domain, int64_t version) {
    if (!FindOpset(model_.opsets, domain)) model_.opsets.push_back({domain, version});
  }

  void ChangeAttribute(Node& node) {
    const std::shared_ptr<const Schema> schema = SchemaOf(node);
    if (!node.attributes.empty() && OneIn(10)) {
      node.RemoveAttribute(std::string(Pick(node.attributes).name));
    } else if (schema && !schema->attributes().empty()) {
      ChangeAttribute(node, Pick(schema->attributes()));
    } else {
      ChangeElements();
    }
  }

  void ChangeAttribute(Node& node, const AttributeSpec& spec) {
    const Attribute* present = node.FindAttribute(spec.name);
    Attribute attribute = present ? *present : Attribute();
    attribute.name = spec.name;
    attribute.type = spec.type;
    using Kind = AttributeType;
    switch (spec.type) {
      case Kind::kInt: attribute.ints = {Int()}; break;
      case Kind::kFloat: attribute.floats = {static_cast<float>(Float())}; break;
      case Kind::kString: attribute.strings = {String(spec.name)}; break;
      case Kind::kInts:
        // Lists tend to be as long as one another, or twice as long.
        if (!present && !node.attributes.empty())
          attribute.ints.resize(Pick(node.attributes).ints.size() << Below(2), 1);
        ChangeList(attribute.ints, [&] { return Int(); });
        break;
      case Kind::kFloats:
        ChangeList(attribute.floats, [&] { return static_cast<float>(Float()); });
        break;
      case Kind::kStrings: ChangeList(attribute.strings, [&] { return String(spec.name); }); break;
      case Kind::kTensor:
        attribute.tensors.resize(1);
        Refill(attribute.tensors[0], Type(kClassicTypes), {Size()});
        break;
      case Kind::kType: attribute.types = {ValueType(Type(kClassicTypes))}; break;
      default: return;  // Subgraphs come from the seeds, and their nodes change like any other.
    }
    node.SetAttribute(std::move(attribute));
  }

  std::string AnyValue() {
    std::vector<std::string> names;
    ir::ForEachDefinition(graph_, [&](const std::string& name) { names.push_back(name); });
    return names.empty() ? "" : Pick(names);
  }

  // Its shape is often a part of another tensor's, so that the two broadcast or multiply.
  std::string NewTensor(ElementType type) {
    std::vector<int64_t> dims;
    if (!graph_.initializers.empty()) dims = Pick(graph_.initializers).dims;
    if (OneIn(2)) dims.erase(dims.begin(), dims.begin() + Below(dims.size() + 1));
    if (OneIn(4) || graph_.initializers.empty()) ChangeList(dims, [&] { return Size(); });
    if (type == kInt64 && OneIn(2)) dims = {1 + Below(4)};
    StoredTensor tensor;
    tensor.name = NewName();
    Refill(tensor, type, IsSmall(dims) ? dims : std::vector<int64_t>());
    if (OneIn(2)) graph_.inputs.emplace_back(tensor.name, tensor.value_type());
    graph_.initializers.push_back(tensor);
    return tensor.name;
  }

  void ChangePorts(Node& node) {
    const std::shared_ptr<const Schema> schema = SchemaOf(node);
    if (OneIn(3) || !schema || schema->inputs().empty()) {
      const size_t index = Below(node.outputs.size() + 1);
      if (index == node.outputs.size()) node.outputs.push_back(NewName());
      if (OneIn(4)) {
        std::erase_if(graph_.outputs, [&](auto& y) { return y.name == node.outputs[index]; });
        node.outputs[index].clear();
      } else {
        graph_.outputs.emplace_back(node.outputs[index]);
      }
      return;
    }
    const std::vector<Port>& ports = schema->inputs();
    const size_t index = Below(std::max(ports.size(), node.inputs.size() + 1));
    node.inputs.resize(std::max(node.inputs.size(), index + 1));
    const TypeSet& allowed = ports[std::min(index, ports.size() - 1)].allowed;
    node.inputs[index] = OneIn(4) ? "" : OneIn(2) ? AnyValue() : NewTensor(Type(allowed));
  }

  void ChangeOpset(const Node& node) {
    const int64_t newest = Registry::Global().NewestOpset(node.domain).value_or(1);
    for (Opset& opset : model_.opsets) {
      if (opset.domain == node.domain) opset.version = 1 + Below(newest);
    }
  }

  std::shared_ptr<const Schema> AnySchema() {
    static const auto& schemas = *new auto(Registry::Global().List());
    const std::shared_ptr<const Schema>& newest = Pick(schemas);
    Import(newest->domain(), *Registry::Global().NewestOpset(newest->domain()));
    return SchemaOf(Node(newest->name(), {}, {}, {}, newest->domain()));
  }

  void ChangeOperator(Node& node) {
    for (int tries = 0; tries < 100; ++tries) {
      const std::shared_ptr<const Schema> schema = AnySchema();
      if (!schema) continue;
      Node changed = node;
      changed.op_type = schema->name();
      changed.domain = schema->domain();
      if (!schema->Verify(changed).empty()) continue;
      node = std::move(changed);
      return;
    }
  }

  void AppendNode() {
    if (model_.ir_version == 0) model_.ir_version = OnnxReleases().back().ir_version;
    const std::shared_ptr<const Schema> schema = AnySchema();
    if (!schema) return;
    Node node(schema->name(), {}, {}, {}, schema->domain());
    std::map<std::string, ElementType> types;
    for (const Port& port : schema->inputs()) {
      const ElementType type = types.emplace(port.type, Type(port.allowed)).first->second;
      const bool follows = node.inputs.empty() && !graph_.outputs.empty();
      node.inputs.push_back(follows                                ? Pick(graph_.outputs).name
                            : (port.flags & kOptional) && OneIn(2) ? ""
                                                                   : NewTensor(type));
    }
    if (!OneIn(4)) graph_.outputs.clear();
    for (const Port& port : schema->outputs()) {
      if ((port.flags & kOptional) && !node.outputs.empty() && OneIn(2)) break;
      node.outputs.push_back(NewName());
      graph_.outputs.emplace_back(node.outputs.back());
    }
    for (const AttributeSpec& spec : schema->attributes()) {
      if (spec.required || OneIn(8)) ChangeAttribute(node, spec);
    }
    graph_.nodes.push_back(std::move(node));
  }

  Model& model_;
  Graph& graph_;
  uint64_t state_;
  // These point into the model, so a mutator makes one change.
  std::vector<Node*> nodes_;
  std::vector<StoredTensor*> tensors_;
};

}  // namespace

void Mutate(Model& model, uint64_t seed) { Mutator(model, seed).Mutate(); }
void Chain(Model& model, Model tail, uint64_t seed) { Mutator(model, seed).Chain(std::move(tail)); }

}  // namespace sard::fuzz
