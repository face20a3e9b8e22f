// The process, its memory and its clocks, on Windows. windows_files.cc has the rest.
#include <windows.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <vector>

#include "base/os/pages.h"
#include "base/os/process.h"

namespace sard::os {
namespace {

// Like the masks of Topology, it covers one group of up to 64 processors.
DWORD_PTR AllowedProcessors() {
  DWORD_PTR process = 0, system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
  return process != 0 ? process : ~DWORD_PTR{0};
}

std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> Topology() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(parts[0]));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) parts.clear();
  return parts;
}

// For each core that this process may use, how many of its threads.
std::vector<int> AllowedCores() {
  std::vector<int> cores;
  for (const auto& part : Topology()) {
    const int threads = std::popcount(part.ProcessorMask & AllowedProcessors());
    if (part.Relationship == RelationProcessorCore && threads > 0) cores.push_back(threads);
  }
  return cores.empty() ? std::vector{1} : cores;
}

// A job is what a container's limits are set on. All zeros if the process is in none.
template <class Limits>
Limits JobLimits(JOBOBJECTINFOCLASS kind) {
  Limits limits = {};
  QueryInformationJobObject(nullptr, kind, &limits, sizeof(limits), nullptr);
  return limits;
}

}  // namespace

void* MapPages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void UnmapPages(void* start, size_t /*bytes*/) { VirtualFree(start, 0, MEM_RELEASE); }

// Large pages need a privilege that few accounts have.
void PreferHugePages(void* /*start*/, size_t /*bytes*/) {}

uint64_t ProcessId() { return GetCurrentProcessId(); }

// Windows has no fork.
void CallAfterFork(void (* /*handler*/)()) {}

int RunnableThreads() {
  int threads = 0;
  for (const int of_core : AllowedCores()) threads += of_core;
  return threads;
}

int PhysicalCores() { return static_cast<int>(AllowedCores().size()); }

void DescribeProcessor(Processor& processor) {
  for (const auto& part : Topology()) {
    if (part.Relationship == RelationCache && part.Cache.Level == 2 && part.Cache.Size > 0) {
      processor.caches.l2 = part.Cache.Size;
      return;
    }
  }
}

std::optional<int> CoreQuota() {
  const auto limits =
      JobLimits<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(JobObjectCpuRateControlInformation);
  if ((limits.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP) == 0) return std::nullopt;
  constexpr DWORD kWholeMachine = 10'000;
  const DWORD cores =
      limits.CpuRate * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) / kWholeMachine;
  return std::max(static_cast<int>(cores), 1);
}

int64_t MemoryLimit() {
  MEMORYSTATUSEX status = {.dwLength = sizeof(status)};
  GlobalMemoryStatusEx(&status);
  uint64_t bytes = status.ullTotalPhys;
  const auto job =
      JobLimits<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
  const DWORD flags = job.BasicLimitInformation.LimitFlags;
  if (flags & JOB_OBJECT_LIMIT_JOB_MEMORY) bytes = std::min(bytes, job.JobMemoryLimit);
  if (flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY) bytes = std::min(bytes, job.ProcessMemoryLimit);
  return static_cast<int64_t>(bytes);
}

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t CoarseNow() { return Now(); }

}  // namespace sard::os
