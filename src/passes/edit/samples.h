// Proving that a graph gives each sample of a batch the answer that it would get alone.
#pragma once

#include "sard/model.h"

namespace sard::passes {

// `batch` is a symbol in the types of the inputs. Throws, naming the node, unless each sample's
// outputs depend neither on the other samples nor on how many there are.
void CheckSamplesStayApart(Model model, const Dim& batch);

}  // namespace sard::passes
