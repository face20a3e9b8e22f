#pragma once

#include <string_view>

#include "sard/schema.h"

namespace sard::ops {

class Emitter;
struct Term;

// The body that a formula emits. The formula returns output 0, and sets any others.
Schema::BodyFunction BodyOf(Term (*formula)(Emitter&));

// Gives a built-in operator a function body for these opsets. Call it from a static initialiser.
bool AddBuiltInBody(std::string_view domain, std::string_view name, Schema::BodyFunction body,
                    Versions opsets = {});

}  // namespace sard::ops
