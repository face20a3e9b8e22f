#include "base/input_file.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "base/atomic_file.h"
#include "base/format.h"

namespace sard {
namespace {

std::atomic<uint64_t> files_held = 0;

// A model may have a file for each of its tensors, and the process needs descriptors too.
uint64_t MostFilesHeld() { return os::MostOpenFiles() / 4; }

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

InputFile::InputFile(std::string path)
    : path_(std::move(path)), file_(os::File::OpenToRead(path_)) {
  const std::optional<os::FileStatus> status = file_ ? file_.Status() : std::nullopt;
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
  real_path_ = os::RealPath(path_);
  WaitForNextTick(opened_.changed);
  if (!real_path_.empty() && files_held >= MostFilesHeld()) {
    file_ = os::File();
    return;
  }
  is_counted_ = true;
  ++files_held;
}

void InputFile::Read(size_t offset, size_t size, char* target) const {
  const os::File reopened = file_ ? os::File() : os::File::OpenToRead(real_path_);
  const os::File& file = file_ ? file_ : reopened;
  if (!file) {
    os::LastError() == std::errc::no_such_file_or_directory ? FailAsChanged() : FailToRead();
  }
  const std::optional<size_t> count = file.ReadAt(offset, size, target);
  if (!count) FailToRead();
  // A write dates the file before it changes any byte, so a check after the read misses none.
  if (*count < size || !IsUnchanged(file)) FailAsChanged();
}

bool InputFile::IsUnchanged(const os::File& file) const {
  const std::optional<os::FileStatus> now = file.Status();
  if (!now) FailToRead();
  const bool is_same = file_ || now->IsSameFile(opened_);
  if (!is_same || now->size != opened_.size || now->written != opened_.written) {
    return false;
  }
  if (now->changed == opened_.changed) return true;
  // `cp -p` may have set the date back. That is ruled out only by another cause: a change of names.
  // A save renames the file that it has lent a temporary name.
  if (now->links != opened_.links || IsTemporaryName(os::FileNameOf(path_))) return true;
  const std::optional<os::FileStatus> named = os::StatusOf(real_path_.empty() ? path_ : real_path_);
  return !named || !named->IsSameFile(opened_);
}

std::shared_ptr<const void> InputFile::Map() const {
  std::shared_ptr<const void> data = file_.Map(size());
  if (!data) {
    const std::error_code cause = os::LastError();
    Fail<FileError>("cannot map the {} bytes of {}: {}. Open it without mapping.", size(),
                    Quoted(path_), cause.message());
  }
  return data;
}

void InputFile::FailToRead() const {
  const std::error_code cause = os::LastError();
  Fail<FileError>("cannot read {}: {}. {}", Quoted(path_), cause.message(),
                  cause == std::errc::too_many_files_open
                      ? "Close some files, or raise `ulimit -n`."
                      : "Check the path and its permissions.");
}

void InputFile::FailAsChanged() const {
  Fail<FileError>(
      "{} has changed since it was opened, and not all of it had been read. Load it again. To keep "
      "a model while its file is written to, load a copy.",
      Quoted(path_));
}

}  // namespace sard
