#pragma once

#include "sard/model.h"
#include "session_options.h"

namespace sard::ort {

// Gives the model the sizes and weights that the options have for it, and checks it as they ask.
void ApplyToModel(const OrtSessionOptions& options, Model& model);
void SaveIfAsked(const OrtSessionOptions& options, const Model& model);

}  // namespace sard::ort
