// The wire format of the parts of a model, and of the values that models take and give.
#pragma once

#include <string>

#include "sard/io.h"
#include "sard/value.h"

namespace sard {

// Part is Graph, Node, Attribute, Function, ValueInfo, ValueType, StoredTensor or SparseTensor.
// Weights point into `bytes`.
template <class Part>
SARD_API Part Deserialize(const Bytes& bytes, const LoadOptions& options = {});
// External weights are put inside, unless they could not be read.
template <class Part>
SARD_API std::string Serialize(const Part& part);

// A TensorProto, SparseTensorProto, SequenceProto, MapProto or OptionalProto. The bytes do not tell
// which, so `kind` does. Sparse tensors are made dense. The result does not point into `bytes`.
SARD_API Value DeserializeValue(const Bytes& bytes, ValueKind kind,
                                const LoadOptions& options = {});
SARD_API std::string SerializeValue(const Value& value);

}  // namespace sard
