#pragma once

#include "runtime/plan.h"

namespace sard::runtime {

// Gives each computed slot its buffer, and each step the list of what ends with it. A view shares
// its source's buffer, and a last reader may write over its input's.
void AssignBuffers(Plan& plan);

}  // namespace sard::runtime
