// Running models to see whether, and where, their answers part.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sard/session.h"

namespace sard {

struct VerifyOptions {
  // The inputs that are not given here are drawn at random, and then varied to provoke faults.
  std::map<std::string, Value> inputs = {};
  // Sizes of named dimensions, for the random inputs. Those left open start at 2, and are varied.
  std::map<std::string, int64_t> dims = {};
  uint64_t seed = 0;
  // The error that a float may have, as a share of the largest magnitude in its tensor. Float16 and
  // bfloat16 get at least four of their own rounding steps. Other elements must be equal.
  double tolerance = 1e-4;
  // Where two models, or the search for a NaN, run. The cpu back end is faster, but it rewrites
  // graphs as Optimize does, so it cannot vouch for Optimize.
  Backend backend = Backend::kReference;
  int threads = 0;
  Limits limits = {};
  Registry registry = Registry::Global();
};

// One value, as two runs computed it.
struct Comparison {
  std::string name;
  std::string node;  // The node that makes it, described. Empty if none does.
  bool agrees = true;
  double error = 0;         // The largest. Infinite if types, shapes, strings or NaNs differ.
  double scale = 0;         // The largest finite magnitude in the first run's value.
  std::string detail = {};  // Where the error is, with both elements. Empty if there is none.
};

struct Verification {
  bool agrees = true;  // Whether all outputs do.
  std::vector<Comparison> outputs = {};
  // If they do not: the first value, of those that both graphs name, at which the runs part.
  std::optional<Comparison> first_difference = {};
};

// Runs both models on the same inputs, and compares each output of the second with the value of
// that name in the first. Throws if there is none. An input of the second may be an inner value of
// the first, so an extracted part can be checked against the whole. If the second has another batch
// size, it is compared with the first on the samples in turn.
SARD_API Verification Verify(const Model& first, const Model& second,
                             const VerifyOptions& options = {});
// Compares the reference back end, as the first run, with the cpu back end.
SARD_API Verification Verify(const Model& model, const VerifyOptions& options = {});

struct NanSource {
  std::string name;
  std::string node;    // Empty for an input or a weight.
  std::string detail;  // How many elements are NaN, and where the first is.
};

// The first value of the main graph that holds a NaN, if any does.
SARD_API std::optional<NanSource> FindFirstNan(const Model& model,
                                               const VerifyOptions& options = {});

}  // namespace sard
