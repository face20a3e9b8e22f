// Python functions as the rules, kernels and bodies of a schema.
#pragma once

#include "convert.h"
#include "sard/schema.h"

namespace sard::python {

Schema::ShapeRule ShapeRuleOf(nb::handle function);
Schema::KernelFunction KernelOf(nb::handle function);
Schema::BodyFunction BodyOf(nb::handle function);
Schema::CountRule CountRuleOf(nb::handle function);

void BindContexts(nb::module_& module);

}  // namespace sard::python
