#pragma once

#include <string_view>

#include "io/external_data.h"
#include "sard/limits.h"
#include "sard/model.h"

namespace sard::io {

// ParseText, for a model whose external data lies beside its file.
Model ParseModelText(std::string_view text, const Limits& limits, ExternalFiles& files);

}  // namespace sard::io
