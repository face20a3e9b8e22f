#include "model_options.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <set>
#include <utility>

#include "boundary.h"
#include "config_entries.h"
#include "sard/infer.h"
#include "sard/io.h"
#include "sard/optimize.h"

namespace sard::ort {
namespace {

std::optional<int64_t> SizeFor(const OrtSessionOptions& options, const ValueInfo& input, int axis) {
  const Dim& dim = input.type.dim(axis);
  const std::vector<std::string>& denotations = input.type.notes().dim_denotations;
  std::set<int64_t> sizes;
  if (dim.is_number() && dim.number() >= 0) sizes.insert(dim.number());
  if (dim.is_symbol() && options.sizes_by_name.contains(ToString(dim))) {
    sizes.insert(options.sizes_by_name.at(ToString(dim)));
  }
  if (axis < std::ssize(denotations) && !denotations[axis].empty()) {
    const auto found = options.sizes_by_denotation.find(LowerCase(denotations[axis]));
    if (found != options.sizes_by_denotation.end()) sizes.insert(found->second);
  }
  if (sizes.size() > 1) {
    Fail(Code::kInvalidArgument,
         "with the overrides, axis {} of input {:?} ({}) would be both {} and {}. Drop one.", axis,
         input.name, ToString(input.type), *sizes.begin(), *sizes.rbegin());
  }
  return sizes.empty() ? std::nullopt : std::optional(*sizes.begin());
}

void FixSizes(const OrtSessionOptions& options, ValueInfo& input) {
  if (!input.type.is_tensor() || !input.type.has_rank()) return;
  Dims dims = input.type.dims();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (const std::optional<int64_t> size = SizeFor(options, input, axis)) dims[axis] = *size;
  }
  input.type.set_dims(std::move(dims));
}

// The program makes its own copy of the data.
void SetData(StoredTensor& weight, std::string_view data) {
  weight.data = Bytes(data.data(), data.size(), nullptr);
  weight.encoding = StoredTensor::Encoding::kRaw;
  weight.external_data.clear();
  weight.data_fault.clear();
}

void Replace(StoredTensor& weight, const StoredTensor& given) {
  if (given.type != weight.type || given.dims != weight.dims) {
    Fail(Code::kInvalidArgument,
         "the weight {:?} is {}, but the options give {} for it. Give one that matches.",
         weight.name, ToString(weight.value_type()), ToString(given.value_type()));
  }
  SetData(weight, given.data.view());
  weight.strings = given.strings;
  if (weight.type == kString) weight.encoding = StoredTensor::Encoding::kTypedFields;
}

std::optional<std::string_view> FindEntry(const StoredTensor& weight, std::string_view key) {
  for (const auto& [name, value] : weight.external_data) {
    if (name == key) return value;
  }
  return std::nullopt;
}

size_t CountEntry(const StoredTensor& weight, std::string_view key, size_t otherwise) {
  const std::optional<std::string_view> text = FindEntry(weight, key);
  if (!text) return otherwise;
  size_t count = 0;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), count);
  if (error != std::errc() || end != text->data() + text->size()) {
    Fail(Code::kInvalidGraph, "the {} of the weight {:?} is {:?}. Export it again, with a number.",
         key, weight.name, *text);
  }
  return count;
}

void ReadFromMemory(const OrtSessionOptions& options, StoredTensor& weight) {
  const auto normal = [](std::string_view path) {
    return std::filesystem::path(path).lexically_normal();
  };
  const std::optional<std::string_view> location = FindEntry(weight, "location");
  if (!location) return;
  for (const auto& [name, file] : options.external_files) {
    if (normal(name) != normal(*location)) continue;
    const size_t offset = CountEntry(weight, "offset", 0);
    const size_t length = CountEntry(weight, "length", ByteSize(weight.type, weight.dims));
    if (offset > file.size() || length > file.size() - offset) {
      Fail(
          Code::kInvalidArgument,
          "the weight {:?} needs {} bytes at offset {} of {:?}, which has {}. Give the whole file.",
          weight.name, length, offset, name, file.size());
    }
    return SetData(weight, file.substr(offset, length));
  }
}

}  // namespace

void ApplyToModel(const OrtSessionOptions& options, Model& model) {
  for (ValueInfo& input : model.graph.inputs) FixSizes(options, input);
  std::map<std::string, OrtValue> external = options.external_weights;
  for (StoredTensor& weight : model.graph.initializers) {
    const auto given = external.extract(weight.name);
    if (options.shared_weights.contains(weight.name)) {
      Replace(weight, options.shared_weights.at(weight.name).tensor());
    } else if (given) {
      Replace(weight, given.mapped().tensor());
    } else if (weight.encoding == StoredTensor::Encoding::kExternal) {
      ReadFromMemory(options, weight);
    }
  }
  if (!external.empty()) {
    Fail(Code::kInvalidArgument,
         "the options give the external weight {:?}, which the model's graph lacks. Leave it out.",
         external.begin()->first);
  }
  if (options.Entry(kStrictInference) == "1") {
    Model checked = model;
    InferShapes(checked, {.strict = true});
  }
}

void SaveIfAsked(const OrtSessionOptions& options, const Model& model) {
  const std::string& path = options.saved_model_path;
  if (path.empty()) return;
  const std::string data_file = options.Entry(kSavedDataFile);
  const std::string possible = std::filesystem::path(path).filename().string() + ".data";
  if (!data_file.empty() && data_file != possible) {
    Fail(Code::kNotImplemented, "{:?} is {:?}, but sard names that file after the model. Use {:?}.",
         kSavedDataFile, data_file, possible);
  }
  Model saved = model;
  if (options.optimizes_saved_model) Optimize(saved);
  SaveModel(saved, path,
            {data_file.empty() ? WeightStorage::kAutomatic : WeightStorage::kExternal});
}

}  // namespace sard::ort
