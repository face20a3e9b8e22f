#include <unistd.h>

#include "base/arithmetic.h"
#include "io/atomic_file.h"
#include "io/external_data.h"
#include "io/paths.h"
#include "io/wire_writer.h"
#include "sard/io.h"
#include "sard/text.h"

namespace sard {
namespace {

using io::AtomicFile;
using io::DataFileLayout;

constexpr uint64_t kLargestMessage = INT32_MAX;  // Protobuf's libraries read no more.
// Smaller tensors stay inside, where other tools' shape inference can read them.
constexpr size_t kSmallestExternal = 1024;

void RequireData(const Model& model) {
  io::ForEachTensor(model, [](const StoredTensor& tensor) {
    if (!tensor.data_fault.empty()) tensor.Validate();
  });
}

void RequireFitsOneFile(uint64_t size) {
  if (size > kLargestMessage) {
    Fail<LimitError>(
        "the model takes {} bytes, but other tools read no more than 2 GB of protobuf. Save it to "
        "a file, with its weights as external data.",
        size);
  }
}

DataFileLayout LayOut(const Model& model, FunctionRef<bool(const StoredTensor&)> goes_outside) {
  DataFileLayout layout;
  int64_t end = 0;
  io::ForEachTensor(model, [&](const StoredTensor& tensor) {
    if (tensor.data.empty() || !goes_outside(tensor)) return;
    // Every tensor suits vector loads, and a large one can be mapped on its own.
    const int64_t offset = RoundUp(end, tensor.data.size() >= 1 << 20 ? 4096 : 64);
    layout.offsets[&tensor] = offset;
    end = offset + static_cast<int64_t>(tensor.data.size());
  });
  return layout;
}

uint64_t MeasureModel(const Model& model, const DataFileLayout& layout) {
  io::WireWriter writer(&layout);
  return writer.Measure([&] { writer.Write(model); });
}

void WriteModel(const Model& model, const DataFileLayout& layout, AtomicFile& file) {
  io::WireWriter writer(&layout);
  const auto content = [&] { writer.Write(model); };
  RequireFitsOneFile(writer.Measure(content));
  writer.Emit(content, [&](std::string_view bytes) { file.Write(bytes); });
  file.Sync();
}

void WriteData(const Model& model, const DataFileLayout& layout, AtomicFile& file) {
  io::ForEachTensor(model, [&](const StoredTensor& tensor) {
    const auto placed = layout.offsets.find(&tensor);
    if (placed == layout.offsets.end()) return;
    file.Write(std::string(placed->second - file.size(), '\0'));
    io::StreamBytes(tensor.data, [&](std::string_view bytes) { file.Write(bytes); });
  });
  file.Sync();
}

StringSet DataFilesOf(const std::string& path) {
  StringSet locations;
  try {
    io::ForEachTensor(LoadModel(path), [&](const StoredTensor& tensor) {
      locations.emplace(io::FindExternalKey(tensor, "location").value_or(""));
    });
  } catch (const Error&) {
    return {};  // What is not a model has no data files.
  }
  return locations;
}

// A file that the replaced model does not use may be another's, as after renaming that model.
std::string ChooseDataName(const std::string& path) {
  const StringSet replaceable = DataFilesOf(path);
  std::string name = io::FileNameOf(path) + ".data";
  for (int number = 1; io::PathExists(io::FolderOf(path) + name) && !replaceable.contains(name);
       ++number) {
    name = Format("{}.{}.data", io::FileNameOf(path), number);
  }
  return name;
}

void SaveWithData(const Model& model, DataFileLayout layout, const std::string& path) {
  AtomicFile model_file(path);
  layout.location = ChooseDataName(path);
  const std::string data_path = io::FolderOf(path) + layout.location;
  AtomicFile data_file(data_path);
  WriteModel(model, layout, model_file);
  WriteData(model, layout, data_file);
  if (!io::PathExists(data_path)) {
    data_file.Commit();
    return model_file.Commit();
  }

  // Two files cannot be replaced in one step. While the data file changes, a model stands in that
  // reads the new data under a second name. Where there are no hard links, that is a copy.
  AtomicFile spare_data(data_path);
  std::string spare_path = spare_data.temporary_path() + ".data";
  const bool linked = link(data_file.temporary_path().c_str(), spare_path.c_str()) == 0;
  if (!linked) {
    spare_path = spare_data.temporary_path();
    WriteData(model, layout, spare_data);
    spare_data.KeepTemporary();
  }
  try {
    AtomicFile interim_model(path);
    layout.location = io::FileNameOf(spare_path);
    WriteModel(model, layout, interim_model);
    interim_model.Commit();
  } catch (...) {
    unlink(spare_path.c_str());
    throw;
  }
  data_file.Commit();
  model_file.Commit();
  unlink(spare_path.c_str());
}

void SaveAsText(const Model& model, const std::string& path, WeightStorage weights) {
  if (weights == WeightStorage::kExternal || !model.training_info.empty()) {
    Fail<UnsupportedError>(
        "cannot write {}: text is saved with no external data and no training info. Use the suffix "
        ".onnx.",
        Quoted(path));
  }
  AtomicFile file(path);
  file.Write(ToText(model, {.inline_external_data = true}));
  file.Commit();
}

}  // namespace

void SaveModel(const Model& model, const std::string& path, const SaveOptions& options) {
  RequireData(model);
  if (path.ends_with(".onnxtxt") || path.ends_with(".onnxtext")) {
    return SaveAsText(model, path, options.weights);
  }
  const auto was_external = [](const StoredTensor& tensor) {
    return tensor.encoding == StoredTensor::Encoding::kExternal;
  };
  const auto is_large = [](const StoredTensor& tensor) {
    return tensor.data.size() >= kSmallestExternal;
  };
  const bool automatic = options.weights == WeightStorage::kAutomatic;
  DataFileLayout layout;
  if (automatic) layout = LayOut(model, was_external);
  if (options.weights == WeightStorage::kExternal ||
      (automatic && MeasureModel(model, layout) > kLargestMessage)) {
    layout = LayOut(model, is_large);
  }
  if (!layout.offsets.empty()) return SaveWithData(model, std::move(layout), path);
  AtomicFile file(path);
  WriteModel(model, layout, file);
  file.Commit();
}

std::string SerializeModel(const Model& model) {
  RequireData(model);
  io::WireWriter writer;
  const auto content = [&] { writer.Write(model); };
  RequireFitsOneFile(writer.Measure(content));
  return writer.Collect(content);
}

}  // namespace sard
