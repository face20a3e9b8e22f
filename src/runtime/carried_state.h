// One session's state: the inputs that each run takes from the run before.
#pragma once

#include <cstddef>
#include <vector>

#include "base/string_map.h"
#include "runtime/frame.h"
#include "runtime/state.h"

namespace sard {

class CarriedState {
 public:
  // The values live in `inputs`, which has one for each of those `declared`. `defaults` tells which
  // of them are initializers too, and `index` where each name is. All must outlive this.
  CarriedState(const runtime::StateNames& names, const std::vector<ValueInfo>& declared,
               const StringMap<int>& index, const std::vector<const StoredTensor*>& defaults,
               std::vector<Value>& inputs, const runtime::Workspace& workspace);

  bool Has(size_t input) const { return places_[input] != runtime::kNone; }
  void Set(size_t input, const Value& value);
  Value CopyOf(size_t input) const;
  void Reset();
  // Any of the program's plans tells where the positions are.
  void Truncate(const runtime::Plan& plan, int64_t length);

  // A run calls these in turn. The state's outputs are the last ones of the plan.
  void FillEmpty();
  void LayOut(const runtime::Plan& plan);
  void Take(const runtime::Plan& plan, const runtime::Frame& frame);

 private:
  struct Carried {
    size_t input;
    int cache_axis = runtime::kNone;
    bool has_value = false;
    Value next = {};
  };

  Tensor LaidOut(const Carried& state, int cache_axis) const;
  bool IsGiven(size_t input) const;
  Value Empty(size_t input) const;

  const runtime::StateNames& names_;
  const std::vector<ValueInfo>& declared_;
  const std::vector<const StoredTensor*>& defaults_;
  std::vector<Value>& inputs_;
  const runtime::Workspace& workspace_;
  std::vector<Carried> carried_;  // In the order of the names.
  std::vector<int> places_;       // Of each input, among those.
};

}  // namespace sard
