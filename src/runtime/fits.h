#pragma once

#include "sard/value.h"
#include "sard/value_type.h"

namespace sard {

// Sizes inside containers are not held against the value: files often declare those of one item.
bool Fits(const Value& value, const ValueType& type, bool check_shape);
// Whether the tensors in a container have their declared shapes too.
bool ItemsFit(const Value& value, const ValueType& type);

}  // namespace sard
