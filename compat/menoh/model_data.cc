// Loading model data, and building it node by node.
#include <fmt/format.h>

#include <memory>

#include "dataflow.h"
#include "handles.h"
#include "sard/inline.h"
#include "sard/io.h"

namespace sard::compat {
namespace {

// Menoh's newest, for graphs that name none. Its Softmax flattens the axes from `axis` on.
constexpr int64_t kDefaultOpset = 9;

void CheckOpset(const Model& model) {
  const int64_t opset = *FindOpset(model.opsets);
  if (opset <= MENOH_SUPPORTED_ONNX_OPSET_VERSION) return;
  throw Failure(menoh_error_code_unsupported_onnx_opset_version,
                fmt::format("the model uses opset {}. Export it with opset {} or lower.", opset,
                            MENOH_SUPPORTED_ONNX_OPSET_VERSION));
}

void CheckAttributesHaveTypes(const Model& model) {
  if (model.ir_version < 2) return;  // The field came with version 2.
  for (const Node& node : model.graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.type != AttributeType::kUndefined) continue;
      throw Failure(menoh_error_code_invalid_attribute_type,
                    fmt::format("attribute {} of a {} node has no type. Export the model again.",
                                Quoted(attribute.name), Quoted(node.op_type)));
    }
  }
}

menoh_model_data_handle NewModelData(Model model) {
  if (!FindOpset(model.opsets)) model.opsets.push_back({"", kDefaultOpset});
  CheckOpset(model);
  CheckAttributesHaveTypes(model);
  if (!model.functions.empty()) Inline(model);
  Graph& graph = model.graph;
  graph.inputs.clear();
  graph.outputs.clear();
  graph.value_info.clear();
  for (const SparseTensor& tensor : graph.sparse_initializers)
    graph.initializers.emplace_back(tensor.ToDense(), tensor.values.name);
  graph.sparse_initializers.clear();
  auto data = std::make_unique<menoh_model_data>();
  for (const StoredTensor& tensor : graph.initializers) data->parameter_names.insert(tensor.name);
  data->model = std::move(model);
  return data.release();
}

Node& CurrentNode(menoh_model_data_handle data) {
  std::vector<Node>& nodes = NotNull(data, "model_data")->model.graph.nodes;
  if (nodes.empty())
    throw std::logic_error("there is no current node. Call menoh_model_data_add_new_node first.");
  return nodes.back();
}

template <class T>
void AddAttribute(menoh_model_data_handle data, const char* name, T value) {
  Node& node = CurrentNode(data);
  if (node.FindAttribute(NotNull(name, "attribute_name"))) {
    throw Failure(menoh_error_code_same_named_attribute_already_exist,
                  fmt::format("the current node ({}) already has the attribute {}. Add each once.",
                              Quoted(node.op_type), Quoted(name)));
  }
  node.attributes.emplace_back(name, std::move(value));
}

}  // namespace
}  // namespace sard::compat

using namespace sard::compat;

menoh_error_code menoh_make_model_data_from_onnx(const char* onnx_filename,
                                                 menoh_model_data_handle* dst_handle) {
  return Guarded([&] {
    NotNull(dst_handle, "dst_handle");
    // Clients may overwrite the file once it is loaded.
    *dst_handle =
        NewModelData(sard::LoadModel(NotNull(onnx_filename, "onnx_filename"), {.copy = true}));
  });
}

menoh_error_code menoh_make_model_data_from_onnx_data_on_memory(
    const uint8_t* onnx_data, int32_t size, menoh_model_data_handle* dst_handle) {
  return Guarded([&] {
    NotNull(dst_handle, "dst_handle");
    const auto bytes = Array(reinterpret_cast<const char*>(onnx_data), size, "onnx_data");
    *dst_handle =
        NewModelData(sard::LoadModel(sard::Bytes(std::string(bytes.data(), bytes.size()))));
  });
}

menoh_error_code menoh_make_model_data(menoh_model_data_handle* dst_handle) {
  return Guarded([&] {
    NotNull(dst_handle, "dst_handle");
    sard::Model model;
    model.ir_version = 4;  // That of opset 9.
    *dst_handle = NewModelData(std::move(model));
  });
}

