#pragma once

#include "runner.h"

namespace sard::ort {

struct OrtRunOptions;

// The options may be null. The result follows their terminate flag, and may outlive them.
RunSettings SettingsOf(const OrtRunOptions* options);

}  // namespace sard::ort
