// The model and its builder.
#include <fmt/format.h>

#include <cstdio>
#include <memory>
#include <optional>

#include "config.h"
#include "handles.h"
#include "sard/session.h"
#include "translate.h"

using namespace sard::compat;

struct menoh_model_builder {
  Request request;
  std::map<std::string, Profile> profiles;  // Of the inputs and outputs.
  std::map<std::string, void*> attached;
};

struct menoh_model {
  struct Variable {
    Profile profile;
    sard::Tensor buffer;
  };

  std::map<std::string, Variable, std::less<>> variables;
  std::optional<sard::Session> session;  // None if there is nothing to compute.
};

namespace {

sard::Tensor BufferFor(const menoh_model_builder& builder, const std::string& name,
                       const sard::Graph& source) {
  const Profile& profile = builder.profiles.at(name);
  if (const auto found = builder.attached.find(name); found != builder.attached.end()) {
    return sard::Tensor::View(profile.element_type(), profile.shape(), found->second);
  }
  // An input that is also a parameter starts with the parameter's values.
  for (const sard::StoredTensor& parameter : source.initializers) {
    if (parameter.name == name && parameter.value_type() == profile.type())
      return parameter.ToTensor().Clone();
  }
  return {profile.element_type(), profile.shape()};
}

void Log(LogOutput output, const sard::Graph& graph) {
  if (output == LogOutput::kNone) return;
  constexpr const char* kPath = "composite_backend_log.txt";
  std::string text =
      fmt::format("sard runs these nodes with {}:\n", sard::Program::InstructionSet());
  for (const sard::Node& node : graph.nodes) text += fmt::format("  {}\n", node.op_type);
  // As in Menoh, a log that cannot be written does not stop the model.
  if (output == LogOutput::kStdout) {
    std::fputs(text.c_str(), stdout);
  } else if (std::FILE* file = std::fopen(kPath, "w")) {
    std::fputs(text.c_str(), file);
    std::fclose(file);
  }
}

menoh_model::Variable& Find(menoh_model_handle model, const char* name) {
  auto& variables = NotNull(model, "model")->variables;
  if (const auto found = variables.find(NotNull(name, "variable_name")); found != variables.end())
    return found->second;
  throw Failure(menoh_error_code_variable_not_found,
                fmt::format("{} is neither an input nor an output of this model. Add it to the "
                            "variable profile table as one.",
                            Quoted(name)));
}

}  // namespace

menoh_error_code menoh_make_model_builder(
    menoh_variable_profile_table_handle variable_profile_table,
    menoh_model_builder_handle* dst_handle) {
  return Guarded([&] {
    NotNull(dst_handle, "dst_handle");
    const auto& [request, profiles] = *NotNull(variable_profile_table, "variable_profile_table");
    std::map<std::string, Profile> ends = request.inputs;
    for (const std::string& name : request.outputs) ends.emplace(name, profiles.at(name));
    *dst_handle = new menoh_model_builder{.request = request, .profiles = std::move(ends)};
  });
}

void menoh_delete_model_builder(menoh_model_builder_handle model_builder) { delete model_builder; }

menoh_error_code menoh_model_builder_attach_external_buffer(menoh_model_builder_handle builder,
                                                            const char* variable_name,
                                                            void* buffer_handle) {
  return Guarded([&] {
    auto& [request, profiles, attached] = *NotNull(builder, "builder");
    const auto found = profiles.find(NotNull(variable_name, "variable_name"));
    if (found != profiles.end() && found->second.shape().NumElements() > 0)
      NotNull(buffer_handle, "buffer_handle");
    if (attached.emplace(variable_name, buffer_handle).second) return;
    throw Failure(menoh_error_code_same_named_variable_already_exist,
                  fmt::format("{} already has a buffer. For another, make a new model builder.",
                              Quoted(variable_name)));
  });
}

menoh_error_code menoh_build_model(menoh_model_builder_handle builder,
                                   menoh_model_data_handle model_data, const char* backend_name,
                                   const char* backend_config,
                                   menoh_model_handle* dst_model_handle) {
  return Guarded([&] {
    NotNull(dst_model_handle, "dst_model_handle");
    const sard::Model& source = NotNull(model_data, "model_data")->model;
    const LogOutput log =
        ParseConfig(NotNull(backend_name, "backend_name"), backend_config ? backend_config : "");
    Request request = NotNull(builder, "builder")->request;
    // A variable that is both has one buffer, which already holds the result.
    std::erase_if(request.outputs,
                  [&](const std::string& name) { return request.inputs.contains(name); });

    auto model = std::make_unique<menoh_model>();
    for (const auto& [name, profile] : builder->profiles) {
      model->variables[name] = {profile, BufferFor(*builder, name, source.graph)};
    }
    if (!request.outputs.empty()) {
      sard::Session& session =
          model->session.emplace(sard::Program(Translate(source, request).model));
      for (const auto& [name, variable] : model->variables) {
        if (request.inputs.contains(name)) {
          session.SetInput(name, variable.buffer);
        } else {
          session.AttachOutput(name, variable.buffer);
        }
      }
      Log(log, session.program().model().graph);
    }
    *dst_model_handle = model.release();
  });
}

void menoh_delete_model(menoh_model_handle model) { delete model; }

menoh_error_code menoh_model_get_variable_buffer_handle(menoh_model_handle model,
                                                        const char* variable_name,
                                                        void** dst_data) {
  return Guarded(
      [&] { *NotNull(dst_data, "dst_data") = Find(model, variable_name).buffer.bytes(); });
}

menoh_error_code menoh_model_get_variable_dtype(menoh_model_handle model, const char* variable_name,
                                                menoh_dtype* dst_dtype) {
  return Guarded(
      [&] { *NotNull(dst_dtype, "dst_dtype") = Find(model, variable_name).profile.dtype; });
}

menoh_error_code menoh_model_get_variable_dims_size(menoh_model_handle model,
                                                    const char* variable_name, int32_t* dst_size) {
  return Guarded(
      [&] { *NotNull(dst_size, "dst_size") = Find(model, variable_name).profile.rank(); });
}

menoh_error_code menoh_model_get_variable_dims_at(menoh_model_handle model,
                                                  const char* variable_name, int32_t index,
                                                  int32_t* dst_size) {
  return Guarded(
      [&] { *NotNull(dst_size, "dst_size") = Find(model, variable_name).profile.DimAt(index); });
}

menoh_error_code menoh_model_get_variable_dims(menoh_model_handle model, const char* variable_name,
                                               int32_t* dst_size, const int32_t** dims) {
  return Guarded([&] {
    const Profile& profile = Find(model, variable_name).profile;
    NotNull(dims, "dims");
    *NotNull(dst_size, "dst_size") = profile.rank();
    *dims = profile.dims.data();
  });
}

menoh_error_code menoh_model_run(menoh_model_handle model) {
  return Guarded([&] {
    if (NotNull(model, "model")->session) model->session->Run();
  });
}
