// The C API's loading, saving and changing of models.
#include <cstdlib>
#include <cstring>
#include <new>

#include "c_api/boundary.h"
#include "sard/convert.h"
#include "sard/edit.h"
#include "sard/inline.h"
#include "sard/io.h"
#include "sard/optimize.h"
#include "sard/text.h"

using namespace sard;
using namespace sard::c;

namespace {

Model& Open(sard_model* model) { return NonNull(model, "model")->model; }
const Model& Open(const sard_model* model) { return NonNull(model, "model")->model; }

template <class Source>
sard_model* Load(const Source& source, const sard_load_options& given) {
  LoadOptions options;
  Limits& limits = options.limits;
  if (given.external_data_folder) options.external_data_folder = given.external_data_folder;
  if (given.max_depth) limits.max_depth = InRange(given.max_depth, INT32_MAX, "max_depth");
  if (given.max_rank) limits.max_rank = InRange(given.max_rank, INT32_MAX, "max_rank");
  if (given.max_nodes) limits.max_nodes = InRange(given.max_nodes, INT64_MAX, "max_nodes");
  if (given.max_memory) limits.max_memory = InRange(given.max_memory, INT64_MAX, "max_memory");
  CheckFlags(given.flags, SARD_LOAD_COPY | SARD_LOAD_ASSUME_NEWEST_OPSET);
  options.copy = given.flags & SARD_LOAD_COPY;
  options.assume_newest_opset = given.flags & SARD_LOAD_ASSUME_NEWEST_OPSET;
  return new sard_model{LoadModel(source, options), limits};
}

// For sard_free, with a zero at the end.
char* CopyOut(const std::string& bytes) {
  void* copy = std::malloc(bytes.size() + 1);
  if (!copy) throw std::bad_alloc();
  return static_cast<char*>(std::memcpy(copy, bytes.c_str(), bytes.size() + 1));
}

Dim ReadDim(const char* text) {
  const Dim dim = Dim::Parse(NonNull(text, "a size"));
  if (*text == '\0' || (dim.is_number() && dim.number() < 0)) {
    Fail<InputError>("{} is not a size. Use a number from 0, or a name such as \"batch\".",
                     Quoted(text));
  }
  return dim;
}

}  // namespace

sard_status sard_model_load(const char* path, const sard_load_options* options,
                            sard_model** model) {
  return Guard(
      __func__, [&] { *model = Load(std::string(NonNull(path, "path")), Read(options)); }, model);
}

sard_status sard_model_load_memory(const void* data, size_t size, const sard_load_options* options,
                                   sard_model** model) {
  const auto body = [&] {
    const auto bytes = Array(static_cast<const char*>(data), size, "data");
    *model = Load(Bytes(std::string(bytes.begin(), bytes.end())), Read(options));
  };
  return Guard(__func__, body, model);
}

sard_status sard_model_copy(const sard_model* model, sard_model** copy) {
  return Guard(__func__, [&] { *copy = new sard_model(*NonNull(model, "model")); }, copy);
}

void sard_model_free(sard_model* model) { delete model; }

sard_status sard_model_save(const sard_model* model, const char* path,
                            const sard_save_options* options) {
  return Guard(__func__, [&] {
    const int64_t weights = InRange(Read(options).weights, SARD_WEIGHTS_EXTERNAL, "weights");
    SaveModel(Open(model), NonNull(path, "path"), {static_cast<WeightStorage>(weights)});
  });
}

sard_status sard_model_serialize(const sard_model* model, void** data, size_t* size) {
  const auto body = [&] {
    const std::string bytes = SerializeModel(Open(model));
    *data = CopyOut(bytes);
    *size = bytes.size();
  };
  return Guard(__func__, body, data, size);
}

sard_status sard_model_to_text(const sard_model* model, char** text) {
  return Guard(
      __func__, [&] { *text = CopyOut(ToText(Open(model), {.inline_external_data = true})); },
      text);
}

