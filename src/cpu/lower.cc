#include "cpu/lower.h"

namespace sard::cpu {

Origins Lower(Model&, analysis::Environment&) { return {}; }
std::string InstructionSet() { return "scalar"; }

}  // namespace sard::cpu