void menoh_delete_model_data(menoh_model_data_handle model_data) { delete model_data; }

menoh_error_code menoh_model_data_add_parameter(menoh_model_data_handle model_data,
                                                const char* parameter_name, menoh_dtype dtype,
                                                int32_t dims_size, const int32_t* dims,
                                                void* buffer_handle) {
  return Guarded([&] {
    sard::StoredTensor tensor;
    tensor.name = NotNull(parameter_name, "parameter_name");
    if (NotNull(model_data, "model_data")->parameter_names.contains(tensor.name)) {
      throw Failure(
          menoh_error_code_same_named_parameter_already_exist,
          fmt::format("there is already a parameter {}. Use another name.", Quoted(tensor.name)));
    }
    const Profile profile = Profile::Checked(tensor.name, dtype, Array(dims, dims_size, "dims"));
    const size_t size =
        sard::Tensor::View(profile.element_type(), profile.shape(), buffer_handle).byte_size();
    if (size > 0) NotNull(buffer_handle, "buffer_handle");
    tensor.type = profile.element_type();
    tensor.dims = profile.shape().ToVector();
    tensor.data = sard::Bytes(buffer_handle, size, nullptr);
    model_data->parameter_names.insert(tensor.name);
    model_data->model.graph.initializers.push_back(std::move(tensor));
  });
}

menoh_error_code menoh_model_data_add_new_node(menoh_model_data_handle model_data,
                                               const char* op_type) {
  return Guarded([&] {
    NotNull(model_data, "model_data")
        ->model.graph.nodes.push_back({NotNull(op_type, "op_type"), {}, {}});
  });
}

menoh_error_code menoh_model_data_add_input_name_to_current_node(menoh_model_data_handle model_data,
                                                                 const char* input_name) {
  return Guarded(
      [&] { CurrentNode(model_data).inputs.emplace_back(NotNull(input_name, "input_name")); });
}

menoh_error_code menoh_model_data_add_output_name_to_current_node(
    menoh_model_data_handle model_data, const char* output_name) {
  return Guarded(
      [&] { CurrentNode(model_data).outputs.emplace_back(NotNull(output_name, "output_name")); });
}

menoh_error_code menoh_model_data_add_attribute_int_to_current_node(
    menoh_model_data_handle model_data, const char* attribute_name, int32_t value) {
  return Guarded([&] { AddAttribute(model_data, attribute_name, value); });
}

menoh_error_code menoh_model_data_add_attribute_float_to_current_node(
    menoh_model_data_handle model_data, const char* attribute_name, float value) {
  return Guarded([&] { AddAttribute(model_data, attribute_name, value); });
}

menoh_error_code menoh_model_data_add_attribute_ints_to_current_node(
    menoh_model_data_handle model_data, const char* attribute_name, int32_t size,
    const int32_t* value) {
  return Guarded([&] {
    const auto values = Array(value, size, "value");
    AddAttribute(model_data, attribute_name, std::vector<int64_t>(values.begin(), values.end()));
  });
}

menoh_error_code menoh_model_data_add_attribute_floats_to_current_node(
    menoh_model_data_handle model_data, const char* attribute_name, int32_t size,
    const float* value) {
  return Guarded([&] {
    const auto values = Array(value, size, "value");
    AddAttribute(model_data, attribute_name, std::vector<float>(values.begin(), values.end()));
  });
}

menoh_error_code menoh_model_data_optimize(
    menoh_model_data_handle model_data,
    menoh_variable_profile_table_handle variable_profile_table) {
  return Guarded([&] {
    sard::Graph& graph = NotNull(model_data, "model_data")->model.graph;
    DropUnneeded(graph, NotNull(variable_profile_table, "variable_profile_table")->request);
    model_data->parameter_names.clear();
    for (const sard::StoredTensor& tensor : graph.initializers)
      model_data->parameter_names.insert(tensor.name);
  });
}
