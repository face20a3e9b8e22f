#include "base/arithmetic.h"
#include "io/data_users.h"
#include "io/external_data.h"
#include "io/output_file.h"
#include "io/replace_model.h"
#include "io/wire_writer.h"
#include "sard/io.h"
#include "sard/text.h"

namespace sard {
namespace {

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

// Returns the file's stamp.
int64_t WriteData(const Model& model, const DataFileLayout& layout, AtomicFile& file) {
  uint64_t hash = 0;
  io::ForEachTensor(model, [&](const StoredTensor& tensor) {
    const auto placed = layout.offsets.find(&tensor);
    if (placed == layout.offsets.end()) return;
    file.Write(std::string(placed->second - file.size(), '\0'));
    io::StreamBytes(tensor.data, [&](std::string_view bytes) {
      hash = hash * 0x100000001b3 + StringHash()(bytes);
      file.Write(bytes);
    });
  });
  const auto stamp = static_cast<int64_t>(hash >> 2 | uint64_t{1} << 62);
  file.Write(io::DataFileEnd(stamp));
  file.Sync();
  return stamp;
}

void SaveWithData(const Model& model, DataFileLayout layout, const std::string& path) {
  RequireFitsOneFile(MeasureModel(model, layout));
  io::OutputFile model_file(path);
  const auto write_data = [&](AtomicFile& file) { layout.stamp = WriteData(model, layout, file); };
  const auto write_model = [&](AtomicFile& file, const std::string& location) {
    layout.location = location;
    WriteModel(model, layout, file);
  };
  io::ReplaceModelAndData(path, model_file, {write_data, write_model});
}

// An OutputFile finds only the models near it, and this one's data may have come from anywhere.
void RefuseOwnData(const Model& model, const std::string& path) {
  if (!os::PathExists(path)) return;
  const std::string name = os::FileNameOf(path);
  bool has_its_name = false;
  io::ForEachTensor(model, [&](const StoredTensor& tensor) {
    const auto location = io::FindExternalKey(tensor, "location");
    has_its_name |= location && os::FileNameOf(std::string(*location)) == name;
  });
  if (has_its_name && !io::DataFilesOf(path)) {
    io::FailToReplaceData(path, "the model that is being saved");
  }
}

void SaveAsText(const Model& model, const std::string& path, WeightStorage weights) {
  if (weights == WeightStorage::kExternal || !model.training_info.empty()) {
    Fail<UnsupportedError>(
        "cannot write {}: text is saved with no external data and no training info. Use the suffix "
        ".onnx.",
        Quoted(path));
  }
  io::OutputFile file(path);
  file.Write(ToText(model, {.inline_external_data = true}));
  io::ReplaceModel(path, file);
}

}  // namespace

void SaveModel(const Model& model, const std::string& path, const SaveOptions& options) {
  RequireData(model);
  RefuseOwnData(model, path);
  io::RemoveLeftovers(os::FolderOf(path));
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
  io::OutputFile file(path);
  WriteModel(model, layout, file);
  io::ReplaceModel(path, file);
}

std::string SerializeModel(const Model& model) {
  RequireData(model);
  io::WireWriter writer;
  const auto content = [&] { writer.Write(model); };
  RequireFitsOneFile(writer.Measure(content));
  return writer.Collect(content);
}

}  // namespace sard
