// What the rules of the layout pass share.
#pragma once

#include <cstdint>
#include <string>

#include "cpu/rules/rules.h"

namespace sard::cpu {

// The channels-last form of a value, which broadcasts to `rank` axes.
std::string Turn(Patch& patch, const GraphView& graph, std::string value, int rank);
void ReplaceTurnedBack(Patch& patch, const std::string& old_value,
                       const std::string& channels_last);
// Where an axis of ONNX's layout is in the channels-last one.
int64_t TurnedAxis(int64_t axis, int rank);

// The rules for nodes whose input 0 has just been turned back.
void AddPushingRules(passes::Rules& rules);

}  // namespace sard::cpu
