// Run-time values as NumPy arrays, lists, dicts and None, without copying the elements.
#pragma once

#include "convert.h"

namespace sard::python {

// The result has no owner: it points into the objects that are added to `sources`. The declared
// type says what lists and plain numbers stand for. Arrays keep their own type.
Value ViewOfPython(nb::handle object, const ValueType& declared, std::vector<nb::object>& sources);
// Copies of named inputs, each read by the type that the model declares.
std::map<std::string, Value> InputsFor(const Model& model, nb::handle inputs);
// A view that keeps the array alive. Throws unless it can be written in place.
Tensor WritableViewOfArray(nb::handle object);

enum class Access { kReadOnly, kWritable };
// The arrays share the tensors' memory and keep it alive, so the tensors must have owners.
nb::object ShareWithPython(const Value& value, Access access);

}  // namespace sard::python
