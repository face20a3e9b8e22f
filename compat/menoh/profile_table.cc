// The variable profile table and its builder.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>

#include "dataflow.h"
#include "handles.h"
#include "translate.h"

using namespace sard::compat;

struct menoh_variable_profile_table_builder {
  Request request;
};

namespace {

void CheckInputsAreRead(const Request& request, const sard::Graph& graph) {
  std::map<std::string, Profile> unread = request.inputs;
  for (const sard::Node& node : graph.nodes) {
    for (const std::string& name : Reads(node)) unread.erase(name);
  }
  if (unread.empty()) return;
  throw Failure(menoh_error_code_input_not_found_error,
                fmt::format("no node reads the input {}. `sard info` shows the model's inputs.",
                            Quoted(unread.begin()->first)));
}

const Profile& Find(menoh_variable_profile_table_handle table, const char* name) {
  const auto& profiles = NotNull(table, "variable_profile_table")->profiles;
  if (const auto found = profiles.find(NotNull(name, "variable_name")); found != profiles.end())
    return found->second;
  throw Failure(
      menoh_error_code_variable_not_found,
      fmt::format(
          "the table has no variable {}. Check the name, or add it as an output to learn why.",
          Quoted(name)));
}

}  // namespace

menoh_error_code menoh_make_variable_profile_table_builder(
    menoh_variable_profile_table_builder_handle* dst_handle) {
  return Guarded([&] {
    NotNull(dst_handle, "dst_handle");
    *dst_handle = new menoh_variable_profile_table_builder;
  });
}

void menoh_delete_variable_profile_table_builder(
    menoh_variable_profile_table_builder_handle builder) {
  delete builder;
}

menoh_error_code menoh_variable_profile_table_builder_add_input_profile(
    menoh_variable_profile_table_builder_handle builder, const char* name, menoh_dtype dtype,
    int32_t dims_size, const int32_t* dims) {
  return Guarded([&] {
    Profile profile =
        Profile::Checked(NotNull(name, "name"), dtype, Array(dims, dims_size, "dims"));
    NotNull(builder, "builder")->request.inputs.emplace(name, std::move(profile));
  });
}

menoh_error_code menoh_variable_profile_table_builder_add_input_profile_dims_2(
    menoh_variable_profile_table_builder_handle builder, const char* name, menoh_dtype dtype,
    int32_t num, int32_t size) {
  const std::array dims = {num, size};
  return menoh_variable_profile_table_builder_add_input_profile(builder, name, dtype, dims.size(),
                                                                dims.data());
}

menoh_error_code menoh_variable_profile_table_builder_add_input_profile_dims_4(
    menoh_variable_profile_table_builder_handle builder, const char* name, menoh_dtype dtype,
    int32_t num, int32_t channel, int32_t height, int32_t width) {
  const std::array dims = {num, channel, height, width};
  return menoh_variable_profile_table_builder_add_input_profile(builder, name, dtype, dims.size(),
                                                                dims.data());
}

menoh_error_code menoh_variable_profile_table_builder_add_output_name(
    menoh_variable_profile_table_builder_handle builder, const char* name) {
  return Guarded([&] {
    std::vector<std::string>& outputs = NotNull(builder, "builder")->request.outputs;
    if (std::find(outputs.begin(), outputs.end(), NotNull(name, "name")) != outputs.end()) {
      throw Failure(menoh_error_code_same_named_variable_already_exist,
                    fmt::format("{} is already an output. Add each once.", Quoted(name)));
    }
    outputs.emplace_back(name);
  });
}

menoh_error_code menoh_variable_profile_table_builder_add_output_profile(
    menoh_variable_profile_table_builder_handle builder, const char* name, menoh_dtype) {
  return menoh_variable_profile_table_builder_add_output_name(builder, name);
}

menoh_error_code menoh_build_variable_profile_table(
    menoh_variable_profile_table_builder_handle builder, menoh_model_data_handle model_data,
    menoh_variable_profile_table_handle* dst_handle) {
  return Guarded([&] {
    NotNull(dst_handle, "dst_handle");
    const Request& request = NotNull(builder, "builder")->request;
    const sard::Model& model = NotNull(model_data, "model_data")->model;
    CheckInputsAreRead(request, model.graph);
    auto table = std::make_unique<menoh_variable_profile_table>();
    table->request = request;
    const std::unordered_set<std::string> outputs(request.outputs.begin(), request.outputs.end());
    for (const auto& [name, variable] : Translate(model, request).variables) {
      try {
        table->profiles.emplace(name, Profile::Of(name, variable.type));
      } catch (const Failure&) {
        if (outputs.contains(name)) throw;  // Inside the graph, any type will do.
      }
    }
    *dst_handle = table.release();
  });
}

void menoh_delete_variable_profile_table(
    menoh_variable_profile_table_handle variable_profile_table) {
  delete variable_profile_table;
}

menoh_error_code menoh_variable_profile_table_get_dtype(
    menoh_variable_profile_table_handle variable_profile_table, const char* variable_name,
    menoh_dtype* dst_dtype) {
  return Guarded([&] {
    *NotNull(dst_dtype, "dst_dtype") = Find(variable_profile_table, variable_name).dtype;
  });
}

menoh_error_code menoh_variable_profile_table_get_dims_size(
    menoh_variable_profile_table_handle variable_profile_table, const char* variable_name,
    int32_t* dst_size) {
  return Guarded(
      [&] { *NotNull(dst_size, "dst_size") = Find(variable_profile_table, variable_name).rank(); });
}

menoh_error_code menoh_variable_profile_table_get_dims_at(
    menoh_variable_profile_table_handle variable_profile_table, const char* variable_name,
    int32_t index, int32_t* dst_size) {
  return Guarded([&] {
    *NotNull(dst_size, "dst_size") = Find(variable_profile_table, variable_name).DimAt(index);
  });
}

menoh_error_code menoh_variable_profile_table_get_dims(
    menoh_variable_profile_table_handle variable_profile_table, const char* variable_name,
    int32_t* dst_size, const int32_t** dims) {
  return Guarded([&] {
    const Profile& profile = Find(variable_profile_table, variable_name);
    NotNull(dims, "dims");
    *NotNull(dst_size, "dst_size") = profile.rank();
    *dims = profile.dims.data();
  });
}
