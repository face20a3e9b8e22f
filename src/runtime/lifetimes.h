#pragma once

#include "runtime/plan.h"

namespace sard::runtime {

// Makes views of the Slices and Splits that can be, unless a part would keep the whole for long.
void FindCuts(Plan& plan);

// Gives each computed slot its buffer, and each step the list of what ends with it. A view shares
// its source's buffer, and a last reader may write over its input's.
void AssignBuffers(Plan& plan);

}  // namespace sard::runtime
