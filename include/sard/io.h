// Reading and writing models.
#pragma once

#include <string>

#include "sard/bytes.h"
#include "sard/limits.h"
#include "sard/model.h"

namespace sard {

struct LoadOptions {
  // Where a model that is loaded from memory finds its external data.
  std::string external_data_folder = {};
  Limits limits = {};
  // Reads all weights now, so that the model no longer depends on its files.
  bool copy = false;
  // Reads an opset that is newer than sard as the newest that sard knows. Without this, such a
  // model can be inspected and saved, but not run or rewritten.
  bool assume_newest_opset = false;
};

// Reads ONNX's wire format or its text syntax. Unless `copy` is set, weights are read when they are
// needed. Their files may be replaced or deleted. If one is written to, reading gives a FileError.
SARD_API Model LoadModel(const std::string& path, const LoadOptions& options = {});
// The weights point into `bytes`.
SARD_API Model LoadModel(const Bytes& bytes, const LoadOptions& options = {});

// A warning to show if the model imports an opset that is newer than sard. Otherwise empty.
SARD_API std::string NewerOpsetWarning(const Model& model);

enum class WeightStorage {
  kAutomatic,  // As the model was loaded, but external if one file would pass 2 GB.
  kSingleFile,
  kExternal,  // In "<file name>.data", beside the model.
};

struct SaveOptions {
  WeightStorage weights = WeightStorage::kAutomatic;
};

// Replaces the file whole or not at all, even if it is the one that the model was loaded from.
// It leaves alone the data files of other models, and refuses a path that is one.
SARD_API void SaveModel(const Model& model, const std::string& path,
                        const SaveOptions& options = {});
// The wire format, with all weights inside.
SARD_API std::string SerializeModel(const Model& model);

}  // namespace sard
