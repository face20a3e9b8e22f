// This process, its share of the machine, and its clocks.
#pragma once

#include <cstdint>
#include <optional>

#include "base/processor.h"

namespace sard::os {

uint64_t ProcessId();
// Has `handler` called in each child, right after the fork.
void CallAfterFork(void (*handler)());

// The hardware threads that the calling thread's affinity mask allows, and the cores that they are
// on. Both are at least 1.
int RunnableThreads();
int PhysicalCores();
// Sets what only the system knows: the caches, and Arm's features.
void DescribeProcessor(Processor& processor);
// The whole cores' worth of time that a container allows, if it sets a limit.
std::optional<int> CoreQuota();
// In bytes: the least of the machine's memory and of all limits on this process.
int64_t MemoryLimit();

// One steady clock, in nanoseconds. The coarse reading may lag by a few milliseconds, and is
// several times cheaper.
int64_t Now();
int64_t CoarseNow();

}  // namespace sard::os
