#include "base/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

#include "base/atomic_file.h"
#include "base/format.h"

namespace sard {
namespace {

std::atomic<uint64_t> files_held = 0;

// A model may have a file for each of its tensors, and the process needs descriptors too.
uint64_t MostFilesHeld() {
  rlimit limit = {};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 4 : 0;
}

// Without O_NONBLOCK, opening a pipe that has no writer would hang.
Descriptor Open(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

// Files are dated by a clock that ticks: every 10 ms at worst, or every 2 s where dates are whole
// seconds. A write in the same tick as the one before would leave no trace.
void WaitForNextTick(int64_t changed) {
  using std::chrono::nanoseconds;
  const nanoseconds tick(changed % 1'000'000'000 == 0 ? 2'010'000'000 : 12'000'000);
  const nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  if (nanoseconds(changed) > now - tick && nanoseconds(changed) < now + tick) {
    std::this_thread::sleep_for(nanoseconds(changed) + tick - now);
  }
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)), file_(Open(path_)) {
  const std::optional<FileStatus> status = file_ ? StatusOf(file_.get()) : std::nullopt;
  if (!status) FailToRead();
  if (status->is_folder)
    Fail<FileError>("{} is a directory. Name a file inside it.", Quoted(path_));
  if (!status->is_plain) {
    Fail<FileError>("{} is a pipe or a device. Save its content to a file first.", Quoted(path_));
  }
  opened_ = *status;
}

InputFile::~InputFile() {
  if (is_counted_) --files_held;
}

void InputFile::PrepareForLateReads() {
  real_path_ = RealPath(path_);
  WaitForNextTick(opened_.changed);
  if (!real_path_.empty() && files_held >= MostFilesHeld()) {
    file_ = Descriptor();
    return;
  }
  is_counted_ = true;
  ++files_held;
}

void InputFile::Read(size_t offset, size_t size, char* target) const {
  const Descriptor reopened = file_ ? Descriptor() : Open(real_path_);
  const Descriptor& file = file_ ? file_ : reopened;
  if (!file) errno == ENOENT ? FailAsChanged() : FailToRead();
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        pread(file.get(), target + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) FailToRead();
    if (count == 0) FailAsChanged();
    if (count > 0) done += count;
  }
  // A write dates the file before it changes any byte, so a check after the read misses none.
  if (!IsUnchanged(file)) FailAsChanged();
}

bool InputFile::IsUnchanged(const Descriptor& file) const {
  const std::optional<FileStatus> now = StatusOf(file.get());
  if (!now) FailToRead();
  if (!now->IsSameFile(opened_) || now->size != opened_.size || now->written != opened_.written) {
    return false;
  }
  if (now->changed == opened_.changed) return true;
  // `cp -p` may have set the date back. That is ruled out only by another cause: a change of names.
  // A save renames the file that it has lent a temporary name.
  if (now->links != opened_.links || IsTemporaryName(FileNameOf(path_))) return true;
  const std::optional<FileStatus> named = StatusOf(real_path_.empty() ? path_ : real_path_);
  return !named || !named->IsSameFile(opened_);
}

std::shared_ptr<const void> InputFile::Map() const {
  void* data = mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, file_.get(), 0);
  if (data == MAP_FAILED) {
    const int cause = errno;
    Fail<FileError>("cannot map the {} bytes of {}: {}. Open it without mapping.", size(),
                    Quoted(path_), std::strerror(cause));
  }
  return {data, [size = size()](void* start) { munmap(start, size); }};
}

void InputFile::FailToRead() const {
  const int cause = errno;
  Fail<FileError>("cannot read {}: {}. {}", Quoted(path_), std::strerror(cause),
                  cause == EMFILE ? "Close some files, or raise `ulimit -n`."
                                  : "Check the path and its permissions.");
}

void InputFile::FailAsChanged() const {
  Fail<FileError>(
      "{} has changed since it was opened, and not all of it had been read. Load it again. To keep "
      "a model while its file is written to, load a copy.",
      Quoted(path_));
}

}  // namespace sard
