// Lists of types that grew with the opsets.
#pragma once

#include "sard/schema.h"

namespace sard::ops {

// The tensor types that an operator which takes "any type" has in `opset`.
constexpr TypeSet AllTypesAt(int opset) {
  TypeSet types = kClassicTypes;
  if (opset >= 13) types = types | kBFloat16;
  if (opset >= 19) types = types | kFloat8Types;
  if (opset >= 21) types = types | kUInt4 | kInt4;
  if (opset >= 23) types = types | kFloat4E2M1;
  if (opset >= 24) types = types | kFloat8E8M0;
  if (opset >= 25) types = types | kUInt2 | kInt2;
  return types;
}

// Lets each version of the schema take the types of its own opset, up to those of `last_opset`.
inline Schema& AllowAllTypes(Schema& schema, std::string_view constraint,
                             int last_opset = INT_MAX) {
  for (const int version : schema.versions()) {
    schema.Allow(constraint, AllTypesAt(version < last_opset ? version : last_opset),
                 Since(version));
  }
  return schema;
}

// The same for some of the versions alone.
inline Schema& AllowAllTypes(Schema& schema, std::string_view constraint, Versions versions) {
  for (const int version : schema.versions()) {
    if (versions.Contains(version)) {
      schema.Allow(constraint, AllTypesAt(version), Between(version, versions.before));
    }
  }
  return schema;
}

}  // namespace sard::ops
