#include "base/file_lock.h"

#include <chrono>
#include <thread>
#include <utility>

#include "sard/cancel.h"

namespace sard {
namespace {

using Lock = os::File::Lock;

// Whoever held the lock before may have removed the file.
bool IsAt(const os::File& file, const std::string& path) {
  const std::optional<os::FileStatus> held = file.Status(), named = os::StatusOf(path);
  return held && named && held->IsSameFile(*named);
}

}  // namespace

FileLock::FileLock(os::File file, std::string temporary_path)
    : file_(std::move(file)), temporary_path_(std::move(temporary_path)) {}

FileLock::~FileLock() {
  if (!file_) return;
  if (!temporary_path_.empty()) os::RemoveFile(temporary_path_);
  file_.Unlock();  // Closing is not enough if a forked child has the file open too.
}

bool FileLock::Claim(const os::File& file, const std::string& path) {
  const Lock lock = file.TryLock();
  return lock == Lock::kTaken ? IsAt(file, path) : lock == Lock::kUnsupported;
}

FileLock FileLock::Take(const std::string& path) {
  while (true) {
    std::string temporary_path = path;
    os::File file = os::File::OpenToLock(path, /*creates=*/true);
    if (!file || Claim(file, path)) return {std::move(file), std::move(temporary_path)};
    CheckCancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::optional<FileLock> FileLock::Try(const std::string& path) {
  os::File file = os::File::OpenToLock(path, /*creates=*/false);
  if (!file || file.TryLock() != Lock::kTaken || !IsAt(file, path)) return std::nullopt;
  return FileLock(std::move(file), "");
}

}  // namespace sard
