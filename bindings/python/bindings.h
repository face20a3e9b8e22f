// The parts of the module sard._core, and the records that several of them use.
#pragma once

#include "convert.h"
#include "sard/limits.h"
#include "sard/session.h"

namespace sard::python {

void BindValues(nb::module_& module);
void BindModel(nb::module_& module);
void BindIo(nb::module_& module);
void BindSchemas(nb::module_& module);
void BindSession(nb::module_& module);
void BindAnalysis(nb::module_& module);
void BindPasses(nb::module_& module);

std::vector<std::string> Names(Tag<Backend>);
std::vector<std::string> Names(Tag<ValueKind>);

const Record& Describe(Tag<Attribute>);
const Record& Describe(Tag<Function>);
const Record& Describe(Tag<Graph>);
const Record& Describe(Tag<Limits>);
const Record& Describe(Tag<Node>);
const Record& Describe(Tag<Opset>);
const Record& Describe(Tag<SparseTensor>);
const Record& Describe(Tag<StoredTensor>);
const Record& Describe(Tag<ValueInfo>);

}  // namespace sard::python
