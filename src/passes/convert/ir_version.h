#pragma once

#include "sard/model.h"

namespace sard::passes {

// Gives the model the lowest IR version that has its opsets and the features that it uses.
void FitIrVersion(Model& model);

}  // namespace sard::passes
