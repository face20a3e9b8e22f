#pragma once

#include "sard/optimize.h"

namespace sard::passes {

ModelSize SizeOf(const Model& model);

}  // namespace sard::passes