sard_status sard_model_inline(sard_model* model, const sard_inline_options* options) {
  return Guard(__func__, [&] {
    Model& target = Open(model);
    const sard_inline_options given = Read(options);
    CheckFlags(given.flags, SARD_INLINE_OPERATORS);
    Inline(target, {.only = ReadNames(given.only, given.num_only, "only"),
                    .operators = (given.flags & SARD_INLINE_OPERATORS) != 0,
                    .limits = model->limits});
  });
}

sard_status sard_model_convert(sard_model* model, const char* domain, int64_t opset) {
  return Guard(__func__, [&] {
    Model& target = Open(model);
    Convert(target, opset, {.domain = NonNull(domain, "domain"), .limits = model->limits});
  });
}

sard_status sard_model_optimize(sard_model* model, const sard_optimize_options* options) {
  return Guard(__func__, [&] {
    Model& target = Open(model);
    OptimizeOptions translated{.limits = model->limits};
    if (const int64_t growth = Read(options).max_growth) {
      translated.max_growth = growth == -1 ? 0 : InRange(growth, INT64_MAX, "max_growth");
    }
    Optimize(target, translated);
  });
}

sard_status sard_model_extract(sard_model* model, const char* const* inputs, size_t num_inputs,
                               const char* const* outputs, size_t num_outputs) {
  return Guard(__func__, [&] {
    Extract(Open(model), ReadNames(inputs, num_inputs, "inputs"),
            ReadNames(outputs, num_outputs, "outputs"));
  });
}

sard_status sard_model_add_outputs(sard_model* model, const char* const* names, size_t num_names) {
  return Guard(__func__, [&] { AddOutputs(Open(model), ReadNames(names, num_names, "names")); });
}

sard_status sard_model_drop_outputs(sard_model* model, const char* const* names, size_t num_names) {
  return Guard(__func__, [&] { DropOutputs(Open(model), ReadNames(names, num_names, "names")); });
}

sard_status sard_model_freeze_weights(sard_model* model) {
  return Guard(__func__, [&] { FreezeWeights(Open(model)); });
}

sard_status sard_model_rename(sard_model* model, const sard_name_pair* names, size_t num_names) {
  return Guard(__func__, [&] {
    std::map<std::string, std::string> renames;
    for (const sard_name_pair& pair : Array(names, num_names, "names")) {
      AddOnce(renames, pair.from, std::string(NonNull(pair.to, "a name")));
    }
    Rename(Open(model), renames);
  });
}

sard_status sard_model_fix_dims(sard_model* model, const sard_dim* dims, size_t num_dims) {
  return Guard(__func__, [&] { FixDims(Open(model), ReadDims(dims, num_dims)); });
}

sard_status sard_model_set_input_shapes(sard_model* model, const sard_input_dims* inputs,
                                        size_t num_inputs) {
  return Guard(__func__, [&] {
    std::map<std::string, Dims> shapes;
    for (const sard_input_dims& input : Array(inputs, num_inputs, "inputs")) {
      Dims dims;
      for (const char* text : Array(input.dims, input.rank, "dims")) dims.push_back(ReadDim(text));
      AddOnce(shapes, input.name, std::move(dims));
    }
    SetInputShapes(Open(model), shapes);
  });
}

sard_status sard_model_set_batch_size(sard_model* model, const char* size) {
  return Guard(__func__, [&] { SetBatchSize(Open(model), ReadDim(size)); });
}

sard_status sard_model_set_metadata(sard_model* model, const char* key, const char* value) {
  return Guard(__func__,
               [&] { SetMetadata(Open(model), NonNull(key, "key"), NonNull(value, "value")); });
}

sard_status sard_model_join(const sard_model* first, const sard_model* second,
                            const sard_join_options* options, sard_model** joined) {
  const auto body = [&] {
    const sard_join_options given = Read(options);
    JoinOptions translated{.prefix = given.prefix ? given.prefix : ""};
    for (const auto& pair : Array(given.connections, given.num_connections, "connections")) {
      translated.connections.emplace_back(NonNull(pair.from, "a name"), NonNull(pair.to, "a name"));
    }
    *joined = new sard_model{
        JoinModels(NonNull(first, "first")->model, NonNull(second, "second")->model, translated),
        first->limits};
  };
  return Guard(__func__, body, joined);
}
