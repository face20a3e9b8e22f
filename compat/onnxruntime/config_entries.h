// Which of ONNX Runtime's session config entries sard takes.
#pragma once

#include <string_view>

namespace sard::ort {

inline constexpr std::string_view kExternalDataFolder =
    "session.model_external_initializers_file_folder_path";
inline constexpr std::string_view kSavedDataFile =
    "session.optimized_model_external_initializers_file_name";
inline constexpr std::string_view kStrictInference = "session.strict_shape_type_inference";

// Throws for an entry that sard would not honour, unless it is known to leave results and files
// alone.
void CheckConfigEntry(std::string_view key, std::string_view value);

}  // namespace sard::ort
