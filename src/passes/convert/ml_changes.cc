// The changes in the domain ai.onnx.ml.
#include <algorithm>
#include <cmath>

#include "passes/convert/step.h"

namespace sard::passes {
namespace {

// Version 1 maps between strings and their places in one list, whichever way the input needs.
void LabelsToTable(Step& s) {
  const std::vector<std::string> labels = s.node().Strings("classes_strings");
  const bool encodes = s.Input(0).element_type() == kString;
  s.Set({encodes ? "keys_strings" : "values_strings", labels});
  s.Set({encodes ? "values_int64s" : "keys_int64s", Sequence(0, std::ssize(labels))});
  s.Remove({"classes_strings"});
}

// CategoryMapper is the older operator for a table between strings and integers.
void TableToCategories(Step& s) {
  const OpNode& node = s.node();
  const bool encodes = node.Has("keys_strings") && node.Has("values_int64s");
  if (!encodes && !(node.Has("keys_int64s") && node.Has("values_strings"))) {
    Fail<UnsupportedError>("opset 1 maps only between strings and integers.");
  }
  s.draft().op_type = "CategoryMapper";
  s.draft().attributes = {
      {"cats_strings", node.Strings(encodes ? "keys_strings" : "values_strings")},
      {"cats_int64s", node.Ints(encodes ? "values_int64s" : "keys_int64s")},
      {"default_int64", node.Int("default_int64")},
      {"default_string", node.String("default_string")}};
}

// Replaces a tensor attribute by a list or, if `is_single`, by one value.
void Unpack(Step& s, const std::string& stem, bool is_single) {
  const std::string name = stem + "_tensor";
  if (!s.draft().FindAttribute(name)) return;
  const Tensor tensor = s.node().TensorAttr(name).ToTensor();
  const auto set = [&](const std::string& kind, const auto& values) {
    s.Set(is_single ? Attribute(stem + kind, values.at(0)) : Attribute(stem + kind + "s", values));
  };
  if (tensor.type() == kString) {
    set("_string", tensor.ToVector<std::string>());
  } else if (tensor.type() == kInt64) {
    set("_int64", tensor.ToVector<int64_t>());
  } else if (tensor.type() == kFloat32) {
    set("_float", tensor.ToVector<float>());
  } else {
    Fail<UnsupportedError>("{} holds {}, and opset 3 has only string, int64 and float.", name,
                           tensor.type());
  }
  s.Remove({name});
}

void TableAsLists(Step& s) {
  Unpack(s, "keys", false);
  Unpack(s, "values", false);
  Unpack(s, "default", true);
}

void TreesInFloats(Step& s) {
  for (const char* list :
       {"base_values", "class_weights", "nodes_hitrates", "nodes_values", "target_weights"}) {
    const std::string name = Format("{}_as_tensor", list);
    if (!s.draft().FindAttribute(name)) continue;
    const Tensor tensor = s.node().TensorAttr(name).ToTensor();
    if (!Identical(tensor.Cast(kFloat32).Cast(tensor.type()), tensor)) {
      Fail<UnsupportedError>("{} holds numbers that would be rounded to float.", name);
    }
    s.Set({list, tensor.ToVector<float>()});
    s.Remove({name});
  }
}

[[maybe_unused]] const bool kAdded =
    AddChanges("ai.onnx.ml",
               {
                   {{"LabelEncoder"}, 2, LabelsToTable, TableToCategories},
                   {{"TreeEnsembleClassifier", "TreeEnsembleRegressor"}, 3, nullptr, TreesInFloats},
                   {{"LabelEncoder"}, 4, nullptr, TableAsLists},
               });

}  // namespace
}  // namespace sard::passes
