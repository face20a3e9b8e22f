// Files and folders, on Windows.
#include <windows.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/atomic_file.h"
#include "base/format.h"
#include "base/os/files.h"
#include "base/os/process.h"

namespace sard::os {
namespace {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr size_t kMostAtOnce = 1 << 30;  // A call counts its bytes in 32 bits.
// Nobody else can read bytes that are locked, so these lie past the end of any file.
constexpr uint64_t kLockedByte = uint64_t{1} << 62;
constexpr std::wstring_view kLocal = LR"(\\?\)", kRemote = LR"(\\?\UNC\)";

// For the calls that take a buffer, and give the size that they need if it is too small.
template <class Call>
std::wstring TextOf(const Call& call) {
  std::wstring text(call(nullptr, 0), L'\0');
  text.resize(call(text.data(), static_cast<DWORD>(text.size())));
  return text;
}

// Absolute, and in the form that may be longer than MAX_PATH. Empty if it is not UTF-8.
std::wstring Native(const std::string& path) {
  const std::wstring wide = TextOf([&](wchar_t* text, DWORD size) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path.data(), path.size(), text, size);
  });
  const std::wstring full = TextOf([&](wchar_t* text, DWORD size) {
    return GetFullPathNameW(wide.c_str(), size, text, nullptr);
  });
  if (full.empty() || full.starts_with(kLocal) || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? std::wstring(kRemote) + full.substr(2)
                                    : std::wstring(kLocal) + full;
}

std::string Utf8(std::wstring_view wide) {
  const auto convert = [&](char* text, int size) {
    return WideCharToMultiByte(CP_UTF8, 0, wide.data(), wide.size(), text, size, nullptr, nullptr);
  };
  std::string text(convert(nullptr, 0), '\0');
  convert(text.data(), static_cast<int>(text.size()));
  return text;
}

HANDLE AsHandle(intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

// It opens folders too.
intptr_t Open(const std::string& path, DWORD access, DWORD sharing, DWORD creation, DWORD flags = 0,
              SECURITY_ATTRIBUTES* security = nullptr) {
  return reinterpret_cast<intptr_t>(CreateFileW(Native(path).c_str(), access, sharing, security,
                                                creation, flags | FILE_FLAG_BACKUP_SEMANTICS,
                                                nullptr));
}

// A file that is open only to ask about it, or to change its name.
class Entry {
 public:
  explicit Entry(const std::string& path, DWORD access = FILE_READ_ATTRIBUTES, DWORD flags = 0)
      : handle_(AsHandle(Open(path, access, kShareAll, OPEN_EXISTING, flags))) {}
  Entry(const Entry&) = delete;
  ~Entry() {
    const DWORD cause = GetLastError();
    if (*this) CloseHandle(handle_);
    SetLastError(cause);
  }

  explicit operator bool() const { return handle_ != INVALID_HANDLE_VALUE; }
  HANDLE get() const { return handle_; }

 private:
  HANDLE handle_;
};

// Windows counts tenths of microseconds since 1601.
int64_t Nanoseconds(LARGE_INTEGER time) {
  return static_cast<int64_t>((static_cast<uint64_t>(time.QuadPart) - 116'444'736'000'000'000) *
                              100);
}

std::optional<FileStatus> StatusOfHandle(HANDLE handle) {
  if (GetFileType(handle) != FILE_TYPE_DISK) return FileStatus{};
  BY_HANDLE_FILE_INFORMATION file = {};
  FILE_BASIC_INFO times = {};
  if (!GetFileInformationByHandle(handle, &file) ||
      !GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof(times))) {
    return std::nullopt;
  }
  const bool is_folder = (file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileStatus{.device = file.dwVolumeSerialNumber,
                    .number = uint64_t{file.nFileIndexHigh} << 32 | file.nFileIndexLow,
                    .size = uint64_t{file.nFileSizeHigh} << 32 | file.nFileSizeLow,
                    .links = file.nNumberOfLinks,
                    .written = Nanoseconds(times.LastWriteTime),
                    .changed = Nanoseconds(times.ChangeTime),
                    .is_folder = is_folder,
                    .is_plain = !is_folder};
}

OVERLAPPED At(uint64_t offset) {
  OVERLAPPED place = {};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

// NTFS can do this since Windows 10, even while the file that is replaced is open.
bool RenameAsOnPosix(const std::string& path, const std::string& new_path) {
  constexpr auto kRenameEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceAsOnPosix = 3;
  const std::wstring name = Native(new_path);
  std::vector<FILE_RENAME_INFO> request(2 + name.size() * sizeof(wchar_t) / sizeof(request[0]));
  std::memcpy(request.data(), &kReplaceAsOnPosix, sizeof(DWORD));  // Older headers lack the field.
  request[0].FileNameLength = name.size() * sizeof(wchar_t);
  std::memcpy(reinterpret_cast<char*>(request.data()) + offsetof(FILE_RENAME_INFO, FileName),
              name.data(), request[0].FileNameLength);
  const Entry entry(path, DELETE, FILE_FLAG_OPEN_REPARSE_POINT);
  return entry && SetFileInformationByHandle(entry.get(), kRenameEx, request.data(),
                                             request.size() * sizeof(request[0]));
}

bool Move(const std::string& path, const std::string& new_path, DWORD flags = 0) {
  return MoveFileExW(Native(path).c_str(), Native(new_path).c_str(), flags);
}

// Counts down, where AtomicFile counts up.
uint64_t UnusedNumber() {
  static std::atomic<uint64_t> next = UINT64_MAX;
  return next--;
}

}  // namespace

std::error_code LastError() {
  const std::error_code cause(static_cast<int>(GetLastError()), std::system_category());
  const std::error_condition standard = cause.default_error_condition();
  return {standard.value(), standard.category()};
}

std::string FolderOf(const std::string& path) {
  const size_t name = path.find_last_of("/\\") + 1;
  return path.substr(0, name == 0 && path.size() > 2 && path[1] == ':' ? 2 : name);
}

std::optional<FileStatus> StatusOf(const std::string& path) {
  const Entry entry(path);
  return entry ? StatusOfHandle(entry.get()) : std::nullopt;
}

std::string RealPath(const std::string& path) {
  const Entry entry(path);
  if (!entry) return "";
  std::wstring real = TextOf([&](wchar_t* text, DWORD size) {
    return GetFinalPathNameByHandleW(entry.get(), text, size, FILE_NAME_NORMALIZED);
  });
  if (real.empty()) real = Native(path);  // Some network drives and RAM disks cannot tell.
  real =
      real.starts_with(kRemote) ? L"//" + real.substr(kRemote.size()) : real.substr(kLocal.size());
  std::replace(real.begin(), real.end(), L'\\', L'/');
  return Utf8(real);
}

bool IsLink(const std::string& path) {
  const DWORD attributes = GetFileAttributesW(Native(path).c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0;
}

bool MayWrite(const std::string& path) {
  if ((GetFileAttributesW(Native(path).c_str()) & FILE_ATTRIBUTE_READONLY) == 0) return true;
  SetLastError(ERROR_ACCESS_DENIED);
  return false;
}

std::vector<std::string> ListFolder(const std::string& folder) {
  std::vector<std::string> names;
  WIN32_FIND_DATAW entry = {};
  const HANDLE listing = FindFirstFileW(Native(folder + "*").c_str(), &entry);
  if (listing == INVALID_HANDLE_VALUE) return names;
  const std::unique_ptr<void, decltype(&FindClose)> closer(listing, FindClose);
  do {
    names.push_back(Utf8(entry.cFileName));
  } while (FindNextFileW(listing, &entry));
  std::erase_if(names, [](const std::string& name) { return name == "." || name == ".."; });
  return names;
}

bool LinkFile(const std::string& path, const std::string& new_path) {
  return CreateHardLinkW(Native(new_path).c_str(), Native(path).c_str(), nullptr);
}

bool RenameFile(const std::string& path, const std::string& new_path) {
  if (RenameAsOnPosix(path, new_path) || Move(path, new_path, MOVEFILE_REPLACE_EXISTING))
    return true;
  // FAT and some shares cannot replace an open file, but can move it aside. If the process is
  // killed here, the old file stays, under a name that nothing tidies away.
  const std::string aside = Format("{}.{}-{}.old", new_path, ProcessId(), ~UnusedNumber());
  if (!Move(new_path, aside)) return false;
  const bool is_done = Move(path, new_path);
  const DWORD cause = GetLastError();
  is_done ? RemoveFile(aside) : static_cast<void>(Move(aside, new_path));
  SetLastError(cause);
  return is_done;
}

// An open file may keep its name until it is closed, so it first gets one that nobody wants.
void RemoveFile(const std::string& path) {
  const std::string aside = FolderOf(path) + TemporaryName(ProcessId(), UnusedNumber());
  DeleteFileW(Native(Move(path, aside) ? aside : path).c_str());
}

uint64_t MostOpenFiles() { return 1 << 24; }

// A write may be dated only when its file is closed, so writers are kept out where possible.
File File::OpenToRead(const std::string& path) {
  File file(Open(path, GENERIC_READ, kShareAll & ~FILE_SHARE_WRITE, OPEN_EXISTING));
  if (file || GetLastError() != ERROR_SHARING_VIOLATION) return file;
  return File(Open(path, GENERIC_READ, kShareAll, OPEN_EXISTING));
}

File File::OpenToLock(const std::string& path, bool creates) {
  return File(Open(path, GENERIC_READ, kShareAll, creates ? OPEN_ALWAYS : OPEN_EXISTING,
                   FILE_FLAG_OPEN_REPARSE_POINT));
}

File File::CreateLike(const std::string& path, const std::string& original) {
  const std::wstring source = Native(original);
  DWORD bytes = 0;
  GetFileSecurityW(source.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &bytes);
  std::vector<char> permissions(bytes);
  const bool has_original = bytes > 0 && GetFileSecurityW(source.c_str(), DACL_SECURITY_INFORMATION,
                                                          permissions.data(), bytes, &bytes);
  SECURITY_ATTRIBUTES security = {sizeof(security), has_original ? permissions.data() : nullptr};
  return File(Open(path, GENERIC_READ | GENERIC_WRITE, kShareAll, CREATE_NEW, 0, &security));
}

File::~File() {
  if (*this) CloseHandle(AsHandle(handle_));
}

std::optional<FileStatus> File::Status() const { return StatusOfHandle(AsHandle(handle_)); }

std::optional<size_t> File::ReadAt(uint64_t offset, size_t size, char* target) const {
  size_t done = 0;
  for (DWORD count = 1; done < size && count > 0; done += count) {
    OVERLAPPED place = At(offset + done);
    const auto wanted = static_cast<DWORD>(std::min(size - done, kMostAtOnce));
    if (ReadFile(AsHandle(handle_), target + done, wanted, &count, &place)) continue;
    return GetLastError() == ERROR_HANDLE_EOF ? std::optional(done) : std::nullopt;
  }
  return done;
}

std::shared_ptr<const void> File::Map(size_t size) const {
  const HANDLE mapping =
      CreateFileMappingW(AsHandle(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!mapping) return nullptr;
  void* data = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  CloseHandle(mapping);
  return data ? std::shared_ptr<const void>(data, UnmapViewOfFile) : nullptr;
}

bool File::Write(std::string_view bytes) const {
  for (DWORD written = 0; !bytes.empty(); bytes.remove_prefix(written)) {
    const auto size = static_cast<DWORD>(std::min(bytes.size(), kMostAtOnce));
    if (!WriteFile(AsHandle(handle_), bytes.data(), size, &written, nullptr)) return false;
  }
  return true;
}

bool File::Sync() const { return FlushFileBuffers(AsHandle(handle_)); }

File::Lock File::TryLock() const {
  OVERLAPPED place = At(kLockedByte);
  constexpr DWORD kFlags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
  if (LockFileEx(AsHandle(handle_), kFlags, 0, 1, 0, &place)) return Lock::kTaken;
  return GetLastError() == ERROR_LOCK_VIOLATION ? Lock::kBusy : Lock::kUnsupported;
}

void File::Unlock() const {
  OVERLAPPED place = At(kLockedByte);
  UnlockFileEx(AsHandle(handle_), 0, 1, 0, &place);
}

}  // namespace sard::os
